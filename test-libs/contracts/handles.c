#include "handles.h"
#include <stdlib.h>
#include <string.h>

struct first { unsigned sum; int step; unsigned char *table; };
struct second { long total; long calls; };

void *p1(int k) {
    struct first *f = malloc(sizeof *f);
    if (f) { f->sum = 0; f->step = k; f->table = calloc(256, 1); }
    return f;
}
int p2(void *h, const void *s, unsigned k) {
    struct first *f = h;
    for (const unsigned char *at = s; k--; at++) f->sum += f->table[*at]++ + (unsigned)f->step;
    return (int)f->sum;
}
void p3(void *h) { free(((struct first *)h)->table); free(h); }
void *q1(void) {
    struct second *s = malloc(sizeof *s);
    if (s) { s->total = 3; s->calls = 1; }
    return s;
}
long q2(void *h, int k) { struct second *s = h; s->calls++; return s->total += k; }
void q3(void *h) { free(h); }

static struct slot { char *name; int hits; } *slots[8];
int t1(const char *s) {
    for (int i = 0; i < 8; i++) {
        if (slots[i]) continue;
        if (!(slots[i] = calloc(1, sizeof **slots))) return -1;
        slots[i]->name = strdup(s);
        return i;
    }
    return -1;
}
int t2(int h, const char *s, int k) {
    for (int i = 0; i < k; i++) slots[h]->hits += s[i] == 'x';
    return slots[h]->hits;
}
void t3(int h) { free(slots[h]->name); free(slots[h]); slots[h] = NULL; }

static int *counts;
int g1(void) { return (counts = calloc(256, sizeof *counts)) ? 0 : -1; }
int g2(const char *s) { return ++counts[(unsigned char)s[0]]; }
void g3(void) { free(counts); counts = NULL; }

void s1(ss *p) { p->x[0] = 1; p->x[1] = 2; p->x[2] = 3; p->x[3] = 5; p->z = 0; }
void s2(ss *p, const void *s, size_t k) {
    for (size_t i = 0; i < k; i++) {
        p->y[p->z++] = ((const unsigned char *)s)[i];
        if (p->z == sizeof p->y) { p->x[0] += p->y[7]; p->z = 0; }
    }
}
void s3(ss *p, unsigned char *d) { memcpy(d, p->x, 16); }

void u1(uu *p) { memset(p, 0, sizeof *p); }
int u2(uu *p, const char *s) {
    size_t n = strlen(s);
    char *more = realloc(p->x, p->y + n + 1);
    if (!more) return -1;
    memcpy(more + p->y, s, n + 1);
    p->x = more;
    p->z = (p->y += n) + 1;
    return 0;
}
void u3(uu *p) { p->y = 0; }
void u4(uu *p) { free(p->x); }
