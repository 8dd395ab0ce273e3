#include "memory.h"
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

int m1(const char *a, const char *b) {
    int n = 0;
    while (a < b) n += *a++ == ',';
    return n;
}
int m2(int k, int j, const char *a) {
    const char *end = a + k;
    int n = 0;
    for (; a != end; a++) n += *a == j;
    return n;
}
int m3(const uint8_t *a) { return a[0] + a[5] + a[11]; }
int m4(const struct vv *v) {
    int n = v->w;
    for (size_t i = 0; i < v->y; i++) n += v->x[i];
    return n;
}
size_t m5(char *d, size_t k, const char *a) {
    size_t n = 0;
    for (; a[n] && n + 1 < k; n++) d[n] = a[n] ^ 32;
    if (k) d[n] = 0;
    return n;
}
void m6(const uint8_t *a, size_t k, char *d) {
    for (size_t i = 0; i < k; i++) { d[2 * i] = (char)('a' + a[i] / 16); d[2 * i + 1] = (char)('a' + a[i] % 16); }
    d[2 * k] = 0;
}
long m7(const struct pt *a, unsigned k) {
    long n = 0;
    for (unsigned i = 0; i < k; i++) n += a[i].x * a[i].y;
    return n;
}
int m8(const uint8_t **a, size_t *k) {
    int n = 0;
    while (*k) {
        uint8_t byte = *(*a)++;
        --*k;
        n = n << 7 | (byte & 127);
        if (byte < 128) return n;
    }
    return -1;
}
void m9(uint8_t *a, int k, int j) {
    for (int y = 0; y < j; y++)
        for (int x = 0; x < k; x++) a[(y * k + x) * 3 + 2] ^= 0xff;
}
void m10(uint32_t *a, int k, int j) {
    for (int y = 0; y < j; y++)
        for (int x = 0; x < k; x++) *a++ += (uint32_t)(x ^ y);
}
int m11(const char **a, int k) {
    int n = 0;
    for (int i = 0; i < k; i++) n += (int)strlen(a[i]);
    return n;
}
int m12(const wchar_t *a) {
    int n = 0;
    while (*a) n += *a++ > 127;
    return n;
}
int m13(const char *a, int k) {
    int n = 0;
    for (; *a; a++) n += *a == '\t' ? k : 1;
    return n;
}
int m14(const char *a, size_t k, unsigned j) {
    int n = j & KK_A ? 7 : 0;
    for (size_t i = 0; i < k; i++) {
        if ((j & KK_B) && a[i] == ' ') continue;
        if ((j & KK_C) && a[i] == '#') break;
        n++;
    }
    return n;
}
int m15(int k) {
    switch (k) {
    case MM_A: return rand();
    case MM_B: return 9;
    case MM_C: return rand() / 2;
    }
    return -1;
}
int m16(const char *a, ...) {
    va_list rest;
    int n = 0;
    va_start(rest, a);
    for (; a; a = va_arg(rest, const char *)) n += (int)strlen(a);
    va_end(rest);
    return n;
}
int m17(const char *a, size_t k, size_t j) {
    int n = 0;
    for (size_t i = j; i < k; i++) n += a[i];
    return n;
}
int m18(const uint8_t *a, size_t k, uint8_t **d, size_t *j) {
    if (!(*d = malloc(k + 1))) return -1;
    memcpy(*d, a, k);
    *j = k;
    return 0;
}
int m19(const float *a, const float *b, float *d, int k) {
    for (int i = 0; i < k; i++) d[i] = a[i] * b[i];
    return k;
}
int m20(const char *a, int k) {
    int n = 0;
    while (*a && n < k) n += *a++ == ' ';
    return n;
}
