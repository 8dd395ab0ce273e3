/* Every way of passing an argument, and of laying out a struct. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/time.h>
#include <wchar.h>

struct small { int a, b; };
struct split { const char *text; long length; };
struct large { long values[5]; };
struct mixed { double x; int tag; };

struct large by_value(struct small a, struct split b, struct large c, struct mixed d, int last);
int out_of_registers(long a, long b, long c, long d, long e, struct split spilled, char *last);

struct __attribute__((packed)) wire { char kind; int length; short check; };
#pragma pack(push, 2)
struct half_packed { char kind; long long stamp; };
#pragma pack(pop)
struct bits { unsigned a : 3; unsigned : 6; unsigned b : 5; unsigned : 0; unsigned c : 30; uint8_t d : 7; bool e : 1; };
struct over_aligned { char a; _Alignas(32) int b; };
typedef float four __attribute__((vector_size(16)));
enum __attribute__((packed)) tiny { TINY_A = 1, TINY_B = 200 };
typedef enum { WIDE_LOW = -1, WIDE_HIGH = 0x100000000 } wide;
typedef struct node node;
struct node {
    node *next;
    struct wire wire;
    struct half_packed half;
    struct bits bits;
    struct over_aligned aligned;
    enum tiny tiny;
    wide wide;
    union { int number; struct { char low, high; }; };
    struct { int x; } points[2][3];
    _Complex double complex_value;
    four vector;
    void (*(*lookup)(const char *))(node *, ...);
    const volatile int *const reg;
    char tail[];
};
typedef struct { int id; } *handle;
struct session;

int walk(node *first, handle owner, struct session *session);
int outside(FILE *file, jmp_buf escape, va_list rest, const wchar_t *text, struct timeval *when);
