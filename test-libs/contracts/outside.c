#include "outside.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct ww { void (*stop)(void *, const char *); void *user; FILE *file; };

ww *w1(void (*f)(void *, const char *), void *u) {
    ww *p = calloc(1, sizeof *p);
    if (p) { p->stop = f; p->user = u; }
    return p;
}
static __attribute__((noinline)) void give_up(ww *p) {
    if (p->stop) p->stop(p->user, "bad");
    abort();
}
int w2(ww *p, const char *a) {
    if (strchr(a, '!')) give_up(p);
    return p->file ? fgetc(p->file) : 0;
}
void w3(ww *p) {
    if (p->file) fclose(p->file);
    free(p);
}
int w4(const struct xx *q) {
    char block[32];
    int total = 0, got;
    while ((got = q->x(q->y, block, sizeof block)) > 0)
        for (int i = 0; i < got; i++) total += block[i];
    return total;
}
int w5(int (*f)(const void *, size_t, void *), void *u, int k) {
    for (int i = 0; i < k; i++)
        if (f("abc", 3, u)) return -1;
    return 0;
}
ww *w6(FILE *f) {
    ww *p = w1(NULL, NULL);
    if (p) p->file = f;
    return p;
}
int w7(const char *a, const char *b) {
    FILE *to = fopen(b, "wb");
    if (!to) return -1;
    fputs(a, to);
    return fclose(to);
}
int w8(int k, int j) {
    char byte;
    return read(j, &byte, 1) == 1 && byte == k;
}
void w9(int k) { exit(k); }
void w10(void) { sleep(5); }
int y1x(struct yy *p, const char *a) {
    if (strlen(a) > 4) longjmp(p->x, 1);
    return p->y;
}
