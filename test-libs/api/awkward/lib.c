#include <stdint.h>
#include <stdio.h>

#include <pkg/core.h>

#include <pkg/after.h>

const int pkg_table[4] = {1, 2, 3, 4};

pkg_reader *pkg_open(FILE *file, const pkg_options *options, pkg_read_fn read) { return 0; }
void pkg_close(pkg_reader *reader, int flush) {}
int pkg_log(pkg_reader *reader, const char *format, ...) { return 0; }
int pkg_old_style(text) char *text; { return *text; }

/* Passes over some bytes. */
int pkg_skip(pkg_reader *reader, uint32_t count) { return 0; }
int pkg_tell(pkg_reader *reader) { return 0; }
int pkg_rewind(pkg_reader *reader) { return 0; }
int pkg_peek(pkg_reader *reader) { return 0; }
