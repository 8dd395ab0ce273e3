#include <stddef.h>
#include <stdint.h>

typedef struct thing thing;

#define KEY_A 301
#define KEY_B 302
#define KEY_C 305
#define KEY_D 310
#define KEY_E 311
#define KEY_F 320
#define KEY_G 321
#define KEY_H 400
#define KEY_I 401
#define OTHER_THING 301

thing *thing_new(void);
void thing_free(thing *t);
int by_cases(thing *t, int x, ...);
int by_table(thing *t, int x, ...);
int by_table_too(thing *t, int x, ...);
