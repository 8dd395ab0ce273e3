#include <stddef.h>
#include <stdio.h>
#ifdef __cplusplus
extern "C" {
#endif

typedef struct jar jar;
typedef struct { int width, height; const char *label; } jar_options;
typedef struct jar_lid { int turns; } jar_lid;
typedef struct { jar_lid *lid; } jar_top;
typedef int jar_source(void *user, char *into, int room);

int jar_open(jar **out, const jar_options *options);
int jar_add(jar *j, const char *from, const char *to);
int jar_set(jar *j, int tag, ...);
int jar_fill(jar *j, jar_source *source, void *user);
int jar_load(jar *j, const char *path, FILE *stream);
jar_top *jar_top_of(jar *j);
int jar_turns(const jar_lid *lid);
void jar_unused(void);
void jar_close(jar *j);
static inline int jar_add_none(jar *j) { return jar_add(j, 0, 0); }

#ifdef __cplusplus
}
#endif
