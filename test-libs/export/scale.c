/* Undefined behaviour that AddressSanitizer does not see: in an index, and in a result. */
#include <stddef.h>
#include <stdint.h>

static volatile int table[4];

int scale_shift(const uint8_t *data, size_t size) {
    return size ? 1 << data[0] : 0;
}

int scale_lookup(const uint8_t *data, size_t size) {
    if (!size) return 0;
    return table[(data[0] * 0x1000000) & 3];
}
