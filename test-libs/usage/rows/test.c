#include "lib.h"

#include <stdlib.h>

static int fill(unsigned width) {
    sheet *s = sheet_new(width);
    void *row = calloc(1, sheet_row_bytes(s));
    for (size_t y = 0; y < 300; y++) sheet_put(s, row, y);
    int status = sheet_finish(s);
    free(row);
    sheet_free(s);
    return status;
}

int main(void) {
    note *list = note_list(3);
    int last = note_mark(list->next->next);
    note_free(list);
    job by_hand = {0};
    outline_measure(&by_hand.shape, 3);
    job_run(&by_hand);
    return fill(1) || fill(2) || last != 1;
}
