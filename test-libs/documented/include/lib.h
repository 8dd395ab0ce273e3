#ifndef PEN_H
#define PEN_H

#include <stddef.h>

#if defined __GNUC__ && !defined __clang__
#define PEN_ACCESS(...) __attribute__((access(__VA_ARGS__)))
#define PEN_MALLOC(release) __attribute__((malloc, malloc(release, 1)))
#else
#define PEN_ACCESS(...)
#define PEN_MALLOC(release)
#endif

typedef struct pen pen;

pen *pen_new(void);
/* Frees the pen. */
void pen_free(pen *p);

/**
 * Picks a colour.
 * @param ink Between 0 and 5.
 */
void pen_dip(pen *p, int ink);
void pen_dip_again(pen *p, int which);
/* x is 0 to 5. Any other value is ignored. */
void pen_try(pen *p, int x);
/* Typically x is 1 to 3. */
void pen_tilt(pen *p, int x);
/* key must be at least 16 bytes. */
int pen_unlock(pen *p, const unsigned char *key);
/* text must remain valid until the pen is freed. */
void pen_engrave(pen *p, const char *text);
/* other must not be NULL. */
int pen_matches(pen *p, const pen *other);
int pen_differs(pen *p, const pen *other) __attribute__((nonnull(2)));
/* The caller must free the result with pen_drop. */
char *pen_describe(pen *p);
void pen_drop(char *text);
PEN_MALLOC(pen_drop) char *pen_serial(pen *p);
int pen_trace(pen *p, int a, int b, short *c) PEN_ACCESS(write_only, 4, 2);
void pen_resize(pen *p, int width);
pen *pen_with_rate(int x);
void pen_press(pen *p, int x);

typedef struct nib nib;

/* See nib_free(). */
nib *nib_new(void);
void nib_unref(nib *n);
void nib_free(nib *n);

#endif
