/* A library for the instrumentation tests. A line's comment names it for them. */
#include <stdlib.h>

volatile int sink;

static void on_even(int n) { sink += n; }
static void on_odd(int n) { sink -= n; }
void (*volatile handlers[2])(int) = {on_even, on_odd};

__attribute__((noinline)) static void helper(void) { sink = 7; }

int classify(int n) {
  if (n == 0x1234abcd) { /* magic */
    helper();
    return 1;
  }
  for (int i = 0; i < (n & 7); i++) handlers[i & 1](i);
  switch (n) {
  case 30: sink += 3; break;
  case 10: sink *= 5; sink++; break;
  case 20: helper(); break;
  }
  return 0;
}

int count_to(int n) {
  for (int i = 0; i < n; i++) sink++;
  return 0;
}

int interpret(int n) {
  static void *const operations[] = {&&add, &&stop};
add:
  sink += n--;
  goto *operations[n < 3];
stop:
  return 0;
}

int three_of_four(int size) {
  unsigned *volatile key = calloc(size, 1);
  return *key & 0xffffff;
}

int over_read(int n) {
  volatile char *bytes = calloc(n, 1);
  int past = bytes[n];
  free((void *)bytes);
  return past;
}

static int started;
__attribute__((constructor)) static void start(void) { started = sink + 1; }

int main(void) { return !started; }
