/* A C header with no extern "C". */
int plain_sum(const int *values, int count);
