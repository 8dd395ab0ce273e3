#include "jar.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static jmp_buf back;
static int jump(void *user, char *into, int room) { longjmp(back, 1); }
static int die(void *user, char *into, int room) { return raise(SIGKILL); }

int main(void) {
    jar *j;
    jar_open(&j, 0);
    if (!setjmp(back)) jar_fill(j, jump, 0);
    if (!fork()) jar_fill(j, die, 0);
    wait(0);
    for (int round = 0; round < 100000; round++) jar_set(j, round);
    jar_close(j);
}
