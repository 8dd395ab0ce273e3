/* An interface whose only objects are public globals. */
#include <stddef.h>

typedef struct digest {
    const char *name;
    unsigned (*mix)(unsigned sum, unsigned char byte);
} digest;

extern const digest digest_sum, digest_xor;

unsigned digest_bytes(const digest *kind, const unsigned char *data, size_t size);
