/* A parser that is sound, and two functions that read what it made. One of them overruns a tune that is all rests. */
#include "tune.h"

#include <stdlib.h>
#include <string.h>

struct tune {
    uint8_t *notes;
    size_t count;
};

tune *tune_new(void) {
    return calloc(1, sizeof(tune));
}

int tune_load(tune *t, const uint8_t *data, size_t size) {
    if (size < 3 || data[0] != 'T' || data[1] != ':' || t->notes || !(t->notes = malloc(size - 2))) return -1;
    memcpy(t->notes, data + 2, t->count = size - 2);
    return 0;
}

unsigned tune_beats(const tune *t) {
    unsigned beats = 0;
    for (size_t i = 0; i < t->count; i++) {
        if (t->notes[i] == 'a') beats += 4;
        else if (t->notes[i] > 'a') beats = beats * 3 + 1;
    }
    return beats;
}

int tune_reverse(const tune *t) {
    size_t at = t->count;
    if (!at) return -1;
    while (t->notes[at - 1] == 'z') at--;
    return t->notes[at - 1];
}

void tune_free(tune *t) {
    if (t) free(t->notes);
    free(t);
}
