#include "tags.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct thing {
    int a, b;
    long c;
    double d;
    char *text;
    uint32_t list[64];
    void (*hook)(void);
    int (*extension)(thing *, int, va_list);
};

static int extension(thing *t, int x, va_list ap) {
    return x == KEY_H && (t->d = va_arg(ap, double)) > 0;
}

thing *thing_new(void) {
    thing *t = calloc(1, sizeof *t);
    if (t) t->extension = extension;
    return t;
}

void thing_free(thing *t) {
    free(t->text);
    free(t);
}

static int cases(thing *t, int x, va_list ap) {
    switch (x) {
    case KEY_A: t->a = va_arg(ap, int); return 1;
    case KEY_B:
        t->b = va_arg(ap, int);
        if (t->b < 0) return 0;
        t->d = va_arg(ap, double);
        t->c = va_arg(ap, long);
        return 1;
    case KEY_C: t->c = (long)strlen(va_arg(ap, const char *)); return 1;
    case KEY_D: {
        int n = va_arg(ap, int);
        if (n < 0 || n > 64) return 0;
        memcpy(t->list, va_arg(ap, const uint32_t *), (size_t)n * sizeof *t->list);
        return 1;
    }
    case KEY_E: *va_arg(ap, int *) = t->a; *va_arg(ap, char **) = t->text; return 1;
    /* No driver can make these two. */
    case KEY_F: va_arg(ap, void (*)(void))(); return 1;
    case KEY_G: memcpy(t->list, va_arg(ap, const void *), (size_t)t->a % 64); return 1;
    case KEY_I: t->a = 0; return 1;
    default: return t->extension(t, x, ap);
    }
}

int by_cases(thing *t, int x, ...) {
    va_list ap;
    va_start(ap, x);
    int ok = cases(t, x, ap);
    va_end(ap);
    return ok;
}

static int first(thing *t, int put, va_list ap) {
    return put ? (t->a = va_arg(ap, int)) : (*va_arg(ap, int *) = t->a);
}

static int second(thing *t, int put, va_list ap) {
    return (put ? (t->d = va_arg(ap, double)) : (*va_arg(ap, double *) = t->d)) > 0;
}

static const struct row { int key; int (*handle)(thing *, int, va_list); } rows[] = {{KEY_A, first}, {KEY_C, second}, {0}};

static int look_up(thing *t, int x, int put, va_list ap) {
    for (const struct row *row = rows; row->handle; row++)
        if (row->key == x) return row->handle(t, put, ap);
    return 0;
}

int by_table(thing *t, int x, ...) {
    va_list ap;
    va_start(ap, x);
    int ok = look_up(t, x, 1, ap);
    va_end(ap);
    return ok;
}

int by_table_too(thing *t, int x, ...) {
    va_list ap;
    va_start(ap, x);
    int ok = look_up(t, x, 0, ap);
    va_end(ap);
    return ok;
}
