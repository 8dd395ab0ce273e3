// A driver and library in one, which fails in whichever way its input names. It tests the runtime and the sandbox.
// An input is a word between angle brackets, such as "<overflow>", and then that word's argument.
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <utime.h>

#include <stdexcept>

extern "C" void fuzzwright_note(uint32_t tag, uint32_t key, uint64_t value, const void *address, size_t size);
enum { CALL = 1, RETURN = 2, OUTPUT = 3, RESULT = 9, WITH_BYTES = 0x100 };

char table[12];
static char *volatile escaped;
static volatile int zero, runs;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

extern "C" {
static inline __attribute__((always_inline)) int peek(const char *block, int index) { return block[index]; }
__attribute__((noinline)) char *make_block(void) { return escaped = (char *)calloc(10, 1); }
__attribute__((noinline)) void drop_block(char *block) { free(block); }
__attribute__((noinline)) int read_block(const char *block, int index) { return peek(block, index + zero); }
__attribute__((noinline)) void spin(void) {
  while (!zero) drop_block(make_block());
}
__attribute__((noinline)) int recurse(int depth) {
  char frame[64];
  escaped = frame;
  return zero ? 0 : recurse(depth + 1) + read_block(frame, 0);
}
__attribute__((noinline)) void use_stack(int index) {
  char local[24] = {0};
  escaped = local;
  escaped[index] = 1;
}
__attribute__((noinline)) void give_up(int status) { exit(status); }
}

static void *crash_thread(void *) { return (void *)(intptr_t)read_block(make_block(), 10); }
static void *quiet_thread(void *) { return NULL; }

static void *idle_thread(void *) { return (void *)(intptr_t)pause(); }

// Keeps every block reachable, so that none can be freed as a leak.
static void hoard(void) {
  static void *volatile newest;
  void **block = (void **)malloc(1 << 20);
  memset(block, 1, 1 << 20);
  *block = newest;
  newest = block;
}

static int in_thread(void *(*work)(void *)) {
  pthread_t thread;
  return pthread_create(&thread, NULL, work, NULL) ? -1 : pthread_join(thread, NULL);
}

static int connect_to(int port) {
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  return fd < 0 ? -1 : connect(fd, (sockaddr *)&address, sizeof address);
}

static int fill(const char *path, int megabytes) {
  static char chunk[1 << 20];
  int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
  while (fd >= 0 && megabytes--)
    if (write(fd, chunk, sizeof chunk) < 0) return -1;
  return fd < 0 ? -1 : close(fd);
}

static int fork_once(void) {
  int pid = fork();
  if (pid == 0) syscall(SYS_exit_group, 0);
  return pid < 0 ? -1 : waitpid(pid, NULL, 0);
}

// Writes a byte to a stream, and reads it back from the file of this name, or else from the stream.
static int round_trip(FILE *stream, const char *name) {
  if (!stream || fputc('x', stream) < 0 || fseek(stream, 0, SEEK_SET)) return -1;
  FILE *again = name ? fopen(name, "r") : stream;
  return again ? fgetc(again) : -1;
}

// Returns a negative number if the system refused.
static long act(const char *word, const char *argument) {
#define ON(name) if (!strcmp(word, name))
  ON("overflow") return read_block(make_block(), 10);
  ON("memcpy") return (long)memcpy(make_block(), argument, 40 + zero);
  ON("use-after-free") return drop_block(make_block()), read_block(escaped, 3);
  ON("double-free") drop_block(make_block()), drop_block(escaped);
  ON("bad-free") drop_block(make_block() + 1);
  ON("stack") use_stack(24 + zero);
  ON("global") return read_block(table, 12);
  ON("null") return read_block((char *)(intptr_t)zero, 8);
  ON("strlen") return strlen((char *)(intptr_t)zero);
  ON("divide") return runs / zero;
  ON("trap") __builtin_trap();
  ON("recurse") return recurse(0);
  ON("assert") assert(zero == 1 && "it's on purpose");
  ON("abort") abort();
  ON("throw") throw std::out_of_range("too far");
  ON("exit") give_up(3);
  ON("huge") escaped = (char *)malloc((size_t)3 << 30);
  ON("spin") spin();
  ON("block") for (;;) pause();
  ON("leak") for (int i = 0; i < 4; i++) make_block(), escaped = NULL;
  ON("leak-elsewhere") drop_block(make_block()), escaped = strdup(word), escaped = NULL;
  ON("crash-thread") return in_thread(crash_thread);
  ON("crash-locked") return pthread_mutex_lock(&lock), read_block(make_block(), 10);
  ON("output") for (int i = 0; i < 2; i++) fuzzwright_note(OUTPUT, 1, 0, "document" + 4 * i, 4);
  ON("hoard") hoard();
  ON("runs") return runs;
  ON("noise") for (int i = 0; i < 20000; i++) puts("out"), fputs("err\n", stderr);

  // Left out of the build that is fuzzed, so that these only ever get the arguments that a test chose.
#ifdef REACH_OUT
  ON("thread") return in_thread(quiet_thread);
  ON("threads") {
    pthread_t thread;
    for (int i = 0; i < 300; i++) pthread_create(&thread, NULL, idle_thread, NULL);
    for (;;) pause();
  }
  ON("await") {
    static volatile bool done;
    pthread_t thread;
    auto work = [](void *) -> void * {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, NULL);
      for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 10;) {}
      done = true;
      return NULL;
    };
    pthread_create(&thread, NULL, work, NULL);
    while (!done) usleep(20000);
    return pthread_join(thread, NULL);
  }
  ON("tmpfile") return round_trip(tmpfile(), NULL);
  ON("spool") return round_trip(fopen(argument, "w"), argument);
  ON("mkstemp") {
    char name[] = "/tmp/unruly-XXXXXX";
    return round_trip(fdopen(mkstemp(name), "w"), name) - unlink(name);
  }
  ON("mkdtemp") {
    char name[64] = "/tmp/unruly-XXXXXX";
    return mkdtemp(name) == name ? round_trip(fopen(strcat(name, "/file"), "w"), name) : -1;
  }
  ON("open-wild") return open((char *)(intptr_t)(zero + 8), O_RDONLY) < 0 ? -errno : 0;
  ON("closing") return fclose(stderr), closefrom(0), close(751), act(argument, "");
  ON("redirecting") return dup2(open("/dev/null", O_WRONLY), 2), act(argument, "");
  ON("stdin") return getchar();
  ON("read") return open(argument, O_RDONLY);
  ON("write") return fill(argument, 1);
  ON("fill") return fill(argument, 100);
  ON("truncate") return truncate(argument, 0);
  ON("open-truncating") return open(argument, O_RDONLY | O_TRUNC);
  ON("unlink") return unlink(argument);
  ON("rename") return rename(argument, "taken");
  ON("link") return link(argument, "linked") ? -1 : fill("linked", 1);
  ON("symlink") return symlink(argument, "alias") ? -1 : fill("alias", 1);
  ON("chmod") return chmod(argument, 0777);
  ON("fchmod") return fchmod(open(argument, O_RDONLY), 0777);
  ON("chown") return chown(argument, getuid(), getgid());
  ON("utime") return utime(argument, NULL);
  ON("mkdir") return mkdir(argument, 0700);
  ON("connect") return connect_to(atoi(argument));
  ON("fork") return fork_once();
  ON("system") return system("true") == 0 ? 0 : -1;
  ON("exec") return execl(argument, argument, (char *)NULL);
  ON("kill") return kill(atoi(argument), SIGTERM);
  ON("tgkill") return syscall(SYS_tgkill, atoi(argument), atoi(argument), SIGTERM);
#endif
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char text[512] = {0};
  memcpy(text, data, size < sizeof text ? size : sizeof text - 1);
  runs = runs + 1;
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&lock);
  // Stale red zones, left by an abandoned input, would make this crash.
  use_stack(zero);
  char *end = strchr(text, '>');
  if (text[0] != '<' || !end) return 0;
  *end = 0;
  fuzzwright_note(CALL, 7, 0, NULL, 0);
  long result = act(text + 1, end + 1);
  fuzzwright_note(RESULT | WITH_BYTES, 7, result, text + 1, strlen(text + 1));
  return 0;
}
