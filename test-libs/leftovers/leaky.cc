// Leaks memory of each kind, a descriptor on every call and often a stream, and aborts if it runs out of descriptors.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>

static void *volatile sink;

static void use(void *block, size_t size) {
    sink = std::memset(block, 1, size);
    sink = nullptr;
}

struct Page {
    char bytes[4096];
};

extern "C" int leak(int byte) {
    use(std::malloc(4096), 4096);
    use(new Page, sizeof(Page));
    use(new char[4096], 4096);
    int descriptor = dup(STDERR_FILENO);
    if (descriptor < 0 || descriptor > 1000)
        std::abort();
    static unsigned calls;
    if (++calls % 8192 < 300 && fdopen(descriptor, "w") == nullptr)
        std::abort();
    return byte;
}
