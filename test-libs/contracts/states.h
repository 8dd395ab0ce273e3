#include <stddef.h>
#include <stdint.h>
typedef struct dd dd;
typedef struct ee ee;
typedef unsigned ticket;
typedef struct { const uint8_t *x; size_t y; uint8_t *z; size_t w; void *v; } ff;
typedef struct { int x; size_t y; const char *z; } oo;
typedef struct { const char *x; size_t y; } sl;
typedef struct { uint8_t *x; int y, z, w; } im;
dd *d1(const oo *o);
int d2(dd *p, const char *a, size_t k);
int d3(dd *p, sl *d);
int d4(dd *p);
void d5(dd *p);
int d6(dd *p, char *a);
ee *e1(dd *p);
int e2(ee *q);
void e3(ee *q);
int f1(ff *s, int k);
int f2(ff *s);
int f3(ff *s);
int k1(ticket *d);
int k2(const char *a, ticket t);
int k3(ticket t);
int i1(im *m);
int l1(sl a);
