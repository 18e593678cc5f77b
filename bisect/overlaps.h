/* How two operands lie to each other in one storage. */
#pragma once

#include "trace/trace.h"

static inline int64_t operand_low(const struct operand *operand)
{
    return (int64_t)operand->offset + operand->form->low;
}

static inline int64_t operand_high(const struct operand *operand)
{
    return (int64_t)operand->offset + operand->form->high;
}

bool operands_same_view(const struct operand *a, const struct operand *b);
bool operand_covers(const struct operand *later, const struct operand *earlier);

/* Errs towards true, but does tell apart blocks of columns in one matrix. */
bool operands_overlap(const struct operand *a, const struct operand *b);

bool form_is_row_major(const struct form *form);

/* Whether their digests are of the same bytes in the same order. */
bool operands_coincide(const struct operand *a, const struct operand *b);
