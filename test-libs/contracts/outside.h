#include <setjmp.h>
#include <stddef.h>
#include <stdio.h>
typedef struct ww ww;
struct xx { int (*x)(void *, char *, int); void *y; };
struct yy { jmp_buf x; int y; };
ww *w1(void (*f)(void *, const char *), void *u);
int w2(ww *p, const char *a);
void w3(ww *p);
int w4(const struct xx *q);
int w5(int (*f)(const void *, size_t, void *), void *u, int k);
ww *w6(FILE *f);
int w7(const char *a, const char *b);
int w8(int k, int j);
void w9(int k);
void w10(void);
int y1x(struct yy *p, const char *a);
