#include "lib.h"

#include <stdlib.h>
#include <string.h>

struct book {
    int id;
    book *next;
};

struct shelf {
    int id;
    book *books;
    jmp_buf *on_error;
};

static int made;

static void print_bytes(const unsigned char *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        printf("%02x", data[i]);
    putchar('\n');
}

shelf *shelf_new(jmp_buf *on_error, unsigned flags) {
    shelf *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->id = ++made;
    s->on_error = on_error;
    printf("shelf_new %d %d %d\n", !!(flags & SHELF_SORTED), !!(flags & SHELF_LOCKED), !!(flags & SHELF_HIGH));
    return s;
}

book *book_new(const char *title, cover kind) {
    printf("book_new %d ", kind);
    print_bytes((const unsigned char *)title, strlen(title));
    book *b = title[0] & 1 ? NULL : calloc(1, sizeof *b);
    if (b) b->id = ++made;
    return b;
}

void book_free(book *b) {
    printf("book_free %d\n", b->id);
    free(b);
}

void shelf_put(shelf *s, book *b) {
    printf("shelf_put %d %d\n", s->id, b->id);
    b->next = s->books;
    s->books = b;
}

book *shelf_top(shelf *s) {
    printf("shelf_top %d\n", s->id);
    return s->books;
}

void book_rate(book *b, int stars, double score) {
    printf("book_rate %d %d %a\n", b->id, stars, score == score ? score : 0);
}

void book_measure(book *b, const measure *m) {
    printf("book_measure %d %d %d %a\n", b->id, m->width, m->depth, m->weight == m->weight ? m->weight : 0);
}

int shelf_label(shelf *s, const unsigned char *data, size_t size) {
    printf("shelf_label %d ", s->id);
    print_bytes(data, size);
    if (size == 3) return -1;
    return 0;
}

int shelf_scan(shelf *s, page_reader reader, void *user) {
    unsigned char page[16];
    size_t size = reader(user, page, sizeof page);
    printf("shelf_scan %d ", s->id);
    print_bytes(page, size);
    return 0;
}

int shelf_load(shelf *s, FILE *stream) {
    unsigned char page[16];
    size_t size = fread(page, 1, sizeof page, stream);
    printf("shelf_load %d ", s->id);
    print_bytes(page, size);
    return 0;
}

int shelf_list(const shelf *s, char *out, size_t capacity) {
    printf("shelf_list %d %zu\n", s->id, capacity);
    return snprintf(out, capacity, "shelf %d", s->id);
}

void shelf_check(shelf *s, unsigned char code) {
    printf("shelf_check %d %d\n", s->id, code);
    if (code & 1) longjmp(*s->on_error, 1);
}

void shelf_free(shelf *s) {
    printf("shelf_free %d\n", s->id);
    while (s->books) {
        book *b = s->books;
        s->books = b->next;
        free(b);
    }
    free(s);
}
