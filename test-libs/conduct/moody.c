/* A parser that behaves badly in the way that a macro chooses. With OVERRUN, a leading `B` reads past the data. */
#include "moody.h"
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef HANGS
__attribute__((constructor)) static void hang(void) {
    for (;;) pause();
}
#endif

#ifdef STARTS
static int started;
void moody_init(void) {
    if (started++) syscall(SYS_exit_group, 3);
}
#endif

int helper(int);

int moody_parse(const unsigned char *data, size_t size) {
    static int calls;
    calls++;
#ifdef SLOW_START
    for (clock_t start = clock(); calls == 1 && clock() - start < CLOCKS_PER_SEC / 1000 * SLOW_START;) {}
#endif
#ifdef ONCE
    if (calls == 2) syscall(SYS_exit_group, 3);
#endif
#ifdef CLOSES
    if (calls == 1) fclose(stderr);
    for (int fd = 0; calls == 1 && fd < 1024; fd++) close(fd);
#endif
#ifdef HELPED
    if (size == 1) return helper(data[0]);
#endif
    if (size < 2 || data[0] != 'B') return 0;
#ifdef OVERRUN
    return data[size];
#else
    return data[1];
#endif
}
