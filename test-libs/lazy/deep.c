/* One bug, behind three levels of pointers and a compared constant. The caller builds all three structs. */
#include <stdint.h>
#include <stdlib.h>

struct codec {
    uint32_t flags;
    uint32_t tag;
};

struct track {
    int64_t length;
    struct codec *codec;
};

struct movie {
    const char *title;
    struct track *track;
};

static __attribute__((noinline)) int codec_weight(const struct codec *codec) {
    volatile char *weights = calloc(4, 1);
    /* The bug: the last weight is at index 3. */
    int weight = weights[codec->tag == 0x7a3c91e5 ? 4 : 0];
    free((void *)weights);
    return weight;
}

int movie_weight(const struct movie *movie) {
    if (movie->track == NULL || movie->track->codec == NULL)
        return -1;
    return codec_weight(movie->track->codec);
}
