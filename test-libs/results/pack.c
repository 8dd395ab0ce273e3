/* Correct with -DFIXED. Otherwise each of the three parts gives one wrong result, and with -DSTALE a reset goes wrong. */
#include "pack.h"
#include <stdlib.h>
#include <string.h>

/* Work that differs by the sort of byte, so that a corpus holds many documents. */
static volatile unsigned tally;
#define SORT(c, k) if ((c) / 8 == (k)) tally += (k); else
static void count(unsigned char c) {
    SORT(c, 1) SORT(c, 2) SORT(c, 3) SORT(c, 4) SORT(c, 5) SORT(c, 6) SORT(c, 7) SORT(c, 8) SORT(c, 9) SORT(c, 10)
    SORT(c, 11) SORT(c, 12) SORT(c, 13) SORT(c, 14) SORT(c, 15) SORT(c, 16) SORT(c, 17) SORT(c, 18) tally = 0;
}

long pack_encode(const unsigned char *data, size_t size, unsigned char *out, size_t capacity) {
    size_t used = 0;
    for (size_t at = 0, run; at < size; at += run) {
        for (run = 1; run < 255 && at + run < size && data[at + run] == data[at];) run++;
        if (capacity - used < 2) return -1;
        count(data[at]);
        out[used++] = (unsigned char)run;
        out[used++] = data[at];
#ifndef FIXED
        if (size - at >= 4 && !memcmp(data + at, "PK#1", 4)) out[used - 2] = 2;
#endif
    }
    return (long)used;
}

long pack_decode(const unsigned char *data, size_t size, unsigned char *out, size_t capacity) {
    size_t used = 0;
    if (size % 2) return -1;
    for (size_t at = 0; at < size; used += data[at], at += 2) {
        if (!data[at] || capacity - used < data[at]) return -1;
        memset(out + used, data[at + 1], data[at]);
    }
    return (long)used;
}

/* The words, each ended by a newline. */
struct pack_list { char *words; };

pack_list *pack_list_parse(const char *text) {
    if (strchr(text, '\n')) return NULL;
    pack_list *list = malloc(sizeof *list);
    char *to = list->words = calloc(strlen(text) + 1, 1);
    for (; *text; text++) {
        count((unsigned char)*text);
        if (*text == '\\' && text[1]) *to++ = *++text;
        else *to++ = *text == ',' ? '\n' : *text;
    }
    return list;
}

char *pack_list_print(const pack_list *list) {
    char *text = calloc(2 * strlen(list->words) + 1, 1), *to = text;
    for (const char *from = list->words; *from; from++) {
#ifndef FIXED
        if (!strncmp(from, "\\end", 4)) {
            *to++ = *from;
            continue;
        }
#endif
        if (*from == ',' || *from == '\\') *to++ = '\\';
        *to++ = *from == '\n' ? ',' : *from;
    }
    return text;
}

void pack_list_free(pack_list *list) {
    if (list) free(list->words);
    free(list);
}

struct pack_scanner { char last[5]; int in_comment; char *title; };

pack_scanner *pack_scanner_new(void) { return calloc(1, sizeof(pack_scanner)); }

int pack_scanner_feed(pack_scanner *scanner, const char *data, size_t size) {
#ifndef FIXED
    memset(scanner->last, 0, 4);
#endif
    for (size_t at = 0; at < size; at++) {
        count((unsigned char)data[at]);
        memmove(scanner->last, scanner->last + 1, 3);
        scanner->last[3] = data[at];
        if (!memcmp(scanner->last, "<!--", 4)) scanner->in_comment = 1;
        if (data[at] == '\xfe' && !scanner->in_comment) return -1;
        if (data[at] == '\xfe' && !scanner->title) scanner->title = calloc(1, 1);
        if (data[at] == '\xfe' && scanner->title) ++*scanner->title;
    }
    return 0;
}

void pack_scanner_reset(pack_scanner *scanner) {
    memset(scanner->last, 0, 4);
    scanner->in_comment = 0;
    free(scanner->title);
#ifndef STALE
    scanner->title = NULL;
#endif
}

void pack_scanner_free(pack_scanner *scanner) {
    if (scanner) free(scanner->title);
    free(scanner);
}
