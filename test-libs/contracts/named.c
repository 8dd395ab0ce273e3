#include "named.h"
#include <stdlib.h>

struct pool { int references; };
struct table { pool *pool; int cells[4]; };

pool *pool_new(void) {
    pool *p = malloc(sizeof *p);
    if (p) p->references = 1;
    return p;
}
void pool_ref(pool *p) { p->references++; }
void pool_free(pool *p) { free(p); }
void pool_unref(pool *p) {
    if (--p->references == 0) pool_free(p);
}
table *table_new(pool *p) {
    table *t = calloc(1, sizeof *t);
    if (!t) return NULL;
    pool_ref(p);
    t->pool = p;
    return t;
}
void table_free(table *t) {
    pool_unref(t->pool);
    free(t);
}
void *table_iter(table *t) { return t->cells; }
int table_iter_value(void *iter) { return *(int *)iter; }
int text_search(const char *text, const char *end, const char *start) {
    int found = 0;
    for (const char *at = text; at < end; at++) found += at >= start && *at == 'x';
    return found;
}
int layers_sum(layer all[], int count) {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += *(int *)all[i];
    return sum;
}
int pools_sum(pool *const three[3]) { return three[0]->references + three[1]->references + three[2]->references; }
