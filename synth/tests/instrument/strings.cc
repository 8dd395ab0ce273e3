// Only a method of std::string, which the system's library also defines, reads past the table.
#ifdef LIBRARY
#include <string>

static const std::string names[] = {"one", "two", "three"};

extern "C" int length_of(int index) { return names[index].size(); }
#endif
