#include "lib.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct plug {
    int pins;
};

struct port {
    int *cells, *cached, *input, *depth, *line;
    port_sink sink;
    plug *plug;
    char label[8], *name;
};

port *port_writer(void) {
    port *p = calloc(1, sizeof *p);
    p->cells = p->cached = calloc(4, sizeof(int));
    p->depth = p->line = &p->cells[1];
    return p;
}

port *port_reader(void) {
    port *p = port_writer();
    p->input = p->cells;
    return p;
}

void port_free(port *p) {
    if (p->plug) plug_free(p->plug);
    free(p->cells);
    free(p);
}

plug *plug_new(void) { return calloc(1, sizeof(plug)); }

void plug_free(plug *g) {
    if (g->pins-- == 0) free(g);
}

void port_stamp(char *out) { memset(out, '-', 40); }

int port_sum(const char *text, int count) {
    int sum = 0;
    while (count-- > 0)
        sum += *text++;
    return sum;
}

int port_utf8_size(const unsigned char *data, size_t size) {
    int bytes = 0;
    while (size-- && data[bytes])
        bytes += data[bytes] >= 0xc0 ? 2 : 1;
    return bytes;
}

int port_key(const char *key) { return key[0] + key[7] + key[15]; }
int port_peek(port *p, int index) { return p->cells[index]; }
int port_named(const char *name) { return name[0]; }

int port_look_up(const unsigned char *data, size_t size, unsigned flags) {
    if (!size || (!(flags & PORT_NO_RANGE_CHECK) && data[0] >= size)) return -1;
    return data[data[0]];
}

void port_connect(port *p, port_sink sink, void *user) {
    p->sink = sink;
    (void)user;
}

void port_send(port *p, const unsigned char *data, size_t size) {
    if (size) p->sink(NULL, data[0]);
}

int port_read(port *p) { return *p->input; }

int port_try(port *p, int fail) {
    if (fail) p->depth = NULL;
    return fail ? -1 : 0;
}

int port_depth(port *p) { return *p->depth; }
void port_close(port *p) { p->line = NULL; }
int port_line(port *p) { return *p->line; }

void port_put(port *p, const char *text) {
    if (*text) *p->line = *text;
}

void port_adopt(port *p, plug *g) { p->plug = g; }
void port_consume(char *text) { free(text); }
char *port_label(port *p) { return p->label; }
char *port_describe(void) { return strdup("a port"); }

int port_context(void *context) { return **(int **)context; }

int port_pairs(port *p, const char **names) {
    int count = 0;
    while (names[count])
        count++;
    return p->cells[count % 2 * 4];
}

void port_name(port *p, const char *name) { p->name = strcmp(name, "shared") ? NULL : "shared"; }

void port_append(port *p, const char *text) {
    if (*text && p->name) p->name[0] = *text;
}

int port_parse(const unsigned char *data, size_t size) { return size && data[size - 1] == '\\' ? data[size] : 0; }
int port_checked(port *p, unsigned index) { return index > 4 ? -1 : p->cells[index]; }

int port_before(const char *text) {
    char *volatile copy = calloc(16, 1);
    int found = copy[*text == '<' ? -16 : 0];
    free(copy);
    return found;
}

void port_trim(port *p) {
    free(p->cells);
    p->cells = calloc(4, sizeof(int));
}

int port_first(port *p) { return p->cached[0]; }
int port_guess(const unsigned char *data, size_t size, void *extra) { return extra && size == 3 ? data[size] : 0; }

static void *allocate(size_t size) { return malloc(size); }

void port_lose(void) {
    for (int i = 0; i < 8; i++)
        *(volatile char *)allocate(24) = 1;
}

plug *port_spare(const port *p) { return p->plug ? NULL : plug_new(); }
void port_show(port *p, char *text) { p->name = text; }
const char *port_version(void) { return "1.0"; }

void plug_hold(plug *g) { g->pins++; }

int port_extend(int *count, int **items) {
    *items = *items ? realloc(*items, (*count + 1) * sizeof **items) : malloc(sizeof **items);
    (*items)[(*count)++] = 1;
    free(*items);
    return 0;
}

int port_old(const unsigned char *data, size_t size) { return port_parse(data, size); }

port *port_closed(void) { return port_writer(); }
port *port_dummy(void) { return port_writer(); }
port *port_idle(void) { return port_writer(); }

int port_eject(port *p) { return p->input ? -1 : (port_free(p), 0); }

int port_names_get(char **names) {
    *names = strdup("in out");
    return 0;
}

void port_names_free(char *names) { free(names); }

int port_swallow(port *p, parcel *box) {
    free(box->bytes);
    return p->input ? -1 : 0;
}

void parcel_init(parcel *box) { box->bytes = malloc(8); }
void parcel_end(parcel *box) { free(box->bytes); }

int port_receive(port *p, parcel *box) { return p->input && (box->bytes = p->label); }
void port_lend(port *p, parcel *box) { box->bytes = (char *)p->cells; }
int parcel_first(const parcel *box) { return box->bytes[0]; }

int port_load(FILE *file) { return fclose(file) ? 0 : -1; }

void plug_init(plug *g, int count) { memset(g, 0, count * sizeof *g); }

void port_split(const char *text, const char *words[4]) {
    for (int i = 0; i < 4; i++)
        words[i] = text;
}

void port_permute(unsigned char *data, size_t size, const int *order) {
    for (size_t i = 0; i < size; i++)
        data[order[i]] = 0;
}

int port_warned(const unsigned char *data, size_t size) { return port_parse(data, size); }

void parcel_destroy(parcel *box) {
    parcel_end(box);
    free(box);
}

int port_between(const char *from, const char *to) { return from[to - from]; }

plug *port_fit(port *p) {
    plug *g = plug_new();
    if (p->input && !p->plug) p->plug = g;
    return g;
}

port *port_mirror(void) { return port_writer(); }
void port_unmirror(port *p) { port_free(p); }

int port_echo(port *p, const char *text) {
    char *volatile copy = calloc(p->line ? 8 : 1, 1);
    int last = copy[*text == '!' ? 4 : 0];
    free(copy);
    return last;
}

int port_unmirror_text(port *p, const char *text) { return p->cells[*text == '!' ? 4 : 0]; }

int plug_open(int mode, plug **opened) {
    *opened = plug_new();
    if (mode == 2) plug_free(*opened);
    return mode ? -1 : 0;
}

int port_plug_pins(port *p, plug *g) { return *p->input + (g ? g->pins : 0); }
void port_borrow(port *p, const plug *g) { p->plug = (plug *)g; }
void port_grow(port *p, const char *text) { p->cells[0] = *text == '!' ? -1 : 1; }

int port_cell(port *p, int cell) {
    assert(cell <= p->cells[0]);
    return cell;
}

void port_insert(port *p, int where, plug *g) {
    if (where == 0 || where == 1) p->plug = g;
}

int port_title(const char *text, size_t size) { return strlen(text) > size; }
int port_tag(const unsigned char *tag, int length) { return length + tag[0] + tag[3]; }

struct twig {
    twig *child;
    int *weight, shares, refuses, waits;
};

twig *twig_new(void) { return calloc(1, sizeof(twig)); }
twig *twig_sprout(twig *t) { return t->child ? NULL : (t->child = twig_new()); }

twig *twig_view(twig *of) {
    twig *view = twig_new();
    view->child = of;
    view->shares = 1;
    return view;
}

void twig_free(twig *t) {
    if (t->child && !t->shares) twig_free(t->child);
    free(t);
}

void twig_prune(twig *t, plug *g) {
    (void)g;
    if (t->child) twig_free(t->child);
    t->child = NULL;
}

int twig_graft(twig *stock, twig *scion) {
    twig_prune(stock, NULL);
    return scion->shares;
}

int twig_splice(twig *guide, twig *stock, twig *scion) {
    if (guide->shares || scion->child != guide) return 0;
    return twig_graft(stock, scion);
}

plug *twig_compare(twig *a, twig *b) { return a == b ? NULL : plug_new(); }
int twig_weigh(twig *t) { return t->child ? *t->child->weight : 0; }

twig *twig_coded(const char *code) {
    twig *t = twig_new();
    t->refuses = code != NULL;
    t->waits = 1;
    return t;
}

int twig_resume(twig *t) { return t->refuses ? -1 : t->waits ? *t->weight : 0; }

plug *port_next(port *p, parcel *cursor) { return p && !cursor->bytes ? plug_new() : NULL; }
void parcel_twin(parcel *from, parcel *to) { to->bytes = from->bytes ? malloc(2) : NULL; }
int parcel_peek(parcel *box, const char *text) { return box->bytes[*text == '!' ? 4 : 0]; }

void parcel_spoil(parcel *box, const char *text) {
    if (*text == '!') box->bytes++;
}

int twig_mark(twig *t, const char *text, size_t size) {
    const char *mark = memchr(text, '!', size);
    return t->waits = mark ? (int)(mark - text) : 0;
}

int twig_quote(twig *t, const char *text, size_t size) { return size ? text[*text == '?' ? size : (size_t)t->waits] : 0; }

int port_header(const char *data, size_t size) { return data[0] && data[1] + data[4] > (int)size; }

struct tally {
    size_t size;
};

tally *tally_new(const char *text) {
    tally *t = malloc(sizeof *t);
    t->size = *text == '!' ? 4100 : 1;
    return t;
}

void tally_finish(tally *t, char *out) {
    memset(out, 0, t->size);
    free(t);
}

int port_dump(unsigned char **bytes) { return (*bytes = malloc(40)) ? -1 : 0; }

static int paint(size_t size, size_t at) {
    char *row = calloc(1, size);
    int ink = ((volatile char *)row)[at];
    free(row);
    return ink;
}

int sheet_print(int dither) { return paint(4, dither ? 4 : 0); }
int sheet_skip(int lines) { return paint(4, lines ? 3 + lines % 7 : 0); }
int sheet_reduce(const char *text, const short *weights) { return paint(4, *text == (weights ? '?' : '!') ? 4 : 0); }
int port_tint(const port *p, const char *text) { return p->line ? paint(4, *text == '!' ? 4 : 0) : 0; }
int sheet_blank(const short *pixels) { return pixels ? 0 : paint(4, 4); }
int sheet_turn(const sheet_style *style) { return paint(4, (size_t)style->turn); }

struct shelf {
    char *values[2];
    shelf_key title;
    int loops, filled;
};

shelf *shelf_new(void) {
    shelf *s = calloc(1, sizeof *s);
    s->values[SHELF_TITLE] = calloc(1, 8);
    s->values[SHELF_MARK] = calloc(1, 1);
    return s;
}

/* With a bug: once the mark is linked to itself, it is read past its end. */
void shelf_link(shelf *s, shelf_key key, shelf_key target) {
    if (key == SHELF_TITLE) s->title = target;
    s->loops = key == SHELF_MARK && target == SHELF_MARK;
}

int shelf_title(shelf *s) { return s->values[s->title][4]; }
int shelf_mark(shelf *s) { return s->values[SHELF_MARK][s->loops]; }
void shelf_stack(shelf *s) { s->filled += 4; }
int shelf_commit(shelf *s, int length) { return s->values[SHELF_TITLE][s->filled + length]; }
void shelf_take(shelf *s, int length) { s->filled += length; }
int shelf_top(shelf *s) { return s->values[SHELF_TITLE][s->filled]; }
int shelf_skim(shelf *s, int length) { return s->values[SHELF_TITLE][2 * s->filled] + length; }
void shelf_clear(shelf *s) { free(s->values[SHELF_MARK]); }

void shelf_free(shelf *s) {
    *(volatile char *)s->values[SHELF_MARK] = 0;
    free(s->values[SHELF_TITLE]);
    free(s->values[SHELF_MARK]);
    free(s);
}

int sheet_weigh(const int rows[1][2]) {
    int first = rows[0][0];
    assert(first < 256);
    return first;
}

/* Only a name that the library made has options in front of it. */
int sheet_option(const char *name, const char *key) { return *key ? name[-1] : 0; }

static plug none;
plug *plug_none(void) { return &none; }
int plug_spare(plug *g) { return g == &none ? 0 : *(volatile int *)(size_t)g->pins; }

plug *plug_or_none(void) {
    plug *g = calloc(2, sizeof *g);
    return g ? g : &none;
}

void port_forget(void *block) { free(((plug *)block)[1].pins ? NULL : block); }

void slip_init(slip *s) { *s = (slip){0}; }
void slip_skip(slip *s, int count) { s->at += 3 * count; }
int slip_find(slip *s, const char *key) { return *key == 'a' ? s->text[s->at] : 0; }

int port_scan(const unsigned char *data, size_t size, int flags) { return port_parse(data, size) + flags; }
int port_scan_fast(const unsigned char *data, size_t size, int flags) { return port_scan(data, size, flags); }

/* The context holds a capacity, which a real one never leaves at zero. */
int port_event(void *context, const char *name) {
    size_t capacity = *(size_t *)context;
    char *grown = malloc(2 * capacity + 1);
    if (*name == 'a') *(volatile char *)&grown[capacity + 1] = 0;
    free(grown);
    return 0;
}

static __attribute__((noinline)) int spread(int inks) {
    assert(inks < 5);
    return inks;
}

int sheet_separate(const unsigned char *data, size_t size, int inks) { return size && *data == '!' ? spread(inks) : 0; }

int shelf_pour(shelf *s, const unsigned char *data, size_t size) { return size ? data[size - 1 + s->filled++] : 0; }

/* It frees the shelf however it ends. */
int shelf_close(shelf *s) {
    char *volatile farewell = malloc(8);
    int status = farewell ? 0 : -1;
    free(farewell);
    shelf_free(s);
    return status;
}

/* Every real add-on's name has a prefix of four letters. */
int addon_register(const addon *a) { return a->name[0] == '!' ? a->name[4] : 0; }
