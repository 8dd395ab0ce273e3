#include "classes.h"

Aa::Aa(int k) : sum(k) {}
Aa::~Aa() = default;
int Aa::a1(const char *a, std::size_t k) {
    for (std::size_t i = 0; i < k; i++) sum ^= a[i];
    return sum;
}

Bb::Bb() : first(nullptr), seen(nullptr) {}
Bb::~Bb() { delete first; }
void Bb::b1(Aa *p) {
    delete first;
    first = p;
}
void Bb::b2(std::unique_ptr<Aa> p) { second = std::move(p); }
void Bb::b3(const Aa *p) { seen = p; }
Aa *Bb::b4() { return first; }
int Bb::b5(std::size_t k) const { return numbers[k]; }
std::size_t Bb::b6() const { return numbers.size(); }
void Bb::b7(int k) { numbers.push_back(k); }
int Bb::b8(const char *a) { return static_cast<int>(std::string(a).find("x")); }

Aa *c1(int k) { return new Aa(k); }
void c2(Aa *p) { delete p; }

Dd::Dd(const int *p) : at(p) {}
int Dd::d1() const { return *at; }
Dd d2(const Aa &a) { return Dd(reinterpret_cast<const int *>(&a)); }
