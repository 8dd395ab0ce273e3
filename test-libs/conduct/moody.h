#include <stddef.h>

#ifdef STARTS
/* Call this first. */
void moody_init(void);
#endif
int moody_parse(const unsigned char *data, size_t size);
