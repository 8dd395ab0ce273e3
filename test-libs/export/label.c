/* A setter that frees the old name before it has copied the new one. */
#include <stdlib.h>
#include <string.h>

typedef struct label { char *name; } label;

label *label_new(void) { return calloc(1, sizeof(label)); }

const char *label_get_name(const label *l) { return l->name; }

int label_set_name(label *l, const char *name) {
    free(l->name);
    l->name = strdup(name);
    return l->name ? 0 : -1;
}

void label_free(label *l) {
    if (l) free(l->name);
    free(l);
}
