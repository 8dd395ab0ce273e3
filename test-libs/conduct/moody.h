#include <stddef.h>

int moody_parse(const unsigned char *data, size_t size);
