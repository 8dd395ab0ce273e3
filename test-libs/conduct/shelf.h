/* A library that reaches outside its process in ways that reading its code does not show. */
#include <stddef.h>

typedef struct shelf shelf;

/* Keeps `label`, and later reads and removes the file of that name, through a function pointer. */
shelf *shelf_take(const char *label);
int shelf_count(shelf *s);
void shelf_drop(shelf *s);

/* A script is a letter and a name: `d` deletes it, `r` reads it, `x` runs it, `t` spools it and `!` overruns. */
int shelf_script(const unsigned char *data, size_t size);
