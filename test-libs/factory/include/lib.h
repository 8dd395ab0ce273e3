// An interface whose only instances come through a smart pointer that the caller provides.
#include <memory>
#include <string>

class Counter {
public:
    virtual ~Counter() = default;
    virtual int feed(const std::string &text) = 0;
};

bool open_counter(std::shared_ptr<Counter> *out);
