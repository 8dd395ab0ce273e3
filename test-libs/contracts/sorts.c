#include "sorts.h"
#include <stdlib.h>

struct methods { long version; int (*end)(struct crate *); };
struct crate { const struct methods *methods; int errors; };
struct crate_reader { struct crate base; int limit, strict; };
struct crate_writer { struct crate base; long level, flat; };
static int end_reader(struct crate *c) { free(c); return 0; }
static int end_writer(struct crate *c) { free(c); return 0; }
static const struct methods reading = {1, end_reader}, writing = {1, end_writer};

/* Other tables have functions of the same type in the same place. */
struct tests { long version; int (*run)(struct crate *); };
static int one(struct crate *c) { return c->errors == 1; }
static int two(struct crate *c) { return c->errors == 2; }
static int three(struct crate *c) { return c->errors == 3; }
const struct tests all_tests[] = {{1, one}, {2, two}, {3, three}};

struct crate *crate_read_new(void) {
    struct crate_reader *r = calloc(1, sizeof *r);
    if (!r) return NULL;
    r->limit = 9;
    r->base.methods = &reading;
    return &r->base;
}
int crate_read_limit(struct crate *c, int limit) { ((struct crate_reader *)c)->limit = limit; return 0; }
int crate_read_strictly(struct crate *c) { ((struct crate_reader *)c)->strict = 1; return c->errors; }
int crate_read_free(struct crate *c) { return c->methods->end(c); }

struct crate *crate_write_new(void) {
    struct crate_writer *w = calloc(1, sizeof *w);
    if (!w) return NULL;
    w->level = 6;
    w->base.methods = &writing;
    return &w->base;
}
int crate_write_level(struct crate *c, int level) { ((struct crate_writer *)c)->level = level; return 0; }
int crate_write_flat(struct crate *c) { ((struct crate_writer *)c)->flat = 1; return 0; }
int crate_write_free(struct crate *c) { return c->methods->end(c); }
int crate_errors(struct crate *c) { return c->errors; }

static void *take(struct supply *s, size_t size) { return malloc(size); }
static void give(struct supply *s, void *block) { free(block); }
static void keep(struct supply *s, void *block) {}
struct supply usual_supply = {take, give};
void supply_wrap(struct supply *s) { s->give = keep; }

struct note { int first; };
struct note *note_parse(struct supply *s, int first) {
    if (!s) s = &usual_supply;
    struct note *n = s->take(s, sizeof *n);
    if (n) n->first = first;
    return n;
}
void note_drop(struct note *n, struct supply *s) {
    if (!s) s = &usual_supply;
    s->give(s, n);
}

struct site { void *lamp; };
struct site *site_new_plot(void) { return calloc(1, sizeof(struct site)); }
void site_done_plot(struct site *s) { free(s); }
struct site *site_init_world(void) {
    struct site *s = site_new_plot();
    if (s) s->lamp = malloc(8);
    return s;
}
void site_done_world(struct site *s) { free(s->lamp); site_done_plot(s); }
struct site *site_new_lit(void) {
    struct site *s = calloc(1, sizeof *s);
    if (s) s->lamp = malloc(8);
    return s;
}
/* It leaves the lamp, which its caller has taken out. */
void site_free_lit(struct site *s) { free(s); }

int plan_init_checked(struct plan *p, int version) {
    if (version != 3) return -1;
    p->size = 8;
    p->text = malloc(8);
    return 0;
}
void plan_free(struct plan *p) { free(p->text); }
