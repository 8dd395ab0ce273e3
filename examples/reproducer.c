/* heap-buffer-overflow in emit_xml (lib.c:46).
 *
 * Build the library with -fsanitize=address too, and then:
 *   clang -g -fsanitize=address -I HEADERS reproducer.c LIBRARY.a && ./a.out
 */
#include <lib.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    quoter *q = NULL;
    void *text = memcpy(malloc(1), "\"", 1);

    if (!(q = quoter_new())) goto done;
    if (quoter_set_style(q, QUOTE_XML) != 0) goto done;
    quoter_escape(q, text, 1);

done:
    if (q) quoter_free(q);
    free(text);
    return 0;
}
