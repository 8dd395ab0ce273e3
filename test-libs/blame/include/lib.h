/* A library with one function for each way in which a driver can fail: some by misuse, some by the library's own bug.
 * believed.toml holds the wrong contracts that lead to the misuse. */
#ifndef BLAME_H
#define BLAME_H

#include <stddef.h>
#include <stdio.h>

typedef struct port port;
typedef struct plug plug;
typedef int (*port_sink)(void *user, int byte);

#define PORT_FAST 1
#define PORT_NO_RANGE_CHECK 2

port *port_reader(void);
port *port_writer(void);
port *port_closed(void);
port *port_dummy(void);
port *port_idle(void);
void port_free(port *p);
plug *plug_new(void);
void plug_free(plug *g);

/* Correct, but easy to misuse. */

/* out must have room for a stamp. */
void port_stamp(char *out);
int port_sum(const char *text, int count);
int port_key(const char *key);
int port_utf8_size(const unsigned char *data, size_t size);
int port_peek(port *p, int index);
int port_named(const char *name);
int port_look_up(const unsigned char *data, size_t size, unsigned flags);
void port_connect(port *p, port_sink sink, void *user);
void port_send(port *p, const unsigned char *data, size_t size);
int port_read(port *p);
int port_try(port *p, int fail);
int port_depth(port *p);
void port_close(port *p);
int port_line(port *p);
void port_put(port *p, const char *text);
void port_adopt(port *p, plug *g);
void port_consume(char *text);
char *port_label(port *p);
char *port_describe(void);
int port_context(void *context);
int port_pairs(port *p, const char **names);
void port_name(port *p, const char *name);
void port_append(port *p, const char *text);
plug *port_spare(const port *p);
plug *port_fit(port *p);
port *port_mirror(void);
void port_unmirror(port *p);
int port_echo(port *p, const char *text);
int port_unmirror_text(port *p, const char *text);
void port_show(port *p, char *text);
const char *port_version(void);
void plug_hold(plug *g);
int port_extend(int *count, int **items);
int port_eject(port *p);
int port_names_get(char **names);
void port_names_free(char *names);
typedef struct { char *bytes; } parcel;
void parcel_init(parcel *box);
void parcel_end(parcel *box);
void parcel_destroy(parcel *box);
int port_receive(port *p, parcel *box);
void port_lend(port *p, parcel *box);
plug *port_next(port *p, parcel *cursor);
void parcel_twin(parcel *from, parcel *to);
void parcel_spoil(parcel *box, const char *text);
int parcel_peek(parcel *box, const char *text);
int port_header(const char *data, size_t size);
typedef struct tally tally;
tally *tally_new(const char *text);
void tally_finish(tally *t, char *out);
int port_dump(unsigned char **bytes);
int parcel_first(const parcel *box);
int port_between(const char *from, const char *to);
int port_swallow(port *p, parcel *box);
int port_load(FILE *file);
void plug_init(plug *g, int count);
void port_split(const char *text, const char *words[4]);
void port_permute(unsigned char *data, size_t size, const int *order);
int plug_open(int mode, plug **opened);
int port_plug_pins(port *p, plug *g);
void port_borrow(port *p, const plug *g);
void port_grow(port *p, const char *text);
int port_cell(port *p, int cell);
void port_insert(port *p, int where, plug *g);
int port_title(const char *text, size_t size);
int port_tag(const unsigned char *tag, int length);
typedef struct twig twig;
twig *twig_new(void);
twig *twig_sprout(twig *t);
twig *twig_view(twig *of);
void twig_free(twig *t);
int twig_graft(twig *stock, twig *scion);
int twig_splice(twig *guide, twig *stock, twig *scion);
plug *twig_compare(twig *a, twig *b);
void twig_prune(twig *t, plug *g);
int twig_weigh(twig *t);
int sheet_skip(int lines);
typedef struct { int turn; } sheet_style;
int sheet_turn(const sheet_style *style);
int sheet_blank(const short *pixels);
twig *twig_coded(const char *code);
int twig_resume(twig *t);
int twig_mark(twig *t, const char *text, size_t size);
int twig_quote(twig *t, const char *text, size_t size);
typedef struct shelf shelf;
typedef enum { SHELF_TITLE, SHELF_MARK } shelf_key;
shelf *shelf_new(void);
void shelf_free(shelf *s);
int shelf_close(shelf *s);
int shelf_pour(shelf *s, const unsigned char *data, size_t size);
void shelf_link(shelf *s, shelf_key key, shelf_key target);
int shelf_title(shelf *s);
void shelf_stack(shelf *s);
int shelf_commit(shelf *s, int length);
void shelf_take(shelf *s, int length);
int shelf_top(shelf *s);
/* The last byte must not be a backslash, or it might crash. */
int port_warned(const unsigned char *data, size_t size);
__attribute__((deprecated)) int port_old(const unsigned char *data, size_t size);

/* Each has a bug. */
int port_parse(const unsigned char *data, size_t size);
int port_checked(port *p, unsigned index);
int port_before(const char *text);
void port_trim(port *p);
int port_first(port *p);
int port_guess(const unsigned char *data, size_t size, void *extra);
void port_lose(void);
int port_tint(const port *p, const char *text);
int sheet_print(int dither);
int shelf_mark(shelf *s);
int shelf_skim(shelf *s, int length);
void shelf_clear(shelf *s);
int sheet_reduce(const char *text, const short *weights);
int sheet_weigh(const int rows[1][2]);
int sheet_option(const char *name, const char *key);
int sheet_separate(const unsigned char *data, size_t size, int inks);
plug *plug_none(void);
int plug_spare(plug *g);
plug *plug_or_none(void);
void port_forget(void *block);
int port_event(void *context, const char *name);
/* Tables must have been loaded in order to use PORT_FAST. */
int port_scan(const unsigned char *data, size_t size, int flags);
/* Tables must have been loaded in order to use PORT_FAST. */
int port_scan_fast(const unsigned char *data, size_t size, int flags);

typedef struct { int at; char text[12]; } slip;
void slip_init(slip *s);
void slip_skip(slip *s, int count);
int slip_find(slip *s, const char *key);

typedef struct { const char *name; int (*start)(int); int (*stop)(int); } addon;
int addon_register(const addon *a);

#endif
