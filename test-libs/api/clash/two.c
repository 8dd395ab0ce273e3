struct state { double b, c, d; };
enum kind { OPEN = 5 };

int second(struct state state, enum kind kind) { return kind; }
