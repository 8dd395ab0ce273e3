/* The library that the command's own tests run on. As it stands it has one bug, and macros make other builds of it:
 *
 *   FIXED       without the bug
 *   BROKEN      with a new bug, in code that any corpus reaches
 *   OVERFLOWS   with a signed overflow there, and a flood of warnings after it
 *   UNDEFINED   calls a function that nothing defines
 *   UNCALLABLE  has a public function that no caller can compile a call to
 */
#include "memo.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct memo {
    unsigned total;
    int records;
};

#ifdef UNDEFINED
void from_another_library(void);
#endif

memo *memo_new(void) {
#ifdef UNDEFINED
    from_another_library();
#endif
    return calloc(1, sizeof(memo));
}

/* A quote takes the next byte as it is. */
static __attribute__((noinline)) size_t read_quoted(memo *m, const uint8_t *data, size_t size) {
#ifdef FIXED
    if (size < 2) return size;
#endif
    m->total += data[1];
    return size < 2 ? size : 2;
}

static __attribute__((noinline)) size_t read_number(memo *m, const uint8_t *data, size_t size) {
    size_t used = 1;
    while (used < size && data[used] >= '0' && data[used] <= '9') m->total += data[used++] - '0';
#ifdef BROKEN
    m->total += data[size];
#endif
#ifdef OVERFLOWS
    m->total += (unsigned)(m->records + INT_MAX);
    fprintf(stderr, "%600000s\n", "more than is kept of a log");
#endif
    return used;
}

int memo_load(memo *m, const uint8_t *data, size_t size) {
    if (size < 2 || data[0] != 'M' || data[1] != ':') return -1;
    for (size_t at = 2; at < size;) {
        m->records++;
        switch (data[at]) {
        case '\'': at += read_quoted(m, data + at, size - at); break;
        case '#': at += read_number(m, data + at, size - at); break;
        case ' ': at++; break;
        default: return -1;
        }
    }
    return 0;
}

unsigned memo_total(const memo *m) {
    return m->total;
}

#ifdef UNCALLABLE
unsigned memo_checksum(const memo *m) {
    return m->total * 31u + (unsigned)m->records;
}
#endif

void memo_free(memo *m) {
    free(m);
}
