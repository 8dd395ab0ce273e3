/* Two routes, each with a branch that no input can take. */
volatile int never, sink;

void route_a(void) {
  if (never) sink += 1;
}

void route_b(void) {
  if (never) sink += 2;
}
