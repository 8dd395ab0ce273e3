// An interface whose only instances come through a smart pointer that the caller provides.
#include <memory>
#include <string>

class Counter {
public:
    virtual ~Counter() = default;
    virtual int feed(const std::string &text) = 0;
};

bool open_counter(std::shared_ptr<Counter> *out);

// An interface that the caller implements.
class Listener {
public:
    virtual ~Listener() = default;
    virtual bool word(const std::string &text) const = 0;
};

int split_words(const std::string &text, Listener &listener);

// An object that only a callback is ever given.
struct Token;
void token_free(Token *token);
void each_token(const char *text, void (*take)(Token *token));
