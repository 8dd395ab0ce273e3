/* Stands in for libFuzzer: `probe N GATE` calls ENTRY(N), then prints what the instrumentation saw. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern uint8_t fuzzwright_trace_compares;
extern uint32_t fuzzwright_trace_hash;
int ENTRY(int);

static uint8_t *counters;
static size_t count;
static const uintptr_t *addresses;

void __sanitizer_cov_8bit_counters_init(uint8_t *start, uint8_t *end) { counters = start, count = end - start; }
void __sanitizer_cov_pcs_init(const uintptr_t *start, const uintptr_t *end) {
  addresses = start;
  printf("tables %zu %zu\n", count, (size_t)(end - start) / 2);
}
void __sanitizer_cov_trace_cmp4(uint32_t a, uint32_t b) { printf("compare %u %u\n", a, b); }
void __sanitizer_cov_trace_const_cmp4(uint32_t a, uint32_t b) { printf("constant %u %u\n", a, b); }
void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t *cases) {
  printf("switch %lu", value);
  for (uint64_t i = 0; i < cases[0]; i++) printf(" %lu", cases[2 + i]);
  printf("\n");
}

int main(int argc, char **argv) {
  memset(counters, 0, count);
  fuzzwright_trace_compares = atoi(argv[2]);
  fuzzwright_trace_hash = 1;
  ENTRY(atoi(argv[1]));
  printf("hash %u\n", fuzzwright_trace_hash & 0xffff);
  for (size_t i = 0; i < count; i++)
    printf("counter %u %lu %lu\n", counters[i], addresses[2 * i], addresses[2 * i + 1]);
}
