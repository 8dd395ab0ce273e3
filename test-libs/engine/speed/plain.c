/* The shortest harness that makes the calls of the generated entry driver. */
#include <stdint.h>

#include "settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  settings_free(settings_parse((const char *)data, size));
  return 0;
}
