/* A command that is being run, as the parts of the launcher share it. */
#pragma once

#include "launcher/launcher.h"
#include "notebook/notebook.h"

#include <signal.h>

struct running {
    const struct run_request *request;
    struct launch launch;
    char library[PATH_MAX];
    int library_file; /* open if `library` leads through it */
    sigset_t watched, old_mask;
    struct sigaction old_child_action;
    pid_t child;
    struct bystanders bystanders;
    struct execution execution;
    struct arena arena;
    LIST(const char *) variables; /* those that the request stands for */
};

/* environment.c */
bool prepare_library(struct running *running, struct error *error);
void list_variables(struct running *running);
void set_environment(const struct running *running);

/* latecomers.c. Times are by launcher_clock. */
struct latecomers {
    double started, arrived; /* when the command started, and when its ranks had first made their steps */
    double last_news, next_look;
    size_t ranks;
    bool told;
};

/* Whether the job should run on, for a rank that has not begun to train. */
bool latecomers_awaited(const struct running *running, struct latecomers *late);

/* signals.c */
void watch_signals(struct running *running);
void restore_signals(const struct running *running);
void pass_signal_on(const struct running *running, const siginfo_t *signal, struct run_result *result);
void note_signal(struct running *running, int number);
