#include "jar.h"
#include <stdlib.h>

struct jar { jar_top top; long total; };

int jar_open(jar **out, const jar_options *options) {
    *out = calloc(1, sizeof **out);
    (*out)->top.lid = calloc(1, sizeof(jar_lid));
    return options ? options->width : 0;
}

int jar_add(jar *j, const char *from, const char *to) {
    j->total += to - from;
    return to - from;
}

int jar_set(jar *j, int tag, ...) { return tag; }

int jar_fill(jar *j, jar_source *source, void *user) {
    char buffer[32] = {0};
    return jar_add(j, buffer, buffer + source(user, buffer, sizeof buffer));
}

int jar_load(jar *j, const char *path, FILE *stream) {
    FILE *own = fopen(path, "r");
    int first = fgetc(own);
    fclose(own);
    return first;
}

jar_top *jar_top_of(jar *j) { return &j->top; }
int jar_turns(const jar_lid *lid) { return lid->turns; }
void jar_unused(void) {}

void jar_close(jar *j) {
    free(j->top.lid);
    free(j);
}
