/* A library that prints every call that it gets, so that two callers can be compared. */
#ifndef WITNESS_H
#define WITNESS_H

#include <setjmp.h>
#include <stddef.h>
#include <stdio.h>

typedef struct shelf shelf;
typedef struct book book;

typedef enum { COVER_SOFT = 3, COVER_HARD = 7, COVER_NONE = -2 } cover;

#define SHELF_SORTED 0x01
#define SHELF_LOCKED 0x04
#define SHELF_HIGH 0x40

typedef struct {
    int width;
    unsigned depth : 3;
    double weight;
} measure;

typedef size_t (*page_reader)(void *user, unsigned char *page, size_t size);

/* Errors jump to on_error. flags is any of the SHELF_ bits. */
shelf *shelf_new(jmp_buf *on_error, unsigned flags);
/* Returns NULL for a title that starts with an odd byte. */
book *book_new(const char *title, cover kind);
void book_free(book *b);
/* The shelf owns the book from then on. */
void shelf_put(shelf *s, book *b);
/* The newest book, still owned by the shelf, or NULL. */
book *shelf_top(shelf *s);
void book_rate(book *b, int stars, double score);
void book_measure(book *b, const measure *m);
/* Returns -1 on failure. */
int shelf_label(shelf *s, const unsigned char *data, size_t size);
int shelf_scan(shelf *s, page_reader reader, void *user);
int shelf_load(shelf *s, FILE *stream);
int shelf_list(const shelf *s, char *out, size_t capacity);
/* Jumps for an odd code. */
void shelf_check(shelf *s, unsigned char code);
void shelf_free(shelf *s);

#endif
