/* Needs <stdio.h> and <stdint.h> first, and has no extern "C". */
#ifndef PKG_CORE_H
#define PKG_CORE_H

#define PKG_JOIN2(a, b) a##b
#define PKG_JOIN(a, b) PKG_JOIN2(a, b)
#define pkg_open PKG_JOIN(pkg_open_, PKG_WIDTH)
#define pkg_reader PKG_JOIN(pkg_reader_, PKG_WIDTH)
#define pkg_old_close pkg_close
#define PKG_BEGIN {
#define PKG_ALSO_BEGIN PKG_BEGIN

/* How to read. */
#define PKG_MODE_TEXT (1u << 0)
#define PKG_MODE_RAW ((uint8_t)0x102)
#define PKG_MODE_BOTH (PKG_MODE_TEXT | PKG_MODE_RAW)
#define PKG_LEVEL_LOW (-1)
#define PKG_LEVEL_HIGH 'z'

#define PKG_OK 0
#define PKG_FAILED 1
/* Results. */

#define PKG_RATIO 1.5
#define PKG_PAIR 1, 2
#define PKG_VERSION "1.2"
#define PKG_TEMPORARY 7
#undef PKG_TEMPORARY
#define pkg_close_all(reader, count) pkg_close((reader), count)

enum { PKG_SIDE_LEFT = 3, PKG_SIDE_RIGHT };

typedef struct pkg_state pkg_reader;
typedef int (*pkg_read_fn)(void *user, uint8_t buffer[16]);

typedef struct {
    const char *name; /* May be NULL. */
    unsigned level : 3;
    union {
        int whole;
        float part;
    };
    struct {
        short x, y;
    } origin;
} pkg_options;

#define PKG_DECLARE pkg_reader *pkg_open(FILE *, const pkg_options *, pkg_read_fn);
/* Describes no function in particular. */
PKG_DECLARE

void pkg_close(pkg_reader *this, int new) __attribute__((nonnull(1)));
/*
  Frees the reader.
*/

/* Writes a message. */
__attribute__((deprecated, format(printf, 2, 3))) int pkg_log(pkg_reader *reader, const char *format, ...);
int pkg_never_defined(void);
int pkg_old_style();
static inline int pkg_twice(int x) { return 2 * x; }
static inline int pkg_unlinkable(void) { return pkg_never_defined(); }
extern const int pkg_table[4];

#endif
