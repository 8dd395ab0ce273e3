/* Starts the recorder, and tells it what the C library does. Every definition is weak, so a test's own comes first. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define WEAK __attribute__((weak))
/* Declares `next`, the definition that this one hides. */
#define NEXT(name)                \
    static __typeof__(name) *next; \
    if (!next) next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

void fuzzwright_record_start(const char *folder, char **arguments, void *marks, size_t marks_size, void *symbols,
                             size_t symbols_size, _Bool is_harness);
WEAK int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void fuzzwright_record_allocated(void *start, size_t size, void *old, size_t set);
void fuzzwright_record_freed(void *start);
void fuzzwright_record_opened(int fd, const char *path);
void fuzzwright_record_unwind(uintptr_t stack_pointer);

extern char fuzzwright_marks[], __start_fuzzwright_symbols[], __stop_fuzzwright_symbols[];

__attribute__((constructor(101))) static void start(int count, char **arguments) {
    fuzzwright_record_start(FOLDER, arguments, fuzzwright_marks, MARKS, __start_fuzzwright_symbols,
                            __stop_fuzzwright_symbols - __start_fuzzwright_symbols, LLVMFuzzerTestOneInput);
}

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

static void *allocated(void *start, size_t size, void *old, size_t set) {
    if (start) fuzzwright_record_allocated(start, size, old, set);
    return start;
}

WEAK void *malloc(size_t size) { return allocated(__libc_malloc(size), size, NULL, 0); }
WEAK void *calloc(size_t n, size_t size) { return allocated(__libc_calloc(n, size), n * size, NULL, SIZE_MAX); }
WEAK void *memalign(size_t align, size_t size) { return allocated(__libc_memalign(align, size), size, NULL, 0); }
WEAK void *aligned_alloc(size_t align, size_t size) { return memalign(align, size); }

WEAK int posix_memalign(void **out, size_t align, size_t size) {
    NEXT(posix_memalign);
    int error = next(out, align, size);
    if (!error) allocated(*out, size, NULL, 0);
    return error;
}

WEAK void *realloc(void *old, size_t size) {
    if (old && !size) fuzzwright_record_freed(old);
    return allocated(__libc_realloc(old, size), size, old, old ? SIZE_MAX : 0);
}

WEAK void free(void *start) {
    if (start) fuzzwright_record_freed(start);
    __libc_free(start);
}

#define MAP(name)                                                                           \
    WEAK void *name(void *at, size_t size, int protection, int flags, int fd, long offset) { \
        NEXT(name);                                                                         \
        void *start = next(at, size, protection, flags, fd, offset);                        \
        if (start != (void *)-1 && fd >= 0) allocated(start, size, NULL, SIZE_MAX);         \
        return start;                                                                       \
    }
MAP(mmap)
MAP(mmap64)

WEAK int munmap(void *start, size_t size) {
    NEXT(munmap);
    fuzzwright_record_freed(start);
    return next(start, size);
}

static int opened(int fd, const char *path) {
    if (fd >= 0) fuzzwright_record_opened(fd, path);
    return fd;
}

/* The mode is read whether or not it was passed, as the C library's own `syscall` would. */
#define OPEN(name)                                    \
    WEAK int name(const char *path, int flags, ...) { \
        NEXT(name);                                   \
        va_list rest;                                 \
        va_start(rest, flags);                        \
        int mode = va_arg(rest, int);                 \
        va_end(rest);                                 \
        return opened(next(path, flags, mode), path); \
    }
OPEN(open)
OPEN(open64)

int fileno(void *stream);

#define FOPEN(name)                                       \
    WEAK void *name(const char *path, const char *mode) { \
        NEXT(name);                                       \
        void *stream = next(path, mode);                  \
        if (stream) opened(fileno(stream), path);         \
        return stream;                                    \
    }
FOPEN(fopen)
FOPEN(fopen64)

/* A test that looks for its data beside itself is told where the original is, which a link beside the twin names. */
WEAK long readlink(const char *path, char *to, size_t room) {
    NEXT(readlink);
    char link[4096] = "";
    if (strcmp(path, "/proc/self/exe") || next(path, link, sizeof link - sizeof ".original") < 0) return next(path, to, room);
    return next(strcat(link, ".original"), to, room);
}

/* glibc keeps the stack pointer in the seventh word, scrambled with a key of the thread's. */
static uintptr_t saved_stack_pointer(const uintptr_t *buffer) {
    uintptr_t key;
    __asm__("mov %%fs:0x30, %0" : "=r"(key));
    return __builtin_rotateright64(buffer[6], 17) ^ key;
}

#define JUMP(name)                                             \
    WEAK void name(uintptr_t *buffer, int value) {             \
        NEXT(name);                                            \
        fuzzwright_record_unwind(saved_stack_pointer(buffer)); \
        next(buffer, value);                                   \
    }
JUMP(longjmp)
JUMP(_longjmp)
JUMP(siglongjmp)
JUMP(__longjmp_chk)

/* The library's bitcode was compiled for AddressSanitizer, and may talk to it. A twin has none. */
#define IGNORED(name) \
    WEAK long name(void) { return 0; }
IGNORED(__asan_poison_memory_region)
IGNORED(__asan_unpoison_memory_region)
IGNORED(__asan_address_is_poisoned)
IGNORED(__asan_region_is_poisoned)
IGNORED(__asan_handle_no_return)
IGNORED(__lsan_ignore_object)
IGNORED(__lsan_disable)
IGNORED(__lsan_enable)
IGNORED(__sanitizer_annotate_contiguous_container)
IGNORED(__sanitizer_annotate_double_ended_contiguous_container)
IGNORED(__sanitizer_start_switch_fiber)
IGNORED(__sanitizer_finish_switch_fiber)

#define UNALIGNED(bits) \
    WEAK uint##bits##_t __sanitizer_unaligned_load##bits(const void *from) { \
        uint##bits##_t value; \
        __builtin_memcpy(&value, from, sizeof value); \
        return value; \
    } \
    WEAK void __sanitizer_unaligned_store##bits(void *to, uint##bits##_t value) { \
        __builtin_memcpy(to, &value, sizeof value); \
    }
UNALIGNED(16)
UNALIGNED(32)
UNALIGNED(64)
