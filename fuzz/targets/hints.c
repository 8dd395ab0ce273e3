/* The library that the seeds of the hints target describe. */
enum mode { MODE_FAST = 1 };

struct doc {
    void *f0, *f1, *f2, *f3, *f4, *f5, *f6, *f7, *f8, *f9, *f10, *f11, *f12, *f13, *f14, *f15;
    int count;
    enum mode mode;
};

#define FUNCTION(name) \
    int name(struct doc *doc, int *data, int n, void (*read)(int, int, int), ...) { return doc->count + n; }

FUNCTION(open)
FUNCTION(add)
FUNCTION(close)
FUNCTION(size)
FUNCTION(walk)
