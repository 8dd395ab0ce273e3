/* Loaded into every sandboxed program, in front of the C library. It does three things:
 *
 * - makes the sandbox look like an ordinary machine, by keeping what is put in /tmp in the scratch folder;
 * - keeps the campaign's descriptors, and so the sanitizer's reports, out of the library's reach;
 * - tells the runtime, if there is one, of each name that is given to a call that reaches outside the process.
 *
 * It is no part of the confinement, which the kernel enforces. The C library's string functions are avoided, since
 * the sanitizer stands in front of them and would take our reads for the library's.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The first four are `wire::note::Reach`. */
enum { FW_READS_FILE, FW_CHANGES, FW_RUNS, FW_CONNECTS, FW_OPENS, FW_FOPENS, FW_MAKES_TEMPORARY };

__attribute__((weak)) void fuzzwright_outside(unsigned reach, const char *name, size_t length);
__attribute__((weak)) void __sanitizer_set_report_fd(void *fd);

typedef struct { size_t length; char text[PATH_MAX + 1]; } string;

static string scratch;

static void append(string *to, const volatile char *text) {
    while (*text && to->length < PATH_MAX - 1) to->text[to->length++] = *text++;
    to->text[to->length] = 0;
}

/* What follows `prefix` in `text`, or NULL. */
static const char *after(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix) text++, prefix++;
    return *prefix ? NULL : text;
}

static size_t span_without(const char *text, char stop) {
    size_t length = 0;
    while (text[length] && text[length] != stop) length++;
    return length;
}

static int has(const char *text, char letter) {
    return text[span_without(text, letter)] != 0;
}

__attribute__((constructor)) static void start(void) {
    const char *folder = getenv("TMPDIR");
    append(&scratch, folder ? folder : ".");
    if (__sanitizer_set_report_fd) __sanitizer_set_report_fd((void *)LOG_FD);
}

/* Copies a name, unless the pointer is bad: the real call would fail on that, and not crash. */
static int copy(string *to, long name) {
    to->length = 0;
    if (syscall(SYS_access, name, F_OK) < 0 && errno == EFAULT) return 0;
    append(to, (const char *)name);
    return to->length > 0;
}

/* Whether it is a file that the driver made for the library, or one that the runtime reads. */
static int is_ours(const char *name) {
    const char *inside = after(name, scratch.text), *rest = inside ? after(inside, "/fuzz-") : NULL;
    return (rest && !has(rest, '/')) || after(name, "/proc/self/");
}

/* Gives the place in the scratch folder of a name in /tmp, if it is about to be made or was made there before. */
static int move(const char *name, int reach, string *to) {
    const char *rest = after(name, "/tmp");
    if (!rest) rest = after(name, "/var/tmp");
    if (!rest || (*rest && *rest != '/') || reach == FW_RUNS || reach == FW_CONNECTS) return 0;
    to->length = 0;
    append(to, scratch.text);
    append(to, rest);
    size_t first = *rest ? 1 + span_without(rest + 1, '/') : 0;
    if (reach != FW_READS_FILE && !rest[first]) return 1;
    if (first < 2 || scratch.length + first > to->length) return 0;
    char *end = to->text + scratch.length + first, next = *end;
    *end = 0;
    int made = syscall(SYS_access, to->text, F_OK) == 0;
    *end = next;
    return made;
}

typedef long (*function)(long, ...);

static long forward(function real, int reach, int first, int second, long *args) {
    int saved = errno, is_template = reach == FW_MAKES_TEMPORARY, moved = 0;
    if (reach == FW_OPENS) reach = args[first + 1] & (O_ACCMODE | O_CREAT) ? FW_CHANGES : FW_READS_FILE;
    if (reach == FW_FOPENS) reach = *(const char *)args[first + 1] == 'r' ? FW_READS_FILE : FW_CHANGES;
    string name, places[2];
    char *template = (char *)args[0];
    for (int i = 0; i < 2; i++) {
        int at = i ? second : first;
        if (at < 0 || !copy(&name, args[at]) || is_ours(name.text)) continue;
        if (fuzzwright_outside && !is_template) fuzzwright_outside(reach, name.text, name.length);
        if ((moved = move(name.text, reach, &places[i]))) args[at] = (long)places[i].text;
    }
    errno = saved;
    long result = real(args[0], args[1], args[2], args[3], args[4], args[5], args[6], args[7], args[8], args[9]);
    if (!is_template || !moved) return result;
    for (size_t i = 1; name.text[name.length - i] != '/'; i++) {
        template[name.length - i] = places[0].text[places[0].length - i];
    }
    return result == (long)places[0].text ? (long)template : result;
}

/* Every argument of these calls is an integer or a pointer, so one shape of function stands in for them all. */
#define FW_CALL(call, reach, first, second, failure)                                                                  \
    long preloaded_##call(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {            \
        static function real;                                                                                         \
        long args[] = {a, b, c, d, e, f, g, h, i, j};                                                                 \
        if (!real) real = (function)dlsym(RTLD_NEXT, #call);                                                          \
        return forward(real, reach, first, second, args);                                                             \
    }                                                                                                                 \
    __asm__(".globl " #call "; .type " #call ", @function; .set " #call ", preloaded_" #call);

#include "calls.inc"

/* These do no harm, but they show that a string is a path, and they must find what was moved. */
FW_CALL(access, FW_READS_FILE, 0, -1, -1)
FW_CALL(stat, FW_READS_FILE, 0, -1, -1)
FW_CALL(stat64, FW_READS_FILE, 0, -1, -1)
FW_CALL(lstat, FW_READS_FILE, 0, -1, -1)
FW_CALL(lstat64, FW_READS_FILE, 0, -1, -1)

/* The C library's own goes straight to /tmp. */
FILE *tmpfile(void) {
    int fd = (int)syscall(SYS_memfd_create, "tmpfile", 0);
    return fd < 0 ? NULL : fdopen(fd, "w+");
}

FILE *tmpfile64(void) {
    return tmpfile();
}

/* The process can open none of the descriptors from FIRST_KEPT_FD on, so those are the campaign's. */
int close(int fd) {
    return (int)syscall(SYS_close, fd < FIRST_KEPT_FD ? fd : -1);
}

int close_range(unsigned first, unsigned last, int flags) {
    for (unsigned fd = first; !flags && fd <= last && fd < FIRST_KEPT_FD; fd++) close((int)fd);
    return 0;
}

void closefrom(int first) {
    close_range(first < 0 ? 0 : (unsigned)first, UINT_MAX, 0);
}

/* Triage reads the condition, so it goes with the report and not to a stream that may have been closed. */
void __assert_fail(const char *condition, const char *file, unsigned line, const char *caller) {
    dprintf(LOG_FD, "%s: %s:%u: %s: Assertion `%s' failed.\n", program_invocation_short_name, file, line,
            caller ? caller : "", condition);
    abort();
}
