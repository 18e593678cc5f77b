/* Shows what one trace holds. */
#pragma once

#include "trace/coverage.h"

/* A negative number or NULL lets everything through. Texts match as substrings, or as globs if they hold * or
 * ?. */
struct op_filter {
    long step, rank;
    const char *op, *layer;
};

bool filter_passes(const struct op_filter *filter, const struct trace_file *process,
                   const struct traced_op *op);

/* With a filter, the ops that pass it are listed. */
void listing_print_text(const struct trace *trace, const struct op_filter *filter);
void listing_print_json(const struct trace *trace, const struct op_filter *filter);

/* listing_regions.c: the rows for a trace's named regions. */
void listing_print_regions(struct arena *arena, const struct trace *trace);

/* "torch 2.9.0, TensorFlow 2.19.1", or NULL if no probe attached. */
const char *listing_notes(struct arena *arena, const struct trace *trace, const char *prefix,
                          const char *joiner);

/* "3 calls of aten::mm, on a sparse tensor" */
const char *listing_gap(struct arena *arena, const struct gap *gap);

/* A call or a kernel with its settings, on one line. */
const char *listing_child(struct arena *arena, const struct child *child);
