#include "owners.h"
#include <stdlib.h>
#include <string.h>

static struct {
    void *(*get)(size_t);
    void (*put)(void *);
} hooks = {malloc, free};

void replace_hooks(void *(*get)(size_t), void (*put)(void *)) {
    hooks.get = get;
    hooks.put = put;
}

struct bb { char *text; int uses; };
struct entry { struct entry *next; char *key; bb *value; };
struct aa { bb **items; size_t count, room; struct entry *named; };
struct cc { int references; const unsigned char *data; int size, at; bb *seen; unsigned char *scratch; };

int a1(aa **p, int k) {
    aa *made = calloc(1, sizeof *made);
    if (!made) return 1;
    made->room = (size_t)k + 1;
    made->items = malloc(made->room * sizeof *made->items);
    if (!made->items) { free(made); return 1; }
    *p = made;
    return 0;
}
void a7(aa *p) {
    while (p->count) b2(p->items[--p->count]);
}
void a2(aa **p) {
    a7(*p);
    for (struct entry *e = (*p)->named, *next; e; e = next) {
        next = e->next;
        b2(e->value);
        free(e->key);
        free(e);
    }
    free((*p)->items);
    free(*p);
    *p = NULL;
}
int a3(aa *p, bb *q) {
    if (p->count == p->room) {
        bb **more = realloc(p->items, 2 * p->room * sizeof *more);
        if (!more) return 1;
        p->items = more;
        p->room *= 2;
    }
    p->items[p->count++] = q;
    return 0;
}
bb *a4(aa *p) { return p->count ? p->items[--p->count] : NULL; }
bb *a5(aa *p, size_t k) { return p->items[k]; }
size_t a6(const aa *p) { return p->count; }
int a8(aa *p, const char *s, bb *q) {
    struct entry *e = malloc(sizeof *e);
    if (!e) return 1;
    e->key = strdup(s);
    e->value = q;
    e->next = p->named;
    p->named = e;
    return 0;
}

bb *b1(const char *s) {
    bb *q = hooks.get(sizeof *q);
    if (q) { q->text = strdup(s); q->uses = 0; }
    return q;
}
void b2(bb *q) { free(q->text); hooks.put(q); }
char *b3(const bb *q) { return strdup(q->text); }
bb *b4(const bb *q) { return b1(q->text); }

cc *c1(const unsigned char *s, int k) {
    cc *r = calloc(1, sizeof *r);
    if (r) { r->references = 1; r->data = s; r->size = k; }
    return r;
}
int c2(cc *r, bb *q) { r->seen = q; return r->at; }
int c3(cc *r) {
    if (r->seen) r->seen->uses++;
    return r->at < r->size ? r->data[r->at++] : -1;
}
void c4(cc *r) { r->references++; }
void c5(cc *r) {
    if (--r->references) return;
    free(r->scratch);
    free(r);
}
int c6(cc *r, size_t k) {
    r->scratch = calloc(k + 1, 1);
    return r->scratch ? 0 : 1;
}
int c7(cc *r, unsigned char x) { return r->scratch[0] ^= x; }

nn *n1(void) { return calloc(1, sizeof(nn)); }
void n2(nn *p, nn *q) { q->y = p->x; p->x = q; }
nn *n3(nn *p, nn *q) {
    if (p->x == q) p->x = q->y;
    else p->x->y = q->y;
    return q;
}
void n4(nn *p) {
    if (!p) return;
    n4(p->x);
    n4(p->y);
    free(p);
}
__attribute__((noinline)) int n5(nn *p, int k) {
    int z = p->z;
    if (k) n4(p);
    return z;
}
int n6(nn *p) { return n5(p, 0); }

struct dd { int z; };
struct ee { int z; };
dd *d1(void) { return calloc(1, sizeof(dd)); }
ee *d2(dd *p) { return p->z ? NULL : calloc(1, sizeof(ee)); }
void d3(dd **p, ee **q) {
    if (!p) return;
    if (q) free(*q), *q = NULL;
    free(*p), *p = NULL;
}
void d4_longer(dd *p, ee **q) {
    if (p && q) free(*q), *q = NULL;
}
