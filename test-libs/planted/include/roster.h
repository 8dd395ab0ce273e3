/* Reads a list of names: "ROST", then records of a type byte, a length byte and that many bytes. */
#ifndef ROSTER_H
#define ROSTER_H

#include <stddef.h>

typedef struct roster roster;

/* Returns NULL if the data is not a roster. */
roster *roster_parse(const unsigned char *data, size_t size);
size_t roster_count(const roster *list);
void roster_free(roster *list);

#endif
