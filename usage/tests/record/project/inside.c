#include "jar.c"

int main(void) { return jar_add_none(&(struct jar){0}); }
