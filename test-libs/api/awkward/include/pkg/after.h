/* Needs core.h first, and names more functions, so it is tried first. */
int pkg_skip(pkg_reader *reader, uint32_t count);
int pkg_tell(pkg_reader *reader);
int pkg_rewind(pkg_reader *reader);
int pkg_peek(pkg_reader *reader);
