#include <stddef.h>
#include <stdint.h>
#include <wchar.h>
#define KK_A 1
#define KK_B 4
#define KK_C 16

#define MM_A 10
#define MM_B 20
#define MM_C 35
struct vv { const uint8_t *x; int w; size_t y; };
struct pt { int16_t x, y; };
int m1(const char *a, const char *b);
int m2(int k, int j, const char *a);
int m3(const uint8_t *a);
int m4(const struct vv *v);
size_t m5(char *d, size_t k, const char *a);
void m6(const uint8_t *a, size_t k, char *d);
long m7(const struct pt *a, unsigned k);
int m8(const uint8_t **a, size_t *k);
void m9(uint8_t *a, int k, int j);
void m10(uint32_t *a, int k, int j);
int m11(const char **a, int k);
int m12(const wchar_t *a);
int m13(const char *a, int k);
int m14(const char *a, size_t k, unsigned j);
int m15(int k);
int m16(const char *a, ...);
int m17(const char *a, size_t k, size_t j);
int m18(const uint8_t *a, size_t k, uint8_t **d, size_t *j);
int m19(const float *a, const float *b, float *d, int k);
int m20(const char *a, int k);
