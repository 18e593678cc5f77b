/* What `--detail step` digests of each step. */
#pragma once

#include "trace/trace.h"

/* In the order of a step. */
enum part {
    PART_BATCH,
    PART_ARRAYS,
    PART_LOSS,
    PART_WEIGHTS,
    PART_GENERATOR,
    PARTS
};

static inline enum part part_of(const struct traced_op *op, const struct form *form)
{
    return form->role == ROLE_GENERATOR   ? PART_GENERATOR
           : op_is_record(op)             ? PART_ARRAYS
           : form->flags & OPERAND_LOSS   ? PART_LOSS
           : form->flags & OPERAND_WEIGHT ? PART_WEIGHTS
                                          : PART_BATCH;
}
