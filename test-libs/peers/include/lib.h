/* Objects that are all valid, and a bug between each two of a sort. */
#ifndef PEERS_H
#define PEERS_H
#include <stddef.h>

typedef struct memo memo;

memo *memo_new(void);
/* Returns an independent copy, which the caller frees. */
memo *memo_copy(const memo *m);
void memo_free(memo *m);
int memo_set_title(memo *m, const char *title);
int memo_add_tag(memo *m, const char *tag);
size_t memo_length(const memo *m);

typedef struct bag bag;

bag *bag_new(void);
void bag_free(bag *b);
int bag_add(bag *b, int value);
/* Returns 1 if the value is there. */
int bag_has(bag *b, int value);
void bag_clear(bag *b);
/* Moves every item of from to the end of to. Both bags stay usable. */
void bag_pour(bag *to, bag *from);
void bag_pour_by_reference(bag *to, bag *from);
int bag_refill(bag *to, bag *from);

typedef struct style style;
typedef struct page page;

style *style_new(void);
void style_free(style *s);
/* The prefix must be text. */
int style_set_prefix(style *s, const char *prefix);
page *page_new(void);
void page_free(page *p);
int page_set_text(page *p, const char *text);
/* Returns the length of the page as the style shows it. */
long page_render(page *p, const style *s);

typedef struct view view;

view *view_of(const char *text);
void view_free(view *v);
void view_drop(view *v, int n);
int view_sum(const view *v);

int tone_sum(int rate);
#endif
