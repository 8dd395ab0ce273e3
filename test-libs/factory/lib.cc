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

int split_words(const std::string &text, Listener &listener) { return listener.word(text.substr(0, text.find(' '))); }

struct Token {
    char first;
};

void token_free(Token *token) { delete token; }
void each_token(const char *text, void (*take)(Token *token)) { take(new Token{*text}); }
