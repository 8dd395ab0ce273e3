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
void frame_init(frame *f) { f->bytes = NULL, f->size = 0; }
size_t frame_add(frame *f, char byte) {
    char *bytes = realloc(f->bytes, f->size + 1);
    if (!bytes) return (size_t)0 - f->size - 1;
    bytes[f->size] = byte;
    f->bytes = bytes;
    return ++f->size;
}
void frame_clear(frame *f) { free(f->bytes); }
void frame_destroy(frame *f) {
    frame_clear(f);
    free(f);
}
unsigned frame_is_error(size_t code) { return code > (size_t)-100; }
void table_erase(table *t) { t->cells[0] = 0; }
