#include <stddef.h>

typedef const struct codec codec;
typedef struct { codec *codec; struct film *film; } player;
typedef struct { int number; } frame;
typedef const void *frame_iter;

codec *codec_plain(void);
codec *codec_runs(void);
int player_init(player *p, codec *c);
int player_feed(player *p, const unsigned char *data, size_t size);
const frame *player_frame(player *p, frame_iter *iter);
void player_destroy(player *p);

typedef struct sheet sheet;
sheet *sheet_open(const unsigned char *data, size_t size);
void sheet_set_width(sheet *s, unsigned char width);
void sheet_set_ink(sheet *s, unsigned char ink);
size_t sheet_row_size(const sheet *s);
int sheet_read_row(sheet *s, void *out, unsigned row);
void sheet_free(sheet *s);

typedef struct arena arena;
arena *arena_newroot(void *(*allocate)(void *, void *, size_t, size_t));
void arena_close(arena *a);
