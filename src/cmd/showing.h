/* Reads what `show` needs of a trace, which may be too large to hold. */
#pragma once

#include "cmd/options.h"
#include "trace/trace.h"

/* Starts zeroed. */
struct showing {
    struct pool pool;
    struct trace *notes; /* NULL if the trace was read whole */
    struct trace *trace; /* else it has only the ops that pass the filter, or that the summary speaks of */
};

/* `filter` may be NULL. Call showing_free in any case. */
bool showing_read(struct showing *showing, const char *directory, bool whole, const struct op_filter *filter,
                  struct error *error);
void showing_free(struct showing *showing);
