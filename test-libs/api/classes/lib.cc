#include "shapes.h"

extern "C" int plain_sum(const int *values, int count) { return count ? values[0] : 0; }

namespace geo {
inline namespace v2 {
Shape::~Shape() {}
void Shape::touch() {}
Circle::Circle(int radius) : radius_(radius) {}
Shape::Kind Circle::kind() const { return Kind::Round; }
void Circle::move(Point to) {}
void Circle::move(int x, int y) {}
Circle::Points Circle::outline(std::string_view, std::shared_ptr<Shape>, Empty, int) const { return {}; }
std::unique_ptr<Circle> Circle::parse(std::istream &, std::map<std::string, int> *) { return nullptr; }
bool Circle::operator==(const Circle &) const { return true; }
Circle::Secret *Circle::secret() { return nullptr; }
void Scene::add(std::unique_ptr<Shape> shape) { shapes_.push_back(std::move(shape)); }
int area(const std::string &text, const std::vector<Point> &points) { return text.size() + points.size(); }
int area(Point corner) { return corner.x * corner.y; }
} // namespace v2
} // namespace geo
