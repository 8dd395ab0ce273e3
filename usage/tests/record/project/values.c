#include "jar.h"
#include <stdlib.h>
#include <string.h>

static int source(void *user, char *into, int room) {
    memcpy(into, "pear", 4);
    return jar_set(user, 4);
}

int main(void) {
    jar *j;
    jar_options options;
    options.width = 3;
    options.label = "plums";
    jar_open(&j, &options);

    char *text = malloc(10);
    memcpy(text, "0123456789", 10);
    jar_add(j, text + 2, text + 10);
    free(text);

    jar_set(j, -7, 1.5f, 1L << 40, (void *)1, free);
    jar_fill(j, source, j);

    FILE *stream = fopen("jar.h", "r");
    fgetc(stream);
    jar_load(j, "jar.c", stream);

    jar_lid *lid = jar_top_of(j)->lid;
    lid->turns = 0x01010101;
    jar_turns(lid);
    jar_add_none(j);
    jar_close(j);
    return 3;
}
