/* Correct code that crashes only in states which it never lets arise. A lazy driver makes those states up. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct ring {
    struct ring *next;
    unsigned slot;
    unsigned stride;
    char *name;
};

static int totals[8];

void ring_init(struct ring *ring, char *name) {
    ring->next = ring;
    ring->slot = 0;
    ring->stride = 4;
    ring->name = name;
}

void ring_advance(struct ring *ring) { ring->slot = (ring->slot + 1) % 8; }

int ring_add(struct ring *ring, int amount) { return totals[ring->slot] += amount; }

unsigned ring_rows(const struct ring *ring, unsigned cells) { return cells / ring->stride; }

size_t ring_name_length(const struct ring *ring) {
    assert(ring->next->next == ring->next);
    return strlen(ring->name);
}
