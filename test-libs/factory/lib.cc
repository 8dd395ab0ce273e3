#include "lib.h"

namespace {
class Vowels : public Counter {
    int feed(const std::string &text) override { return text.find_first_of("aeiou") != std::string::npos; }
};
} // namespace

bool open_counter(std::shared_ptr<Counter> *out) {
    *out = std::make_shared<Vowels>();
    return true;
}
