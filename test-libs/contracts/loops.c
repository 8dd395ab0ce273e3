#include "loops.h"

#include <poll.h>

static int pending;

int hub_poll(int timeout) { return pending ? poll(0, 0, timeout) : 0; }
int hub_run(int how) { return hub_poll(how & HUB_RUN_NOWAIT ? 0 : -1); }
int hub_dispatch(void) { return hub_run(0); }
int tally_run(int x) { return pending = x; }
