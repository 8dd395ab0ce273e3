/* Stands in for the runtime: runs the input on stdin once, and prints each note to stderr. */
#include <stdint.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void fuzzwright_note(uint32_t tag, uint32_t key, uint64_t value, const void *address, size_t size) {
    fprintf(stderr, "%u %u %lu %lu %zu", tag & 0xff, key, value, (uintptr_t)address, size);
    for (size_t i = 0; tag & 0x100 && i < size; i++)
        fprintf(stderr, " %u", ((const uint8_t *)address)[i]);
    fputc('\n', stderr);
}

int main(void) {
    static uint8_t input[1 << 16];
    return LLVMFuzzerTestOneInput(input, fread(input, 1, sizeof input, stdin));
}
