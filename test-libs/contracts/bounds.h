#include <stddef.h>

typedef struct {
    unsigned short k;
    unsigned char *w;
} b0;

int b1(const char *p, const char *q);
int b2(const b0 *p, b0 *q);
void b3(b0 *p);
