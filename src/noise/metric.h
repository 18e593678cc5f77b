/* Finds a number in what a program printed. */
#pragma once

#include "util/error.h"

#include <regex.h>

enum {
    METRIC_GROUPS = 32
};

struct metric {
    const char *pattern;
    regex_t regex;
    size_t group; /* that holds the number */
    bool lazy;    /* the shortest match is wanted */
};

/* pattern.c: takes an extended regular expression with Perl's usual shorthands, or a plain label. */
bool metric_compile(struct metric *metric, const char *pattern, struct error *error);
void metric_free(struct metric *metric);

/* From the last match in the file; it must be a finite number. The error is a clause about "its output". */
bool metric_read(const struct metric *metric, const char *path, double *value, struct error *error);
