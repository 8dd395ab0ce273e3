/* Three reads past a block: one that opts out by attribute, one by feature test, and one that does not. */
#include <stdlib.h>

__attribute__((no_sanitize("address"))) static int marked(volatile char *block) { return block[5]; }

static int tested(volatile char *block) { return block[__has_feature(address_sanitizer) ? 4 : 5]; }

int read_past(int way) {
    char *volatile block = calloc(5, 1);
    int byte = way == 0 ? marked(block) : way == 1 ? tested(block) : block[5];
    free(block);
    return byte;
}
