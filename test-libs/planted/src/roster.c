/* Correct as it stands. -DWITH_NICKNAMES adds a record type with a planted bug, as a later commit might. */
#include "roster.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAMES = 4, NAME_SIZE = 16 };

struct roster {
    size_t count;
    char *names[MAX_NAMES];
};

static void add_name(roster *list, const unsigned char *text, size_t length) {
    if (length >= NAME_SIZE || list->count == MAX_NAMES) return;
    char *name = calloc(1, NAME_SIZE);
    if (name) list->names[list->count++] = memcpy(name, text, length);
}

#ifdef WITH_NICKNAMES
static __attribute__((noinline)) void add_nickname(roster *list, const unsigned char *text, size_t length) {
    if (list->count == 0 || length < 4 || memcmp(text, "aka ", 4) != 0) return;
    char *name = list->names[list->count - 1];
    /* The bug: the length is not checked against the room that is left. */
    memcpy(name + strlen(name), text, length);
}
#endif

roster *roster_parse(const unsigned char *data, size_t size) {
    if (size < 4 || memcmp(data, "ROST", 4) != 0) return NULL;
    roster *list = calloc(1, sizeof *list);
    for (size_t at = 4; list && size - at >= 2 && size - at - 2 >= data[at + 1]; at += 2 + data[at + 1]) {
        if (data[at] == 'N') add_name(list, data + at + 2, data[at + 1]);
#ifdef WITH_NICKNAMES
        if (data[at] == 'K') add_nickname(list, data + at + 2, data[at + 1]);
#endif
    }
    return list;
}

size_t roster_count(const roster *list) {
    return list->count;
}

void roster_free(roster *list) {
    for (size_t i = 0; list && i < list->count; i++) free(list->names[i]);
    free(list);
}
