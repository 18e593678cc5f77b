/* The header of a trace file: how far its process has come, and how it ended. Other processes read and mark
 * it, so these functions work by path; they are async-signal-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TRACE_SUFFIX ".ndt"

enum {
    TRACE_VERSION = 1
};

enum file_role {
    FILE_LAUNCH = 1, /* the command that was run; holds only notes */
    FILE_PROCESS = 2 /* the ops of one process */
};

/* Traces store these numbers: only ever append. */
enum ending {
    ENDING_NONE,   /* still running, or killed */
    ENDING_EXIT,   /* with a status */
    ENDING_SIGNAL, /* with its number */
    ENDING_EXEC,
    ENDING_BY_JOB, /* told to end by another process of the job */
    ENDING_STEPS,  /* reached --steps */
    ENDING_COUNT
};

struct file_state {
    uint32_t version;
    enum file_role role;
    uint64_t length;
    enum ending ending;
    int status;
    /* A process: 0 until it starts to train, then 1 + its finished steps. A launch: its process files, once
     * ended. */
    uint64_t progress;
    bool pending; /* ops have run that are not in the file yet */
    int failure;
    int child_signal; /* of a launch: one that a process under it died of, as its parent saw; or 0 */
    /* The file holds a value that only a later writer knows, which was read as a stand-in. */
    bool unfamiliar;
};

enum file_verdict {
    FILE_GOOD,
    FILE_UNREADABLE, /* see errno */
    FILE_FOREIGN,
    FILE_NEWER,
    FILE_DAMAGED
};

enum file_verdict trace_read_state(const char *path, struct file_state *state);

/* ENDING_STEPS is final, since whatever follows it is the launcher's doing. */
bool trace_mark_ending(const char *path, enum ending ending, int status);

/* Whether a launch began with that note. This one is not async-signal-safe. */
bool trace_has_note(const char *path, const char *key, const char *value);

bool trace_mark_progress(const char *path, uint64_t progress);
bool trace_mark_failure(const char *path, int error_number);
bool trace_mark_child_signal(const char *path, int signal);

/* A header that stays mapped can still be marked once the process has run out of descriptors, or given up the
 * right to open the file. NULL if the file is not a good one. */
struct file_header *header_map(const char *path);

/* False if it had that failure already. */
bool header_set_failure(struct file_header *header, int error_number);
