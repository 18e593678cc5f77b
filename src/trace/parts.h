/* What `--detail step` digests of each step. */
#pragma once

#include "trace/extent.h"
#include "trace/trace.h"

#include <string.h>

/* In the order of a step. */
enum part {
    PART_BATCH,
    PART_ARRAYS,
    PART_LOSS,
    PART_WEIGHTS,
    PART_BUFFERS,
    PART_GENERATOR,
    PARTS
};

static inline enum part part_of(const struct traced_op *op, const struct form *form)
{
    return form->role == ROLE_GENERATOR                   ? PART_GENERATOR
           : op_is_record(op)                             ? PART_ARRAYS
           : form->flags & OPERAND_LOSS                   ? PART_LOSS
           : form->flags & OPERAND_WEIGHT                 ? PART_WEIGHTS
           : strcmp(op->info->name, SUMMARY_BUFFERS) == 0 ? PART_BUFFERS
                                                          : PART_BATCH;
}

/* Whether the op holds what the probe came by beside the step's own update. One run may have more of that
 * without differing: it depends on which variables there are, and on when the garbage is collected. */
static inline bool is_incidental(const struct traced_op *op)
{
    return strcmp(op->info->name, SUMMARY_BUFFERS) == 0 || strcmp(op->info->name, SUMMARY_OTHER_WEIGHTS) == 0;
}
