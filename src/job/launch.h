/* A launch: one command, recorded into a trace directory. The launcher makes it, or else the job's first
 * process. */
#pragma once

#include "job/attempts.h"
#include "job/process.h"
#include "trace/state.h"
#include "util/error.h"

enum {
    RECIPE_ID_SIZE = 33
};

struct launch {
    char path[PATH_MAX];         /* of its file; absolute */
    char recipe[RECIPE_ID_SIZE]; /* see recipes.h; empty if it has none */
    bool made_directory;
    struct attempt_identity attempt;
};

struct launch_request {
    const char *directory;
    char *const *command;
    long steps;             /* 0 for all */
    const char *unobserved; /* why the library will not get into the command, or NULL */
    /* Other launches that have recorded no op do not count as another run. Without a launcher, every command
     * of a pipeline or a shell session makes one. */
    bool ignore_idle;
    bool disposable;              /* it will never be rerun, and needs no recipe */
    char *const *rerun_command;   /* if that is not `command` */
    const char *const *variables; /* entries that the command gets beside our own, or NULL */
};

/* Fails unless the directory is new, empty, or holds only other ranks and attempts of the same job. */
bool launch_begin(struct launch *launch, const struct launch_request *request, struct error *error);

/* Takes back a launch whose command never started. */
void launch_cancel(const struct launch *launch);

/* Records how the command ended, and how many files its processes wrote. Async-signal-safe. */
void launch_end(const char *launch_path, enum ending ending, int status);

/* Records that the launch is about to run a program, if that is one of trace/wrappers.h. Async-signal-safe.
 */
void launch_note_program(const char *launch_path, const char *program);

enum launch_reach {
    OWN_PROCESSES,
    OTHER_PROCESSES /* under the job's other launches */
};

/* Calls `visit` with the state of each such process's file. Async-signal-safe. */
void launch_visit(const char *launch_path, enum launch_reach reach,
                  void (*visit)(void *context, const struct file_state *state), void *context);
