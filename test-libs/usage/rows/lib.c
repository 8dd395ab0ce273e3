/* `size` looks like a length and is a row's number. A sheet is finished only after all of its rows. */
#include "lib.h"

#include <stdlib.h>

enum { ROWS = 300 };
struct sheet { unsigned width, rows, sum; };

sheet *sheet_new(unsigned width) {
    sheet *s = width && width < 99 ? calloc(1, sizeof *s) : NULL;
    if (s) s->width = width;
    return s;
}

size_t sheet_row_bytes(const sheet *s) { return 3 * s->width; }

int sheet_put(sheet *s, const void *buffer, size_t size) {
    if (size != s->rows) return -1;
    for (unsigned i = 0; i < 3 * s->width; i++) s->sum += ((const unsigned char *)buffer)[i];
    s->rows++;
    return 0;
}

int sheet_finish(sheet *s) { return s->rows == ROWS ? 0 : -1; }
void sheet_free(sheet *s) { free(s); }

note *note_list(int count) {
    note *first = count > 0 && count < 9 ? calloc(1, sizeof *first) : NULL;
    if (first) *first = (note){note_list(count - 1), count};
    return first;
}

int note_mark(const note *n) { return n->mark; }

void note_free(note *n) {
    if (n) note_free(n->next);
    free(n);
}

#if __has_feature(address_sanitizer)
void __sanitizer_unaligned_store32(void *to, unsigned value);
void outline_measure(outline *o, int width) { __sanitizer_unaligned_store32(&o->width, width); }
#else
void outline_measure(outline *o, int width) { o->width = width; }
#endif
int job_start(job *j) { return j->runs = 0, !(j->scratch = malloc(4)); }
int job_run(job *j) { return j->runs++ + (j->scratch != NULL) - 1; }
void job_end(job *j) { free(j->scratch); }
