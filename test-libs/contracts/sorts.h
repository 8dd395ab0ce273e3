#include <stddef.h>

/* One type for two structs, released through a table. */
struct crate;
struct crate *crate_read_new(void);
int crate_read_limit(struct crate *c, int limit);
int crate_read_strictly(struct crate *c);
int crate_read_free(struct crate *c);
struct crate *crate_write_new(void);
int crate_write_level(struct crate *c, int level);
int crate_write_flat(struct crate *c);
int crate_write_free(struct crate *c);
int crate_errors(struct crate *c);

/* Memory from a table that callers may also fill. */
struct supply { void *(*take)(struct supply *, size_t); void (*give)(struct supply *, void *); };
void supply_wrap(struct supply *s);
struct note;
struct note *note_parse(struct supply *s, int first);
void note_drop(struct note *n, struct supply *s);

/* Two pairs for one type. */
struct site;
/* For a site with no lamp, see site_new_plot and site_done_plot. */
struct site *site_init_world(void);
void site_done_world(struct site *s);
struct site *site_new_plot(void);
void site_done_plot(struct site *s);
struct site *site_new_lit(void);
void site_free_lit(struct site *s);

struct plan { int size; char *text; };
int plan_init_checked(struct plan *p, int version);
static inline int plan_init(struct plan *p) { return plan_init_checked(p, 3); }
void plan_free(struct plan *p);
