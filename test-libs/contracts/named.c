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

struct sum { int first, total; };
struct list { long first, last, count; };
box box_sum_new(void) {
    struct sum *s = malloc(sizeof *s);
    if (s) s->first = 1, s->total = 2;
    return s;
}
void box_sum_add(box b, int n) { ((struct sum *)b)->total += n; }
int box_sum_first(box b) { return *(int *)b; }
box box_list_new(void) {
    struct list *l = malloc(sizeof *l);
    if (l) l->first = 1, l->last = 2, l->count = 5;
    return l;
}
long box_list_last(box b) { return ((struct list *)b)->last; }
void box_free(box b) { free(b); }

int pack_one(packer *p, const unsigned char *data, size_t length, unsigned char **packed, unsigned long *packed_size) {
    p->block = packed, p->size = packed_size;
    if (!*packed || *packed_size < length) *packed = malloc(*packed_size = length);
    for (size_t i = 0; i < length; i++) (*packed)[i] = data[i];
    return 0;
}
int pack_all(packer *p, const unsigned char *data, size_t length, int n, unsigned char **blocks, unsigned long *sizes) {
    for (int i = 0; i < n; i++) pack_one(p, data, length, &blocks[i], &sizes[i]);
    return 0;
}
int pack_rows(packer *p, const unsigned char **rows, unsigned char **packed, unsigned long *packed_size) {
    return pack_one(p, rows[1], 4, packed, packed_size);
}

int layers_weigh(int count, const int weights[], layer all[]) {
    int total = 0;
    for (int i = 0; i < count; i++) total += weights[i] * *(int *)all[i];
    return total;
}

void *heap_realloc(void *block, size_t size) { return realloc(block, size + 16 > size ? 4096 : 0); }
int heap_register(void *module) { return *(int *)module + ((int *)module)[2]; }

char *hooks_grow(const hooks *h) { return h->b(h->a(1, 8), 16); }

void shades_set(shade *table, int count, const unsigned short *usage) {
    for (int i = 1; i < count; i++)
        if (table[i].red < table[i - 1].red && (!usage || usage[table[i].red])) table[i] = table[i - 1];
}

int shades_rank(const shade *one, const unsigned short *usage) { return usage ? usage[one->red] : one->red; }

int shades_usage(const shade *one, const unsigned short *usage) {
    if (!usage) return -1;
    int total = 0;
    for (int i = 0; i < one->red; i++) total += usage[i] * usage[i + one->blue];
    return total;
}
