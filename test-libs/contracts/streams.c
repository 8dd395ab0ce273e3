#include "streams.h"

#include <stdio.h>
#include <stdlib.h>

struct thing {
    void *user;
    mover out, in;
    asker close;
    char *bytes;
    int filled, room, total;
};

static __attribute__((noinline)) int fetch(thing *t, void *to, long n) { return t->in(t->user, to, n) == n; }

thing *first(const char *s, void *user, mover a, mover b, int64_t (*c)(void *, int64_t, int), int64_t (*d)(void *), asker e,
             asker f) {
    if (*s != 'r' && *s != 'w') return NULL;
    thing *t = calloc(1, sizeof *t);
    if (!t) return NULL;
    t->user = user, t->out = a, t->in = b, t->close = e;
    char head[2] = {1, *s};
    if (*s == 'w') t->out(user, head, 2);
    else if (c(user, d(user) - 2, SEEK_SET) == d(user) - 2 && fetch(t, head, 2) && f(user)) t->total = head[0];
    return t;
}

void thing_free(thing *t) {
    t->close(t->user);
    free(t->bytes);
    free(t);
}

int second(const char *(*a)(void *, size_t *), void *user) {
    int sum = 0;
    size_t n;
    for (const char *p; (p = a(user, &n));)
        while (n--) sum += *p++;
    return sum;
}

char *third(thing *t, int x) {
    if (x > t->room - t->filled) {
        char *more = realloc(t->bytes, (size_t)t->filled + (size_t)x);
        if (!more) return NULL;
        t->bytes = more, t->room = t->filled + x;
    }
    return t->bytes + t->filled;
}

int fourth(thing *t, int x, int y) {
    t->filled += x;
    return y + t->bytes[t->filled - 1];
}

int fifth(thing *t, int x) { return t->total += x; }
