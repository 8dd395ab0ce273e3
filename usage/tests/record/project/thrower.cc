#include "jar.h"

struct Closer {
    jar *j;
    ~Closer() { jar_close(j); }
};

int main() {
    try {
        Closer closer;
        jar_open(&closer.j, nullptr);
        jar_fill(closer.j, [](void *, char *, int) -> int { throw 1; }, nullptr);
    } catch (int) {
        return 0;
    }
    return 1;
}
