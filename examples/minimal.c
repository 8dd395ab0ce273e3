/* Fuzzes quoter_escape.
 */
#include <lib.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 1 << 20) return 0;
    quoter *q = NULL;
    static const quote_style style_choices[] = {QUOTE_CSV, QUOTE_SHELL, QUOTE_XML};

    if (!(q = quoter_new())) goto done;
    quoter_set_style(q, style_choices[size % 3]);
    quoter_escape(q, (const char *)data, size);

done:
    if (q) quoter_free(q);
    return 0;
}
