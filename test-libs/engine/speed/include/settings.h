/* A parser of "name=value" lines. It is so quick that any overhead in a driver shows. */
#include <stddef.h>

typedef struct settings settings;

settings *settings_parse(const char *text, size_t length);
void settings_free(settings *list);
