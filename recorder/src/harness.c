/* The `main` of a fuzz harness that has none. It passes on its standard input. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *count, char ***arguments);

int main(int count, char **arguments) {
    static uint8_t input[1 << 20];
    size_t size = fread(input, 1, sizeof input, stdin);
    uint8_t *data = malloc(size);
    if (!data) return 1;
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&count, &arguments);
    LLVMFuzzerTestOneInput(memcpy(data, input, size), size);
    free(data);
    return 0;
}
