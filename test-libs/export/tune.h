#ifndef TUNE_H
#define TUNE_H

#include <stddef.h>
#include <stdint.h>

typedef struct tune tune;

tune *tune_new(void);
/* Reads "T:" and then one note for each byte. Returns 0 on success. */
int tune_load(tune *t, const uint8_t *data, size_t size);
unsigned tune_beats(const tune *t);
/* The last note that is no rest. */
int tune_reverse(const tune *t);
void tune_free(tune *t);

#endif
