#include "jar.h"

int main(int count, char **words) { return jar_set(0, count - 1, words[count - 1]) != 1; }
