#include <cstddef>
#include <memory>
#include <string>
#include <vector>
class Aa {
public:
    explicit Aa(int k);
    virtual ~Aa();
    virtual int a1(const char *a, std::size_t k);
private:
    int sum;
};
class Bb {
public:
    Bb();
    ~Bb();
    void b1(Aa *p);
    void b2(std::unique_ptr<Aa> p);
    void b3(const Aa *p);
    Aa *b4();
    int b5(std::size_t k) const;
    std::size_t b6() const;
    void b7(int k);
    int b8(const char *a);
private:
    Aa *first;
    std::unique_ptr<Aa> second;
    const Aa *seen;
    std::vector<int> numbers;
};
Aa *c1(int k);
void c2(Aa *p);
class Dd {
public:
    explicit Dd(const int *p);
    int d1() const;
private:
    const int *at;
};
Dd d2(const Aa &a);
