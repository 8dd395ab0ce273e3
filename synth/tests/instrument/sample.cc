// Inline functions, templates and exceptions, for the instrumentation tests. The probe includes this file too, without
// LIBRARY, so that the linker has an uninstrumented copy of the inline function to choose.
#include <stdexcept>
#include <vector>

__attribute__((noinline)) inline int checked(int n) {
  if (n < 0) throw std::range_error("negative");
  return n;
}

#ifdef LIBRARY
extern "C" int classify(int n) {
  std::vector<int> numbers;
  try {
    numbers.push_back(checked(n));
  } catch (const std::range_error &) {
    return 1;
  }
  return 0;
}
#else
int (*volatile own_copy)(int) = checked;
#endif
