/* Fuzzes quoter_escape.
 *
 * An input is a document, so any sample file is a seed. An optional trailer sets the other arguments, and asks for
 * the optional calls. See fuzzwright.h for the format.
 *
 * Written by fuzzwright.
 */
#include <lib.h>

#include "fuzzwright.h"

static fw_status call_quoter_new(quoter **made) {
    fw_begin_call(CALL_quoter_new);
    quoter *result = quoter_new();
    if (fw_failed(!result)) return FW_FAILED;
    *made = result;
    return FW_OK;
}

static fw_status call_quoter_set_style(quoter *q) {
    fw_begin_call(CALL_quoter_set_style);
    static const int64_t style_choices[] = {QUOTE_PLAIN, QUOTE_CSV, QUOTE_SHELL, QUOTE_XML};
    quote_style style = (quote_style)fw_choice("style", style_choices, 4);
    int result = quoter_set_style(q, style);
    if (fw_failed(result != 0)) return FW_FAILED;
    return FW_OK;
}

static fw_status call_quoter_escape(quoter *q) {
    fw_begin_call(CALL_quoter_escape);
    fw_bytes text = fw_constant(fw_document("text"));
    const char *result = quoter_escape(q, text.data, text.size);
    if (fw_failed(!result)) return FW_FAILED;
    return FW_OK;
}

static void fuzz_quoter_escape(void) {
    quoter *q = NULL;

    if (call_quoter_new(&q) != FW_OK) goto done;
    if (fw_asked(CALL_quoter_set_style)) call_quoter_set_style(q);
    if (call_quoter_escape(q) != FW_OK) goto done;

done:
    if (q) quoter_free(q);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fw_begin_entry(data, size);
    fuzz_quoter_escape();
    fw_end();
    return 0;
}
