/* Runs a command under the library. */
#pragma once

#include "job/launch.h"
#include "util/memory.h"

struct run_request {
    const char *directory;
    char *const *command;
    char *const *rerun_command; /* as it was given, if `command` has {run} filled in; or NULL */
    long steps;                 /* 0 for all */
    bool sketch;
    const char *replay;   /* or NULL */
    int input, output;    /* for its standard input, and its standard output and error; -1 to pass ours on */
    const char *progress; /* the label of a progress line, or NULL for none */
    long seconds;         /* after which the command is killed; 0 for never */
    bool untraced;        /* run it without the library */
    bool unrecorded;      /* with the library, which records nothing */
    const char *const
        *variables; /* further "NAME=VALUE" entries for the library; ends with NULL, or is NULL */
    int cpus;       /* how many it may use; 0 for all */
    bool contained; /* an interruption or a timeout ends every process under it */
    bool (*should_stop)(void *watcher); /* asked now and then, to end it as `steps` would; or NULL */
    void *watcher;
    bool disposable; /* it will never be rerun */
};

enum run_failure {
    RUN_NO_FAILURE,
    RUN_CANNOT_RECORD,
    RUN_CANNOT_EXECUTE,
    RUN_NOT_FOUND
};

struct run_result {
    enum ending ending; /* ENDING_EXIT, ENDING_SIGNAL or ENDING_STEPS */
    int status;
    bool timed_out;
    int interruption; /* a signal that asked ndbisect itself to end meanwhile, or 0 */
    int last_signal;  /* that, or one that may have warned the command */
    size_t processes; /* that recorded ops */
    uint64_t steps;
    double seconds;
    char recipe[RECIPE_ID_SIZE];
    int failure; /* the errno that stopped recording, or 0 */
};

enum run_failure launcher_run(const struct run_request *request, struct run_result *result,
                              struct error *error);

/* Seconds since some fixed moment. */
double launcher_clock(void);

/* pruning.c */
void recipes_prune(void);

/* Ends this process by a signal, as if it had never been caught. */
_Noreturn void launcher_die(int signal_number);

/* library.c: the path of libndbisect.so, beside this program or where it was installed with it. */
bool library_find(char path[PATH_MAX], struct error *error);

/* The same for an LD_PRELOAD that outlasts this process: a path that it cannot name gives way to a link in
 * the user's state directory, if one can be made. */
bool library_find_for_preload(char path[PATH_MAX], struct error *error);

/* The folder that holds the Python package, likewise. */
bool python_package_find(char path[PATH_MAX], struct error *error);

/* The folder that holds ndbisect.h, likewise. */
bool header_find(char path[PATH_MAX], struct error *error);

/* LD_PRELOAD splits at spaces and colons, expands dollars, and has no way to quote them. */
bool preload_can_name(const char *path);

/* program.c: the executable file that a command's name stands for. */
bool program_find(const char *name, char path[PATH_MAX]);

/* Why LD_PRELOAD will have no effect on a command; false if it will. */
bool program_unobservable(const char *name, struct error *reason);

/* descendants.c: the children that this process had before it started a command, such as the tee of
 * `ndbisect trace ... > >(tee log)`. */
struct bystanders {
    LIST(pid_t) pids;
};

void bystanders_find(struct bystanders *bystanders);

struct pids {
    pid_t *items;
    size_t count, capacity;
};

/* All other children of this process, and theirs; parents first. The caller frees `items`. */
struct pids descendants_list(const struct bystanders *bystanders);

/* Ends those; politely at first. */
void descendants_end(const struct bystanders *bystanders);
