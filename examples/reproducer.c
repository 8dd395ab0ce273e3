/*
 * heap-buffer-overflow in emit_xml (lib.c:46).
 *
 * Build the library with -fsanitize=address too, and then:
 *   clang -g -fsanitize=address -I HEADERS reproducer.c LIBRARY.a && ./a.out
 */
#include <lib.h>

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { void *data; size_t size; uint32_t key; } fw_bytes;

static inline fw_bytes fw_view(const void *data, size_t size) {
    fw_bytes view = {(void *)data, size, 0};
    return view;
}

static struct { size_t count; struct { void (*undo)(void *); void *item; } list[4096]; } fw_deferred;

/* Has fw_end() call undo(item). */
static inline void *fw_defer(void (*undo)(void *), void *item) {
    if (!item || fw_deferred.count == 4096) abort();
    fw_deferred.list[fw_deferred.count].undo = undo;
    return fw_deferred.list[fw_deferred.count++].item = item;
}

static inline void fw_end(void) {
    while (fw_deferred.count) {
        size_t i = --fw_deferred.count;
        if (fw_deferred.list[i].undo) fw_deferred.list[i].undo(fw_deferred.list[i].item);
        fw_deferred.list[i].item = NULL;
    }
}

/* A heap block of exactly `size` bytes that starts with `content`, and is zero after it. */
static inline fw_bytes fw_padded(fw_bytes content, size_t size) {
    size_t used = content.size < size ? content.size : size;
    char *block = (char *)fw_defer(free, malloc(size));
    if (used) memcpy(block, content.data, used);
    if (size > used) memset(block + used, 0, size - used);
    return fw_view(block, size);
}

/* An exact copy, with no terminator. */
static inline fw_bytes fw_buffer(fw_bytes content) {
    return fw_padded(content, content.size);
}

int main(void) {
    quoter *q = NULL;

    {
        quoter *result = quoter_new();
        if (!result) goto done;
        q = result;
    }

    {
        quote_style style = QUOTE_XML;
        int result = quoter_set_style(q, style);
        if (result != 0) goto done;
    }

    {
        fw_bytes text = fw_buffer(fw_view("\"", 1));
        const char *result = quoter_escape(q, text.data, text.size);
        if (!result) goto done;
    }

done:
    if (q) quoter_free(q);
    fw_end();
    return 0;
}
