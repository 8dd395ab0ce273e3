/* Uses names that the system's headers, or the other file, also use. */
typedef unsigned char uint;
typedef int bool;
struct state { int a; };
enum mode { EOF, OPEN };
struct timeval { char own; int errno; };

int getline(char *line, uint limit) { return limit; }
int first(struct state state, enum mode mode, bool stdin, struct timeval when) { return state.a; }
