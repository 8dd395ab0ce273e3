
/* ---- Confinement. An input can become the name of a file, a command or a host, in ways that no analysis sees.
 *
 * So while an input runs, the library may change no file but the temporary ones that this process made, start no
 * program and open no socket. Such a call fails with EACCES. A harness whose documents are known to name files defines
 * FW_REFUSE_READS, and then other files cannot be read either. Compile with -DFW_UNCONFINED to do without all this.
 *
 * It stands in front of the C library's functions, so it guards against accidents and not against raw system calls.
 */
#if defined(__linux__) && !defined(FW_UNCONFINED) && !defined(FW_CONFINED)
#define FW_CONFINED

#include <dlfcn.h>
#include <errno.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { FW_READS_FILE, FW_CHANGES, FW_RUNS, FW_CONNECTS, FW_OPENS, FW_FOPENS, FW_MAKES_TEMPORARY };

static struct { volatile int active; const char *artifact; unsigned made; char temporary[64][256]; } fw_confinement;

/* Plain loops, because a fuzzer that saw these comparisons would learn the names that get through. */
#if defined(__clang__) && __clang_major__ >= 13
#define FW_UNSEEN __attribute__((no_sanitize("coverage"), noinline))
#else
#define FW_UNSEEN
#endif

/* What follows `prefix` in `text`, or NULL. */
FW_UNSEEN static const char *fw_after(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix) text++, prefix++;
    return *prefix ? NULL : text;
}

FW_UNSEEN static int fw_same(const char *text, const char *other) {
    return other && (text = fw_after(text, other)) && !*text;
}

/* Whether it is a temporary file of ours, a name that was made from one, or a harmless device. */
FW_UNSEEN static int fw_is_own(const char *name) {
    for (unsigned i = 0; i < 64 && i < fw_confinement.made; i++) {
        const char *rest = fw_after(name, fw_confinement.temporary[i]);
        while (rest && *rest && !fw_after(rest, "/..")) rest++;
        if (rest && !*rest) return 1;
    }
    return fw_same(name, "/dev/null") || fw_same(name, "/dev/zero") || fw_same(name, "/dev/urandom");
}

/* libFuzzer saves a failing input while that input is still running, as KIND-SHA1 or under the name it was given. */
FW_UNSEEN static int fw_is_artifact(const char *name) {
    size_t digits = 0;
    const char *at = name;
    for (; *at; at++) digits = (*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f') ? digits + 1 : 0;
    return (digits == 40 && at - name > 41 && at[-41] == '-') || fw_same(name, fw_confinement.artifact);
}

#ifdef __GLIBC__
__attribute__((constructor)) static void fw_read_flags(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const char *path = fw_after(argv[i], "-exact_artifact_path=");
        if (path) fw_confinement.artifact = path;
    }
}
#endif

FW_UNSEEN static int fw_allows(int reach, int first, int second, const long *args) {
    if (!fw_confinement.active || reach == FW_MAKES_TEMPORARY) return 1;
    if (reach == FW_RUNS || reach == FW_CONNECTS) return 0;
    const char *name = (const char *)args[first];
    if (!name || (reach == FW_FOPENS && fw_is_artifact(name))) return 1;
#ifndef FW_REFUSE_READS
    const char *mode = (const char *)args[first + 1];
    if (reach == FW_READS_FILE || (reach == FW_OPENS && !(args[first + 1] & (O_ACCMODE | O_CREAT | O_TRUNC)))) return 1;
    if (reach == FW_FOPENS && *mode == 'r') {
        while (*mode && *mode != '+') mode++;
        if (!*mode) return 1;
    }
#endif
    return fw_is_own(name) && (second < 0 || fw_is_own((const char *)args[second]));
}

typedef long (*fw_function)(long, ...);

/* Makes a call that is allowed, through the sanitizer's checks if it has any. `names` has both symbols. */
FW_UNSEEN static long fw_forward(fw_function *real, const char *names, int reach, const long *args) {
    if (!*real) {
        void *found = dlsym(NULL, names);
        if (!found) found = dlsym((void *)-1L /* RTLD_NEXT */, fw_after(names, "__interceptor_"));
        memcpy(real, &found, sizeof found);
    }
    long result = (*real)(args[0], args[1], args[2], args[3], args[4], args[5]);
    if (reach == FW_MAKES_TEMPORARY && (result == args[0] || (int)result > 0)) {
        snprintf(fw_confinement.temporary[fw_confinement.made++ % 64], 256, "%s", (const char *)args[0]);
    }
    return result;
}

/* Every argument of these calls is an integer or a pointer, so one shape of function stands in for them all. */
#define FW_CALL(call, reach, first, second, failure)                                                        \
    long fw_confined_##call(long a, long b, long c, long d, long e, long f);                                \
    __attribute__((used)) FW_UNSEEN long fw_confined_##call(long a, long b, long c, long d, long e, long f) { \
        static fw_function real;                                                                            \
        const long args[] = {a, b, c, d, e, f};                                                             \
        if (fw_allows(reach, first, second, args)) return fw_forward(&real, "__interceptor_" #call, reach, args); \
        errno = EACCES;                                                                                     \
        return failure;                                                                                     \
    }                                                                                                       \
    __asm__(".globl " #call "; .type " #call ", %function; .set " #call ", fw_confined_" #call);

FW_CALLS
int fw_test_one_input(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fw_confinement.active = 1;
    int result = fw_test_one_input(data, size);
    fw_confinement.active = 0;
    return result;
}
#define LLVMFuzzerTestOneInput fw_test_one_input

#ifdef __cplusplus
}
#endif
#endif
