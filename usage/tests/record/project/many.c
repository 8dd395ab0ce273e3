#include "jar.h"

static void use(const jar_options *options, int is_rare) {
    jar *j;
    jar_open(&j, options);
    if (is_rare) jar_top_of(j);
    jar_close(j);
}

int main(void) {
    jar_options options = {2, 2, "same"};
    for (int round = 0; round < 200; round++) {
        use(&options, round == 150);
    }
}
