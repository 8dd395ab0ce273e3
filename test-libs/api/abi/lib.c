#include "lib.h"

struct session { int secret; };

struct large by_value(struct small a, struct split b, struct large c, struct mixed d, int last) {
    return (struct large){{a.b, b.length, c.values[4], d.tag, last}};
}
int out_of_registers(long a, long b, long c, long d, long e, struct split spilled, char *last) { return *last; }
int walk(node *first, handle owner, struct session *session) {
    return first->bits.b + first->bits.c + first->bits.d + first->bits.e + first->wire.check + first->high;
}
int outside(FILE *file, jmp_buf escape, va_list rest, const wchar_t *text, struct timeval *when) { return 0; }
__attribute__((visibility("hidden"))) int hidden(void) { return 1; }
