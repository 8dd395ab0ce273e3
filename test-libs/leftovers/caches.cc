// Keeps memory from one call to the next in each of the usual ways, and reads it all on every call. It also leaks, so
// that the runtime has to tell the two apart.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <pthread.h>
#include <string>
#include <unistd.h>
#include <vector>

static void *volatile sink;

static char *fresh() { return static_cast<char *>(std::memset(std::malloc(64), 'x', 64)); }

static void check(const volatile char *block) {
    if (block[0] != 'x')
        std::abort();
}

static void in_global() {
    // Only a pointer into the middle of the table is kept.
    static char **volatile middle;
    if (middle == nullptr) {
        middle = static_cast<char **>(std::calloc(8, sizeof(char *))) + 4;
        middle[-3] = fresh();
    }
    check(middle[-3]);
}

static void in_thread_local() {
    static thread_local char *volatile block;
    if (block == nullptr)
        block = fresh();
    check(block);
}

static pthread_key_t keys[40];

static void in_keys() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
        for (pthread_key_t &key : keys)
            if (pthread_key_create(&key, nullptr) != 0 || pthread_setspecific(key, fresh()) != 0)
                std::abort();
    });
    // glibc keeps the first 32 in the thread's descriptor, and the rest on the heap.
    check(static_cast<char *>(pthread_getspecific(keys[0])));
    check(static_cast<char *>(pthread_getspecific(keys[39])));
}

// Allocated before the first input, and filled during inputs.
static auto *const early = new std::map<int, std::string>;

static void in_containers(int byte) {
    static std::vector<std::string> names;
    if (names.size() < 100)
        names.emplace_back(40, 'x');
    check(names[byte % names.size()].data());
    check(early->try_emplace(byte, 40, 'x').first->second.data());
}

static void in_stream() {
    static std::FILE *const log = fdopen(dup(STDERR_FILENO), "w");
    if (std::fflush(log) != 0 || fileno(log) < 0)
        std::abort();
}

extern "C" int lookup(unsigned char byte) {
    in_global();
    in_thread_local();
    in_keys();
    in_containers(byte);
    in_stream();
    sink = std::malloc(1024);
    sink = nullptr;
    return 0;
}
