#include <stddef.h>

typedef struct sheet sheet;
typedef struct note { struct note *next; int mark; } note;

sheet *sheet_new(unsigned width);
size_t sheet_row_bytes(const sheet *s);
int sheet_put(sheet *s, const void *buffer, size_t size);
int sheet_finish(sheet *s);
void sheet_free(sheet *s);

note *note_list(int count);
int note_mark(const note *n);
void note_free(note *n);

typedef struct { int width; } outline;
typedef struct { outline shape; char *scratch; int runs; } job;
void outline_measure(outline *o, int width);
int job_start(job *j);
int job_run(job *j);
void job_end(job *j);
