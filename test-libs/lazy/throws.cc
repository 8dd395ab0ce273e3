// An exception is an error return, and a made-up object's virtual methods can be called.
#include <cstdio>
#include <stdexcept>

struct Shape {
    virtual int sides() const = 0;
};

void check(const Shape &shape) {
    if (shape.sides() != 3)
        throw std::invalid_argument("not a triangle");
    static bool said = std::fputs("reached check\n", stderr);
    (void)said;
}
