#pragma once
#include <cstdint>
#include <istream>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace geo {
inline namespace v2 {

struct Point { int x, y; };
struct Empty {};
constexpr int kLimitLow = 1;
constexpr int kLimitHigh = 9;

class Shape {
public:
    enum class Kind : std::uint8_t { Round, Square = 200 };
    Shape() = default;
    virtual ~Shape();
    virtual Kind kind() const = 0;

protected:
    void touch();
};

class Circle : public Shape {
    struct Secret;

public:
    using Points = std::vector<Point>;
    explicit Circle(int radius = 1);
    Circle(const Circle &) = delete;
    Kind kind() const override;
    // Moves it.
    void move(Point to);
    void move(int x, int y = 0);
    Points outline(std::string_view style, std::shared_ptr<Shape> clip, Empty, int steps) const;
    static std::unique_ptr<Circle> parse(std::istream &in, std::map<std::string, int> *names);
    int radius() const { return radius_; }
    int missing() const;
    bool operator==(const Circle &) const;
    Secret *secret();

private:
    int radius_;
};

class Scene {
public:
    void add(std::unique_ptr<Shape> shape);

private:
    std::vector<std::unique_ptr<Shape>> shapes_;
};

template <typename T> class Stack {
public:
    void push(const T &item) { items_.push_back(item); }
    std::size_t size() const { return items_.size(); }

private:
    std::vector<T> items_;
};
using PointStack = Stack<Point>;

int area(const std::string &text, const std::vector<Point> &points);
int area(Point corner);

} // namespace v2
} // namespace geo
