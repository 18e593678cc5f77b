/* A trace as the command line names it: DIR, or DIR:REGION, where an archive may stand for DIR. */
#pragma once

#include "trace/named_regions.h"

struct trace_operand {
    const char *directory;
    const char *region; /* or NULL */
};

/* Both parts may hold colons: the directory is the longest start of the word that names one. */
struct trace_operand operand_split(struct pool *pool, const char *word);

/* Fails, and lists the trace's regions, if that one is unknown or still open. */
const struct named_region *operand_region(const struct trace *trace, const char *name, struct error *error);
