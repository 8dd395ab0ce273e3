#include "settings.h"

#include <stdlib.h>
#include <string.h>

struct settings {
  settings *next;
  unsigned value;
  char name[];
};

settings *settings_parse(const char *text, size_t length) {
  settings *list = NULL;
  for (size_t at = 0; at < length; at++) {
    size_t start = at;
    while (at < length && text[at] >= 'a' && text[at] <= 'z') at++;
    if (at == start || at == length || text[at] != '=') continue;
    settings *entry = calloc(1, sizeof *entry + at - start + 1);
    if (!entry) break;
    memcpy(entry->name, text + start, at - start);
    while (++at < length && text[at] >= '0' && text[at] <= '9') entry->value = entry->value * 10 + (text[at] - '0');
    entry->next = list;
    list = entry;
  }
  return list;
}

void settings_free(settings *list) {
  while (list) {
    settings *next = list->next;
    free(list);
    list = next;
  }
}
