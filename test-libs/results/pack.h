#include <stddef.h>

/* Run-length coding. Both return the length written, or -1 if it does not fit or the input is not valid. */
long pack_encode(const unsigned char *data, size_t size, unsigned char *out, size_t capacity);
long pack_decode(const unsigned char *data, size_t size, unsigned char *out, size_t capacity);

/* A list of words, separated by commas. A backslash takes the next character as it is. */
typedef struct pack_list pack_list;
pack_list *pack_list_parse(const char *text);
/* The caller must free the result with free(). */
char *pack_list_print(const pack_list *list);
void pack_list_free(pack_list *list);

/* Checks that every comment in a text is closed. */
typedef struct pack_scanner pack_scanner;
pack_scanner *pack_scanner_new(void);
/* Feeds the next chunk. Returns 0, or -1 on error. */
int pack_scanner_feed(pack_scanner *scanner, const char *data, size_t size);
/* Makes the scanner ready for another text. */
void pack_scanner_reset(pack_scanner *scanner);
void pack_scanner_free(pack_scanner *scanner);
