#define HUB_RUN_ONCE 1
#define HUB_RUN_NOWAIT 2

int hub_run(int how);
int hub_poll(int timeout);
int hub_dispatch(void);
int tally_run(int x);
