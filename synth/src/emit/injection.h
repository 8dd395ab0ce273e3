/* Allocations and transfers fail on request: the nth from now, or with a negative count, that and all later ones. */
static int fw_failing;

#ifdef __cplusplus
#define FW_NOTHROW noexcept
extern "C" {
#else
#define FW_NOTHROW
#endif
#define FW_EARLY __attribute__((no_sanitize("address")))
void *__interceptor_malloc(size_t), *__interceptor_calloc(size_t, size_t), *__interceptor_realloc(void *, size_t);

FW_EARLY static int fw_fails(void) {
    if (!FW_FALLIBLE || !fw_failing) return 0;
    return fw_failing == -1 || (fw_failing += fw_failing < 0 ? 1 : -1) == 0;
}

FW_EARLY void *malloc(size_t n) FW_NOTHROW { return n && fw_fails() ? NULL : __interceptor_malloc(n); }
FW_EARLY void *calloc(size_t k, size_t n) FW_NOTHROW { return k && n && fw_fails() ? NULL : __interceptor_calloc(k, n); }
FW_EARLY void *realloc(void *p, size_t n) FW_NOTHROW { return n && fw_fails() ? NULL : __interceptor_realloc(p, n); }
#ifdef __cplusplus
}
#endif
