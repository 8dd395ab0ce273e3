#include <stddef.h>
#include <stdint.h>

typedef struct thing thing;
typedef long (*mover)(void *user, void *p, long n);
typedef int (*asker)(void *user);

thing *first(const char *s, void *user, mover a, mover b, int64_t (*c)(void *, int64_t, int), int64_t (*d)(void *), asker e,
             asker f);
void thing_free(thing *t);
int second(const char *(*a)(void *, size_t *), void *user);
char *third(thing *t, int x);
int fourth(thing *t, int x, int y);
int fifth(thing *t, int x);
