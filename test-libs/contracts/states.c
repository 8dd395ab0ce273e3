#include "states.h"
#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct dd { int phase; char *text; size_t size, at; char *label; };
struct ee { dd *source; size_t at; };

dd *d1(const oo *o) {
    dd *p = calloc(1, sizeof *p);
    if (p && o && o->z) p->label = strdup(o->z);
    if (p && o) p->at = o->y > 3 && o->x;
    return p;
}
int d2(dd *p, const char *a, size_t k) {
    assert(p->phase == 0);
    if (!(p->text = malloc(k + 1))) return -1;
    memcpy(p->text, a, k);
    p->size = k;
    p->phase = 2;
    return 0;
}
int d3(dd *p, sl *d) {
    if (p->at >= p->size) return 0;
    d->x = p->text + p->at++;
    d->y = 1;
    return 1;
}
int d4(dd *p) {
    assert(p->phase == 2);
    return p->size ? p->text[0] : 0;
}
void d5(dd *p) { free(p->text); free(p->label); free(p); }
int d6(dd *p, char *a) { free(p->label); p->label = a; return p->label[0] && strlen(a) > 2; }

ee *e1(dd *p) {
    ee *q = malloc(sizeof *q);
    if (q) { q->source = p; q->at = 0; }
    return q;
}
int e2(ee *q) { return q->at < q->source->size ? q->source->text[q->at++] : -1; }
void e3(ee *q) { free(q); }

struct work { int shift; unsigned sum; };
int f1(ff *s, int k) {
    struct work *w = calloc(1, sizeof *w);
    if (!w) return -1;
    w->shift = k & 7;
    s->v = w;
    return 0;
}
int f2(ff *s) {
    struct work *w = s->v;
    size_t n = s->y < s->w ? s->y : s->w;
    for (size_t i = 0; i < n; i++) s->z[i] = (uint8_t)(w->sum += s->x[i] << w->shift);
    s->x += n; s->y -= n;
    s->z += n; s->w -= n;
    return n > 0;
}
int f3(ff *s) { free(s->v); s->v = NULL; return 0; }

static struct { int used; char *last; } desks[4];
int k1(ticket *d) {
    for (unsigned i = 0; i < 4; i++)
        if (!desks[i].used) { desks[i].used = 1; *d = i + 1; return 0; }
    return -1;
}
int k2(const char *a, ticket t) {
    free(desks[t - 1].last);
    desks[t - 1].last = strdup(a);
    return 0;
}
int k3(ticket t) {
    free(desks[t - 1].last);
    desks[t - 1].last = NULL;
    desks[t - 1].used = 0;
    return 0;
}

int i1(im *m) {
    int n = 0;
    for (int row = 0; row < m->z; row++)
        for (int column = 0; column < m->y; column++) n += m->x[row * m->w + column];
    return n;
}
int l1(sl a) { return a.y && memchr(a.x, ':', a.y); }
