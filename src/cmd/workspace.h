/* The directory in which a command keeps the traces and the output of the runs that it makes. */
#pragma once

#include "util/error.h"

#include <limits.h>

struct workspace {
    char path[PATH_MAX];
    bool temporary;
};

/* `directory` must be new or empty; with NULL, a temporary one is made. */
bool workspace_open(struct workspace *workspace, const char *directory, struct error *error);

/* Deletes the directory if it is temporary; returns whether it was. */
bool workspace_discard(const struct workspace *workspace);
