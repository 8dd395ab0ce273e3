/* A library that defines the allocator, partly through aliases. */
#include <stddef.h>

static char pool[1 << 20];
static size_t used;

void *pool_take(size_t size) { return pool + (used += size + 16) - size; }
void *malloc(size_t size) __attribute__((alias("pool_take")));
void free(void *block) { (void)block; }
void pool_give(void *block) __attribute__((alias("free")));

int read_at(int index) {
    char *volatile block = malloc(8);
    int byte = block[index];
    free(block);
    return byte;
}
