/* What kind of MPI call an op is, and which calls of other ranks it meets. */
#pragma once

#include "trace/mpi_names.h"
#include "trace/trace.h"

enum message_kind {
    MESSAGE_COLLECTIVE,
    MESSAGE_SEND,
    MESSAGE_RECEIVE,
    MESSAGE_NONE
};

/* NULL if it has none of that name. */
const struct operand *op_operand_named(const struct traced_op *op, const char *name);

enum message_kind mpi_call_kind(const struct traced_op *op);

/* The nth call of a rank with some key goes with the nth of the others. */
uint64_t mpi_call_key(const struct traced_op *op, enum message_kind kind, int rank);

/* A hash of its communicator's members; 0 for all ranks. */
uint64_t mpi_call_group(const struct traced_op *op);

/* Whether it is a blocking collective of all ranks. */
bool mpi_call_ends_round(const struct traced_op *op);
