/* Each function prints its name once its arguments have had a shape that takes some part of the hooks to build. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REACHED()                                      \
    do {                                               \
        static int said;                               \
        if (!said++)                                   \
            fprintf(stderr, "reached %s\n", __func__); \
    } while (0)

struct node {
    struct node *next;
    int value;
};

struct wide {
    int64_t id;
    const char *label;
    int64_t rest[4];
};

struct source {
    int (*read)(void *context);
    void *context;
    char *buffer;
    const char *cursor, *end;
};

void (*release)(void *) = free;
static const struct node *current;

static __attribute__((noinline, used)) void hidden(int mode, double scale) {
    if (mode == 0x51c0ffee && scale != 0)
        REACHED();
}

void list(const struct node *node) {
    int length = 0;
    for (; node != NULL; node = node->next)
        length++;
    if (length == 3)
        REACHED();
}

void text(const char *name) {
    if (strlen(name) == 2)
        REACHED();
}

void by_value(struct wide wide) {
    if (wide.id != 0 && wide.label[0] == 'w')
        REACHED();
}

void written(struct node *node, char *out) {
    memset(node, 0, sizeof *node);
    strcpy(out, "ok");
    if (((volatile struct node *)node)->value != 0 || ((volatile char *)out)[2] != 0)
        abort();
    REACHED();
}

void callback(struct source *source) {
    if (source->read(source->context) == 7)
        REACHED();
}

void owned(struct source *source) {
    source->buffer = realloc(source->buffer, 100);
    release(source->buffer);
    free(source);
    REACHED();
}

void span(struct source *source) {
    if (source->end - source->cursor == 5)
        REACHED();
}

/* A global never still points at what an earlier input built. */
void remember(const struct node *node) {
    if (*(const struct node *volatile *)&current != NULL)
        abort();
    current = node;
    REACHED();
}
