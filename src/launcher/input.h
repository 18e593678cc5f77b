/* Gives several runs of a command the same standard input. */
#pragma once

#include "util/error.h"

#include <sys/types.h>

struct input {
    off_t start; /* of a file that can be rewound; -1 for a pipe */
    int spool;   /* what has come through the pipe so far; -1 if there is none */
    int file;    /* for the run under way; -1 for our own */
    int control; /* closing it ends the pump */
    pid_t pump;
};

bool input_open(struct input *input, struct error *error);

/* A terminal is passed on only if `interactive`: otherwise the user would not see what is asked. */
bool input_begin_run(struct input *input, bool interactive, struct error *error);
void input_end_run(struct input *input);
void input_close(struct input *input);
