#define _POSIX_C_SOURCE 200809L
#include "shelf.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct store { char *label; };
struct shelf { long (*act)(void *, int); void *state; };

static long first_byte(const char *name) {
    FILE *file = fopen(name, "rb");
    long byte = file ? getc(file) : -1;
    if (file) fclose(file);
    return byte;
}

static long on_disk(void *state, int what) {
    struct store *store = state;
    if (what == 0) return first_byte(store->label);
    remove(store->label);
    free(store->label);
    free(store);
    return 0;
}

shelf *shelf_take(const char *label) {
    shelf *s = malloc(sizeof *s);
    struct store *store = malloc(sizeof *store);
    store->label = strdup(label);
    *s = (shelf){on_disk, store};
    return s;
}

int shelf_count(shelf *s) { return (int)s->act(s->state, 0); }

void shelf_drop(shelf *s) {
    s->act(s->state, 1);
    free(s);
}

static long delete_it(const char *name) { return unlink(name); }
static long run_it(const char *name) { return system(name); }

static long spool_it(const char *name) {
    char path[] = "/tmp/shelf-XXXXXX";
    int fd = mkstemp(path);
    long written = write(fd, name, strlen(name));
    close(fd);
    long byte = written > 0 ? first_byte(path) : -1;
    unlink(path);
    return byte;
}

int shelf_script(const unsigned char *data, size_t size) {
    static long (*volatile const actions[])(const char *) = {delete_it, first_byte, run_it, spool_it};
    char name[256] = {0};
    if (size < 2 || size > sizeof name) return -1;
#ifdef OVERRUN
    if (data[0] == '!') return data[size];
#endif
    for (size_t i = 1; i < size; i++) name[i - 1] = (char)data[i];
    for (int i = 0; i < 4; i++) {
        if (data[0] == "drxt"[i]) return fprintf(stderr, "result %ld\n", actions[i](name));
    }
    return -1;
}
