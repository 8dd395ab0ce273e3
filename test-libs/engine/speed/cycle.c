/* Makes libFuzzer's own loop run the files of the folder "inputs" in turn, in place of mutants. */
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 64, MAX_SIZE = 4096 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  static uint8_t inputs[MAX_INPUTS][MAX_SIZE];
  static size_t sizes[MAX_INPUTS], count, next;
  (void)seed;
  if (!count) {
    glob_t found;
    if (glob("inputs/*", 0, NULL, &found)) abort();
    for (; count < found.gl_pathc && count < MAX_INPUTS; count++) {
      FILE *file = fopen(found.gl_pathv[count], "rb");
      sizes[count] = fread(inputs[count], 1, MAX_SIZE, file);
      fclose(file);
    }
    globfree(&found);
  }
  next = (next + 1) % count;
  size = sizes[next] < max_size ? sizes[next] : max_size;
  memcpy(data, inputs[next], size);
  return size;
}
