/* What the runtime's files share. Probes use probe.h instead. */
#pragma once

#include "runtime/probe.h"
#include "trace/writer.h"

#include <limits.h>
#include <stdatomic.h>

/* Fixed once the library has loaded. */
struct settings {
    bool traced; /* this process belongs to a launch */
    bool sketch;
    bool capture;
    bool selective; /* some ops may be left out */
    uint32_t steps; /* stop recording after so many; 0 for never */
    char launch_path[PATH_MAX];
};

extern struct settings settings;
extern atomic_bool recording;

/* start.c: a line on standard error. */
__attribute__((format(printf, 1, 2))) void runtime_warn(const char *format, ...);

void runtime_forked(void);

/* file.c: this process's trace file, which is made when first asked for. NULL once recording has failed. */
struct writer *file_writer(void);
const char *file_name(void);
int file_rank(void);
void file_fail(int error_number);
void file_forked(uint64_t next_order);

/* Waits a little for the digests that a GPU still owes. Async-signal-safe if it owes none, and does nothing
 * in the child of a vfork. */
void file_mark_ending(enum ending ending, int status);

/* facts.c: passes on what is known of the machine and the environment, as notes. */
void facts_gather(void (*note)(const char *key, const char *value));
void facts_gather_settings(void (*note)(const char *key, const char *value));

/* record.c */
void record_start(void);
uint64_t record_forked(void); /* returns the order of the next op */

struct op_stamp record_position(void); /* of the next op */

void record_flush_inflows(void);

/* marks.c */
void marks_start(void);
void marks_forked(void);
void marks_describe(void (*note)(const char *key, const char *value));
bool marks_want_rows(void); /* within a region that the user has named; not a test's */
bool marks_admit(void);     /* before an op or a step: false while recording is paused */

/* selection.c */
enum keeping {
    KEEP_ALL,
    KEEP_SUMMARY, /* of an op, only a loss and the weights that it writes */
    KEEP_NOTHING
};
bool selection_start(void); /* false, with a warning, if a variable is wrong */
void selection_set_rank(int rank);
void selection_describe(void (*note)(const char *key, const char *value));
void selection_check_size(struct writer *writer, uint32_t step);
void selection_forking(void);
void selection_stepped(uint32_t done);
enum keeping selection_now(void);

/* inflows.c */
void inflows_forking(void);
void inflows_forked(void);
bool inflows_await_op(void); /* whether some are still to be written, apart from a shell's or a tool's */
bool inflows_write(struct tail *tail);

/* device.c */
void device_finish(void);

/* sketches.c: valid until the thread's next call; NULL if memory is short. */
struct sketch_cache;
const struct sketch *sketch_cached(struct sketch_cache **cache, const struct tensor_view *tensor,
                                   struct digest digest);

/* endings.c */
void endings_start(void);

/* environment.c: what a child's environment needs if the child is to be traced. */
void environment_start(void);
void environment_set(const char *name, const char *value);

/* The bytes that environment_complete needs; 0 if nothing is missing. Neither function allocates. */
size_t environment_room(char *const environment[]);

/* A copy with what was missing, in `room`. Its new entries come last, from `*added` on. */
char **environment_complete(char *const environment[], void *room, char ***added);

/* waits.c */
void waits_note_status(int status);

/* library_list.c */
void library_list_start(void);

/* exec.c */
void exec_start(void);
