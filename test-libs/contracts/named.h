#include <stddef.h>
typedef struct pool pool;
typedef struct table table;
pool *pool_new(void);
void pool_ref(pool *p);
void pool_unref(pool *p);
void pool_free(pool *p);
table *table_new(pool *p);
void table_free(table *t);
void *table_iter(table *t);
int table_iter_value(void *iter);
int text_search(const char *text, const char *end, const char *start);
typedef void *layer;
int layers_sum(layer all[], int count);
int pools_sum(pool *const three[3]);
