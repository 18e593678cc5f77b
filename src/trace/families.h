/* Each launch of a trace with its processes, found in one pass: a job may have thousands of both. */
#pragma once

#include "trace/trace.h"

struct family {
    const struct trace_file *launch; /* NULL if its file is missing */
    LIST(size_t) processes;          /* their indexes */
    size_t aside;                    /* how many more are of other attempts */
    bool made_its_steps;             /* one of them reached --steps */
};

struct families {
    struct map by_launch;
    LIST(struct family *) all;
};

struct families families_find(const struct trace *trace);
void families_free(struct families *families);

/* Of a launch or a process; an empty one if the trace has neither it nor its kin. */
const struct family *family_of(const struct families *families, const struct trace_file *file);
