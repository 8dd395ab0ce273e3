/* Input decoding and object pools for the harnesses that fuzzwright writes. C99 or C++11, with POSIX.
 *
 *   sequence input = call*
 *   entry input    = document [ call* length:u32 "FWT1" ]
 *   call           = key:u32 length:varint argument*
 *   argument       = key:u16 length:varint byte*
 *
 * A key is a hash of a name. Unknown keys are skipped and a missing argument takes its default, so any bytes are a
 * legal input, and any sample file is a seed for an entry harness.
 *
 * You may use and change this file, and the harnesses beside it, under any terms.
 */
#ifndef FUZZWRIGHT_H
#define FUZZWRIGHT_H

#include <fcntl.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef FUZZWRIGHT_RUNTIME
#ifdef __cplusplus
extern "C"
#endif
void fuzzwright_note(uint32_t tag, uint32_t key, uint64_t value, const void *address, size_t size);
#define FW_NOTE(tag, key, value, address, size) fuzzwright_note(tag, key, (uint64_t)(value), address, size)
#else
#define FW_NOTE(tag, key, value, address, size) ((void)(key), (void)(value), (void)(address), (void)(size))
#endif
enum {
    FW_NOTE_CALL = 1, FW_NOTE_RETURN, FW_NOTE_OUTPUT, FW_NOTE_NUMBER, FW_NOTE_BLOCK, FW_NOTE_PICK, FW_NOTE_MADE,
    FW_NOTE_CLEANUP, FW_NOTE_RELEASE, FW_NOTE_BYTES = 0x10a, FW_NOTE_LEFT = 11
};

/* ---- Memory and files. All of them last until fw_end(), since a library may keep what it is given. ---- */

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

/* The library has taken over this item. */
static inline void fw_disown(const void *item) {
    for (size_t i = fw_deferred.count; i--;) {
        if (fw_deferred.list[i].item != item) continue;
        fw_deferred.list[i].undo = NULL;
        return;
    }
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
    FW_NOTE(FW_NOTE_BLOCK, content.key, 0, block, size);
    return fw_view(block, size);
}

/* An exact copy, with no terminator. */
static inline fw_bytes fw_buffer(fw_bytes content) {
    return fw_padded(content, content.size);
}

/* An exact copy of as many whole elements as there are, up to `most`. */
static inline fw_bytes fw_array(fw_bytes content, size_t element, size_t most) {
    size_t count = content.size / element;
    return fw_padded(content, (count < most ? count : most) * element);
}

/* A terminated copy of the characters before the first zero. Its size leaves out the terminator. */
static inline fw_bytes fw_string(fw_bytes content, size_t width) {
    const char *text = (const char *)content.data;
    const char *end = width == 1 && content.size ? (const char *)memchr(text, 0, content.size) : NULL;
    size_t size = end ? (size_t)(end - text) : width == 1 ? content.size : 0;
    while (width > 1 && size + width <= content.size && memcmp(text + size, "\0\0\0", width) != 0) size += width;
    content.size = size;
    return fw_view(fw_padded(content, size + width).data, size);
}

/* One string for each line, in an array that ends with NULL. Its size is their number. */
static inline fw_bytes fw_strings(fw_bytes content) {
    char *lines[9] = {NULL};
    size_t count = 0;
    for (; content.size && count < 8; count++) {
        char *start = (char *)content.data, *end = (char *)memchr(start, '\n', content.size);
        fw_bytes line = content;
        if (end) line.size = (size_t)(end++ - start);
        lines[count] = (char *)fw_string(line, 1).data;
        content.size -= line.size + (end != NULL);
        content.data = end;
    }
    content.data = lines;
    content.size = (count + 1) * sizeof *lines;
    return fw_view(fw_buffer(content).data, count);
}

/* Copies into an array inside a struct. */
static inline void fw_fill(void *array, size_t size, fw_bytes content) {
    if (content.size) memcpy(array, content.data, content.size < size ? content.size : size);
}

/* Whether a struct still holds nothing but zeros. */
static inline int fw_is_blank(const void *data, size_t size) {
    while (size && !((const char *)data)[size - 1]) size--;
    return !size;
}

#define FW_AMPLE ((size_t)1 << 20)

static struct { unsigned next; char *blocks[8]; } fw_spares;

/* For a pointer whose size the library does not state: far more room than it should need. */
static inline fw_bytes fw_ample(fw_bytes content) {
    char **block = &fw_spares.blocks[fw_spares.next++ % 8];
    size_t used = content.size < FW_AMPLE / 2 ? content.size : FW_AMPLE / 2;
    if (!*block && !(*block = (char *)calloc(1, FW_AMPLE))) abort();
    if (used) memcpy(*block, content.data, used);
    memset(*block + used, 0, 4096);
    FW_NOTE(FW_NOTE_BLOCK, content.key, 1, *block, FW_AMPLE);
    return fw_view(*block, used);
}

/* Pointers to rows of unknown width. They share one block. */
static inline fw_bytes fw_rows(fw_bytes content) {
    void *row = fw_ample(content).data, *rows[1024];
    for (size_t i = 0; i < 1024; i++) rows[i] = row;
    content.data = rows;
    content.size = sizeof rows;
    return fw_buffer(content);
}

/* What callbacks get as their user data. They do not use it. */
static inline void *fw_user_data(void) {
    static uint64_t unused[64];
    return unused;
}

/* Room for a result that nobody reads. */
static inline void *fw_discarded(void) {
    static uint64_t room[512];
    return room;
}

/* The product of two sizes, or SIZE_MAX if it overflows. */
static inline size_t fw_times(size_t a, size_t b) {
    return b && a > SIZE_MAX / b ? SIZE_MAX : a * b;
}

static inline size_t fw_plus(size_t a, size_t b) {
    return a > SIZE_MAX - b ? SIZE_MAX : a + b;
}

/* A negative size is too large as well. */
static inline size_t fw_minus(size_t a, size_t b) {
    return a < b || a > SIZE_MAX / 2 ? SIZE_MAX : a - b;
}

static inline size_t fw_over(size_t a, size_t b) {
    return a > SIZE_MAX / 2 ? SIZE_MAX : a / b;
}

static inline void fw_remove(void *path) {
    unlink((char *)path);
    free(path);
}

/* The path of a new temporary file with this content. */
static inline char *fw_path(fw_bytes content) {
#if defined __STRICT_ANSI__ && !defined __cplusplus
    int mkstemp(char *); /* <stdlib.h> hides it under -std=c99 */
#endif
    const char *folder = getenv("TMPDIR");
    char *path = (char *)fw_defer(fw_remove, malloc(4096));
    snprintf(path, 4096, "%s/fuzz-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkstemp(path);
    if (fd < 0 || (content.size && write(fd, content.data, content.size) < 0)) abort();
    close(fd);
    return path;
}

/* What the library wrote to a file may be a good input for another harness. */
static inline void fw_share_file(void *path) {
    static char content[1 << 16];
    int fd = open((char *)path, O_RDONLY);
    ssize_t size = fd < 0 ? 0 : read(fd, content, sizeof content);
    FW_NOTE(FW_NOTE_OUTPUT, 0, 0, content, size > 0 ? (size_t)size : 0);
    if (fd >= 0) close(fd);
}

static inline char *fw_output_path(void) {
    char *path = fw_path(fw_view(NULL, 0));
#ifdef FUZZWRIGHT_RUNTIME
    fw_defer(fw_share_file, path);
#endif
    return path;
}

static inline void fw_close_stream(void *stream) {
    fclose((FILE *)stream);
}

static inline FILE *fw_stream(const char *path) {
    return (FILE *)fw_defer(fw_close_stream, fopen(path, "r+b"));
}

/* A descriptor as an item for fw_defer() and fw_disown(). */
static inline void *fw_descriptor_item(int fd) {
    return (void *)(intptr_t)(fd + 1);
}

static inline void fw_close_descriptor(void *item) {
    close((int)(intptr_t)item - 1);
}

static inline int fw_descriptor(const char *path) {
    int fd = open(path, O_RDWR);
    fw_defer(fw_close_descriptor, fw_descriptor_item(fd));
    return fd;
}

#ifdef __cplusplus
template <typename T> static inline T *fw_own(T *object) {
    fw_defer([](void *item) { delete static_cast<T *>(item); }, object);
    return object;
}
#endif

/* ---- Callbacks ---- */

/* Where the library's errors jump to. It is set before every call. */
static inline jmp_buf *fw_on_error(void) {
    static jmp_buf target;
    return &target;
}

/* The one file that callbacks read, write and seek in. */
static struct { fw_bytes content; size_t position; } fw_file;

static inline void fw_open_file(fw_bytes content) {
    fw_file.content = content;
    fw_file.position = 0;
}

static inline size_t fw_unread(void) {
    return fw_file.position < fw_file.content.size ? fw_file.content.size - fw_file.position : 0;
}

static inline size_t fw_read(void *buffer, size_t size) {
    if (size > fw_unread()) size = fw_unread();
    if (size) memcpy(buffer, (char *)fw_file.content.data + fw_file.position, size);
    fw_file.position += size;
    return size;
}

/* The rest of the file, in a block of its own. At the end, its data is NULL. */
static inline fw_bytes fw_chunk(void) {
    fw_bytes rest = fw_file.content;
    if (!(rest.size = fw_unread())) return fw_view(NULL, 0);
    rest.data = (char *)rest.data + fw_file.position;
    fw_file.position += rest.size;
    return fw_buffer(rest);
}

/* What the library wrote may be a good input for another harness. */
static inline void fw_share_written(void *room) {
    (void)room;
    FW_NOTE(FW_NOTE_OUTPUT, 0, 0, room, room == fw_file.content.data ? fw_file.content.size : 0);
}

/* The disk is full at FW_AMPLE bytes. */
static inline size_t fw_write(const void *buffer, size_t size) {
    static char room[FW_AMPLE];
    size_t end = fw_file.content.size, at = fw_file.position;
    if (!size || end > FW_AMPLE || at > FW_AMPLE || size > FW_AMPLE - at) return 0;
    if (fw_file.content.data != room) {
        if (end) memcpy(room, fw_file.content.data, end);
        fw_file.content.data = room;
#ifdef FUZZWRIGHT_RUNTIME
        fw_defer(fw_share_written, room);
#endif
    }
    if (at > end) memset(room + end, 0, at - end);
    memcpy(room + at, buffer, size);
    fw_file.position = at + size;
    if (at + size > end) fw_file.content.size = at + size;
    return size;
}

/* The new position, which may lie past the end, or -1. */
static inline int64_t fw_seek(int64_t offset, int whence) {
    int64_t from = (int64_t)(whence == SEEK_CUR ? fw_file.position : whence == SEEK_END ? fw_file.content.size : 0);
    if (whence < SEEK_SET || whence > SEEK_END || offset < -from || offset > INT64_MAX - from) return -1;
    fw_file.position = (size_t)(from + offset);
    return from + offset;
}

/* How far it moved. */
static inline int64_t fw_skip(int64_t count) {
    if (count > (int64_t)fw_unread()) count = (int64_t)fw_unread();
    return fw_seek(count, SEEK_CUR) < 0 ? -1 : count;
}

/* Fills the room that the library has lent, if it has. */
static inline int fw_commit(void *room, fw_bytes content) {
    if (room && content.size) memcpy(room, content.data, content.size);
    return room != NULL;
}

/* ---- Decoding ---- */

static struct {
    fw_bytes whole, document, unsplit, calls, args;
    uint32_t call;
    unsigned count;
    int outcome; /* of an entry harness's latest call: 1 for success, -1 for failure, 0 if it was skipped */
    int fallible; /* in a harness that injects failures, whether a call is under way */
} fw_input;

static inline uint32_t fw_key(const char *name) {
    uint32_t hash = 0x811c9dc5u;
    while (*name) hash = (hash ^ (uint8_t)*name++) * 0x01000193u;
    return (hash ^ hash >> 16) & 0xffff;
}

static inline uint64_t fw_little_endian(const void *data, size_t size) {
    uint64_t value = 0;
    for (size_t i = size < 8 ? size : 8; i--;) value = value << 8 | ((const uint8_t *)data)[i];
    return value;
}

/* Takes the next call or argument from the front of `rest`. */
static inline int fw_take(fw_bytes *rest, size_t key_size, fw_bytes *record) {
    if (rest->size < key_size) return 0;
    const uint8_t *at = (const uint8_t *)rest->data + key_size, *end = (const uint8_t *)rest->data + rest->size;
    size_t size = 0;
    for (unsigned shift = 0; shift < 28 && at < end; shift += 7) {
        size |= (size_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) break;
    }
    if (size > (size_t)(end - at)) size = (size_t)(end - at);
    record->key = (uint32_t)fw_little_endian(rest->data, key_size);
    record->data = (void *)at;
    record->size = size;
    rest->data = (void *)(at + size);
    rest->size = (size_t)(end - at) - size;
    return 1;
}

/* The first record with this key. Its data is NULL if there is none. */
static inline fw_bytes fw_find(fw_bytes rest, size_t key_size, uint32_t key) {
    fw_bytes record, none = {NULL, 0, key};
    while (fw_take(&rest, key_size, &record)) {
        if (record.key == key) return record;
    }
    return none;
}

static inline void fw_begin(fw_bytes document, fw_bytes calls) {
    fw_input.document = fw_input.unsplit = document;
    fw_input.calls = calls;
    fw_input.count = fw_spares.next = 0;
    fw_deferred.count = fw_input.fallible = 0;
    fw_open_file(fw_view(NULL, 0));
}

static inline void fw_begin_entry(const uint8_t *data, size_t size) {
    size_t trailer = 0;
    fw_input.whole = fw_view(data, size);
    if (size >= 8 && fw_little_endian(data + size - 4, 4) == 0x31545746 /* "FWT1" */) {
        size -= 8;
        trailer = (size_t)fw_little_endian(data + size, 4);
        if (trailer > size) trailer = size;
    }
    fw_begin(fw_view(data, size - trailer), fw_view(trailer ? data + size - trailer : NULL, trailer));
}

/* Whether the trailer asks for an optional call. */
static inline int fw_asked(uint32_t call) {
    return fw_find(fw_input.calls, 4, call).data != NULL;
}

/* Makes the trailer's arguments for this call the current ones. */
static inline void fw_begin_call(uint32_t call) {
    fw_input.args = fw_find(fw_input.calls, 4, fw_input.call = call);
    fw_input.outcome = 0;
    FW_NOTE(FW_NOTE_CALL, call, 0, NULL, 0);
}

/* Cuts the next chunk off the document, as long as the call's arguments ask for one and there is more to follow. */
static inline int fw_next_chunk(uint32_t call) {
    fw_bytes args = fw_find(fw_input.calls, 4, call), rest = fw_input.document = fw_input.unsplit;
    if (!args.data) return 0;
    fw_bytes wanted = fw_find(args, 2, fw_key("chunk size"));
    size_t size = 1 + (size_t)(fw_little_endian(wanted.data, wanted.size) % 4096);
    if (size >= rest.size || fw_input.count++ >= 64) return 0;
    fw_input.document.size = size;
    fw_input.unsplit = fw_view((char *)rest.data + size, rest.size - size);
    return 1;
}

/* How a call went. After FW_FATAL, its objects may only be released. */
typedef enum { FW_OK, FW_FAILED, FW_FATAL } fw_status;

/* Records that the call is over, and whether it failed. */
static inline int fw_failed(int failed) {
    FW_NOTE(FW_NOTE_RETURN, fw_input.call, !failed, NULL, 0);
    fw_input.outcome = failed ? -1 : 1;
    fw_input.fallible = 0;
    return failed;
}

static inline void fw_returned(void) {
    fw_failed(0);
}

/* Records an object that the call made. */
static inline void fw_made(const char *name, const void *object) {
    FW_NOTE(FW_NOTE_MADE, fw_key(name), 0, object, 0);
}

/* Records what a failed call left in an out-parameter. */
static inline void fw_left(const char *name, const void *pointer) {
    FW_NOTE(FW_NOTE_LEFT, fw_key(name), 0, pointer, 0);
}

/* Records bytes that the library wrote, which may be a good input for another harness. */
static inline void fw_wrote(const void *data, size_t size) {
    if (data && size <= FW_AMPLE) FW_NOTE(FW_NOTE_OUTPUT, fw_input.call, 0, data, size);
}

static inline void fw_cleanup(void) {
    FW_NOTE(FW_NOTE_CLEANUP, 0, 0, NULL, 0);
}

/* No content, for memory that the library only writes. */
static inline fw_bytes fw_blank(const char *name) {
    fw_bytes none = {NULL, 0, fw_key(name)};
    return none;
}

static inline fw_bytes fw_argument(const char *name) {
    fw_bytes content = fw_find(fw_input.args, 2, fw_key(name));
    FW_NOTE(FW_NOTE_BYTES, content.key, 0, content.data, content.size);
    return content;
}

/* The argument if it starts as one of the modes does, else one of those. They are parted by spaces. */
static inline fw_bytes fw_mode(const char *name, const char *modes) {
    fw_bytes content = fw_find(fw_input.args, 2, fw_key(name));
    const char *starts[16];
    size_t count = 0, first = content.size ? *(const uint8_t *)content.data : 0;
    int legal = 0;
    for (; *modes && count < 16; modes += *modes == ' ') {
        legal |= (uint8_t)*modes == first;
        starts[count++] = modes;
        while (*modes && *modes != ' ') modes++;
    }
    if (!legal && count) {
        content.data = (void *)(modes = starts[first % count]);
        for (content.size = 0; *modes && *modes != ' '; modes++) content.size++;
    }
    FW_NOTE(FW_NOTE_BYTES, content.key, 0, content.data, content.size);
    return content;
}

/* The argument if it is there, else the input's document. */
static inline fw_bytes fw_document(const char *name) {
    fw_bytes content = fw_find(fw_input.args, 2, fw_key(name));
    if (!content.data) {
        content.data = fw_input.document.data;
        content.size = fw_input.document.size;
    }
    FW_NOTE(FW_NOTE_BYTES, content.key, 0, content.data, content.size);
    return content;
}

/* As fw_buffer(), for bytes that are only read. The engine's whole input is an exact block already. */
static inline fw_bytes fw_constant(fw_bytes content) {
    int whole = content.size && content.data == fw_input.whole.data && content.size == fw_input.whole.size;
    if (!whole) return fw_buffer(content);
    FW_NOTE(FW_NOTE_BLOCK, content.key, 0, content.data, content.size);
    return content;
}

static inline int64_t fw_raw(uint32_t key, int64_t fallback) {
    fw_bytes content = fw_find(fw_input.args, 2, key);
    return content.data ? (int64_t)fw_little_endian(content.data, content.size) : fallback;
}

static inline int64_t fw_noted(uint32_t key, int64_t value) {
    (void)key;
    FW_NOTE(FW_NOTE_NUMBER, key, value, NULL, 0);
    return value;
}

static inline int64_t fw_number(const char *name, int64_t fallback) {
    uint32_t key = fw_key(name);
    return fw_noted(key, fw_raw(key, fallback));
}

static inline int64_t fw_range(const char *name, int64_t fallback, int64_t min, int64_t max) {
    uint32_t key = fw_key(name);
    int64_t value = fw_raw(key, fallback);
    if (value >= min && value <= max) return fw_noted(key, value);
    return fw_noted(key, (int64_t)((uint64_t)min + (uint64_t)value % ((uint64_t)max - (uint64_t)min + 1)));
}

static inline int64_t fw_flags(const char *name, int64_t fallback, int64_t mask) {
    uint32_t key = fw_key(name);
    return fw_noted(key, fw_raw(key, fallback) & mask);
}

/* One of the choices. The first is the default. */
static inline int64_t fw_choice(const char *name, const int64_t *choices, size_t count) {
    uint32_t key = fw_key(name);
    int64_t value = fw_raw(key, choices[0]);
    for (size_t i = 0; i < count; i++) {
        if (choices[i] == value) return fw_noted(key, value);
    }
    return fw_noted(key, choices[(uint64_t)value % count]);
}

/* Any double if min > max. */
static inline double fw_real(const char *name, double fallback, double min, double max) {
    uint32_t key = fw_key(name);
    int64_t bits;
    double value;
    memcpy(&bits, &fallback, 8);
    bits = fw_raw(key, bits);
    memcpy(&value, &bits, 8);
    if (min <= max && !(value >= min && value <= max)) value = min + (max - min) * (double)((uint64_t)bits % 257) / 256;
    memcpy(&bits, &value, 8);
    fw_noted(key, bits);
    return value;
}

/* ---- Object pools, for sequence harnesses. Sets of objects are bit masks over fw_pool.objects. ---- */

/* A harness with more than 64 rules of order says how many more words they take. */
#ifndef FW_MORE_MARKS
#define FW_MORE_MARKS 1
#endif

typedef void (*fw_release)(void *object, void *context);

typedef struct {
    void *pointer, *context;
    fw_release release; /* NULL if it is borrowed */
    int kind, read_only;
    uint64_t self;   /* the set of this object alone; empty for the stand-in for NULL */
    uint64_t within; /* what it was borrowed from */
    uint64_t needs;  /* what must outlive it */
    uint64_t holds;  /* what it keeps or owns */
    uint64_t marks;  /* which calls it has been through */
    uint64_t more_marks[FW_MORE_MARKS];
} fw_object;

static struct {
    fw_object objects[64], null;
    unsigned count;
    uint64_t live, failed;
    uint64_t passed, written; /* by the current call */
    uint64_t held;            /* by what the current call makes */
    uint64_t marks, more_marks[FW_MORE_MARKS];
    int (*passes_as)(int kind, int wanted);
} fw_pool;

enum { FW_READS = 0, FW_WRITES = 1, FW_OR_NULL = 2, FW_TAKES = 4, FW_ENDS = 8 };

#define FW_EACH(object, set)                                                                      \
    for (fw_object *object = fw_pool.objects + fw_pool.count; object != fw_pool.objects;)         \
        if ((--object)->self & (set))

static inline void fw_begin_sequence(const uint8_t *data, size_t size, int (*passes_as)(int, int)) {
    fw_begin(fw_view(NULL, 0), fw_view(data, size));
    fw_pool.count = 0;
    fw_pool.live = fw_pool.failed = fw_pool.marks = 0;
    memset(fw_pool.more_marks, 0, sizeof fw_pool.more_marks);
    fw_pool.passes_as = passes_as;
}

/* Moves to the next call. Stops while the pool still has room for all that one call can make. */
static inline int fw_next_call(void) {
    if (fw_input.count++ == 64 || fw_pool.count > 56 || !fw_take(&fw_input.calls, 4, &fw_input.args)) return 0;
    fw_pool.passed = fw_pool.written = fw_pool.held = 0;
    fw_input.call = fw_input.args.key;
    FW_NOTE(FW_NOTE_CALL, fw_input.call, 0, NULL, 0);
    return 1;
}

/* Whether something that is still to be released depends on this object. */
static inline int fw_needed(const fw_object *object) {
    FW_EACH(other, fw_pool.live & ~object->self) {
        if (other->release && other->needs & object->self) return 1;
    }
    return 0;
}

/* The object that the input picks for an argument, or NULL if the call cannot be made. */
static inline fw_object *fw_pick(const char *name, int kind, int use, fw_release release) {
    uint64_t usable = fw_pool.live & ~(use & FW_WRITES ? fw_pool.passed : fw_pool.written);
    fw_object *fit[64], *picked = &fw_pool.null;
    uint32_t key = fw_key(name);
    uint64_t pick = (uint64_t)fw_raw(key, 0), count = 0;
    FW_EACH(object, use & FW_ENDS ? usable : usable & ~fw_pool.failed) {
        if (object->kind != kind && !(fw_pool.passes_as && fw_pool.passes_as(object->kind, kind))) continue;
        if ((use & FW_WRITES && object->read_only) || (use & (FW_TAKES | FW_ENDS) && !object->release)) continue;
        if ((release && object->release != release) || (use & FW_ENDS && fw_needed(object))) continue;
        fit[count++] = object;
    }
    if (count && !(use & FW_OR_NULL && pick == 255)) picked = fit[pick % count];
    else if (!(use & FW_OR_NULL)) return NULL;
    fw_pool.passed |= picked->self;
    if (use & FW_WRITES) fw_pool.written |= picked->self;
    FW_NOTE(FW_NOTE_PICK, key, picked->self ? picked - fw_pool.objects + 1 : 0, picked->pointer, 0);
    return picked;
}

/* Adds what a call made, which depends on every object that was passed to it. */
static inline fw_object *fw_add(const char *name, int kind, const void *pointer, fw_release release) {
    fw_object *object = &fw_pool.objects[fw_pool.count];
    memset(object, 0, sizeof *object);
    object->pointer = (void *)pointer;
    object->release = release;
    object->kind = kind;
    object->holds = fw_pool.held;
    FW_EACH(source, fw_pool.passed) {
        object->needs |= source->self | source->within | source->needs;
        if (!release) object->within |= source->self | source->within;
    }
    object->self = (uint64_t)1 << fw_pool.count++;
    fw_pool.live |= object->self;
    (void)name;
    FW_NOTE(FW_NOTE_MADE, fw_key(name), fw_pool.count, pointer, 0);
    return object;
}

/* Whether the pool has this object already: some functions return their argument. */
static inline int fw_holds(int kind, const void *pointer) {
    FW_EACH(object, fw_pool.live) {
        if (object->pointer == pointer && object->kind == kind) return 1;
    }
    return 0;
}

/* The object is gone, with all that was borrowed from it. */
static inline void fw_forget(const fw_object *object) {
    FW_EACH(other, fw_pool.live) {
        if (other == object || other->within & object->self) fw_pool.live &= ~other->self;
    }
}

/* Parts of the object may be freed: drops what was borrowed from its owner, and stops using what pointed to that. */
static inline void fw_disturb(const fw_object *object) {
    uint64_t family = object->self | object->within, stale = 0;
    FW_EACH(other, fw_pool.live & ~family) {
        if (other->within & family) stale |= other->self;
    }
    fw_pool.live &= ~stale;
    FW_EACH(other, fw_pool.live & ~family) {
        if (other->needs & stale) fw_pool.failed |= other->self;
    }
}

/* Whether the holder can take or point to the object without ending up inside itself. */
static inline int fw_apart(const fw_object *holder, const fw_object *object) {
    return !object->self || (holder->self && holder->pointer != object->pointer && !(holder->within & object->self));
}

/* Whether one object holds another, through any others. References that the harness has dropped still count. */
static inline int fw_reaches(const fw_object *from, const fw_object *to) {
    uint64_t seen = from->self, done = 0;
    while (seen != done) {
        uint64_t next = seen & ~done;
        done = seen;
        FW_EACH(object, next) {
            seen |= object->holds;
            FW_EACH(other, ~seen) {
                int same = other->pointer == object->pointer && other->kind == object->kind;
                if (same || other->within & object->self) seen |= other->self;
            }
        }
    }
    return (seen & to->self) != 0;
}

/* Whether one of the current call's objects depends on another of them. */
static inline int fw_related(void) {
    FW_EACH(object, fw_pool.passed) {
        if (object->needs & fw_pool.passed & ~object->self) return 1;
    }
    return 0;
}

/* The holder points to the object from now on. */
static inline void fw_keep(const fw_object *holder, const fw_object *object) {
    FW_EACH(owner, holder->self | holder->within) {
        owner->holds |= object->self;
        owner->needs |= (object->self | object->within | object->needs) & ~owner->self;
    }
}

/* The holder owns the object from now on. */
static inline void fw_move(const fw_object *holder, const fw_object *object) {
    fw_keep(holder, object);
    FW_EACH(other, fw_pool.live & ~(holder->self | holder->within)) {
        if (other->needs & object->self) other->needs |= holder->self | holder->within;
    }
    fw_forget(object);
}

/* After a fatal error, the objects that were passed may only be released. */
static inline void fw_fail(void) {
    fw_pool.failed |= fw_pool.passed;
}

/* The object did not pass a check, so it may only be released. */
static inline void fw_reject(const void *pointer) {
    FW_EACH(object, fw_pool.live) {
        if (object->pointer == pointer) fw_pool.failed |= object->self;
    }
}

/* Marks the objects of the current call, from the first that it made. */
static inline void fw_mark(uint64_t marks, unsigned first_made) {
    fw_pool.marks |= marks;
    FW_EACH(object, fw_pool.passed | ~(uint64_t)0 << first_made) object->marks |= marks;
}

static inline void fw_mark_more(unsigned word, uint64_t marks, unsigned first_made) {
    fw_pool.more_marks[word] |= marks;
    FW_EACH(object, fw_pool.passed | ~(uint64_t)0 << first_made) object->more_marks[word] |= marks;
}

/* Takes marks off the objects of the current call, or off the pool if it has none. */
static inline void fw_unmark(unsigned word, uint64_t marks) {
    if (!fw_pool.passed) *(word ? &fw_pool.more_marks[word - 1] : &fw_pool.marks) &= ~marks;
    FW_EACH(object, fw_pool.passed) *(word ? &object->more_marks[word - 1] : &object->marks) &= ~marks;
}

/* Releases what is left, newest first, but nothing before what depends on it. */
static inline void fw_release_all(void) {
    FW_NOTE(FW_NOTE_CLEANUP, 0, 0, NULL, 0);
    for (;;) {
        fw_object *next = NULL, *newest = NULL;
        FW_EACH(object, fw_pool.live) {
            if (object->release && !newest) newest = object;
            if (object->release && !next && !fw_needed(object)) next = object;
        }
        if (!newest) break;
        if (!next) next = newest;
        fw_pool.live &= ~next->self;
        FW_NOTE(FW_NOTE_RELEASE, 0, next - fw_pool.objects + 1, next->pointer, 0);
        next->release(next->pointer, next->context);
    }
    memset(fw_pool.objects, 0, fw_pool.count * sizeof *fw_pool.objects);
}

#endif
