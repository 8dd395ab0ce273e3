#ifndef MEMO_H
#define MEMO_H

#include <stddef.h>
#include <stdint.h>

typedef struct memo memo;

memo *memo_new(void);
/* Reads the records in data. Returns 0 on success. */
int memo_load(memo *m, const uint8_t *data, size_t size);
unsigned memo_total(const memo *m);
void memo_free(memo *m);

#ifdef UNCALLABLE
__attribute__((error("this build has no checksums"))) unsigned memo_checksum(const memo *m);
#endif

#endif
