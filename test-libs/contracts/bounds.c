#include "bounds.h"

#include <stdlib.h>
#include <string.h>

/* The cursor may be set to the end, so the end looks as if it were read. */
int b1(const char *p, const char *q) {
    int lines = 0;
    while (p < q) {
        const char *found = memchr(p, '\n', (size_t)(q - p));
        lines += *p == '#';
        p = found ? found + 1 : q;
    }
    return lines;
}

/* The only way to get a b0 is from another, so the first must be the caller's own. */
int b2(const b0 *p, b0 *q) {
    unsigned char *copy = malloc(p->k + 1u);
    if (!copy) return 1;
    for (unsigned i = 0; i < p->k; i++)
        copy[i] = p->w[i] ^ 1;
    q->k = p->k;
    q->w = copy;
    return 0;
}

void b3(b0 *p) {
    free(p->w);
    p->w = NULL;
}
