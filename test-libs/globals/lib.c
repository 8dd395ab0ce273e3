#include "lib.h"

static unsigned add(unsigned sum, unsigned char byte) { return sum + byte; }
static unsigned flip(unsigned sum, unsigned char byte) { return sum ^ byte; }

const digest digest_sum = {"sum", add}, digest_xor = {"xor", flip};

unsigned digest_bytes(const digest *kind, const unsigned char *data, size_t size) {
    unsigned sum = 0;
    for (size_t i = 0; i < size; i++)
        sum = kind->mix(sum, data[i]);
    return sum;
}
