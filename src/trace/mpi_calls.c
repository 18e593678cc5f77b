#include "trace/mpi_calls.h"

#include "util/hash.h"

const struct operand *op_operand_named(const struct traced_op *op, const char *name)
{
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (strcmp(op->operands[i].form->name, name) == 0)
            return &op->operands[i];
    return NULL;
}

static uint64_t number_of(const struct traced_op *op, const char *name)
{
    const struct operand *operand = op_operand_named(op, name);
    return operand ? operand->digest.low : 0;
}

enum message_kind mpi_call_kind(const struct traced_op *op)
{
    if (op->info->kind != OP_COLLECTIVE || !op_is_native(op) || op->place ||
        !op_operand_named(op, MPI_GROUP_ARGUMENT))
        return MESSAGE_NONE;
    return op_operand_named(op, MPI_DESTINATION_ARGUMENT) ? MESSAGE_SEND
           : op_operand_named(op, MPI_SOURCE_ARGUMENT)    ? MESSAGE_RECEIVE
                                                          : MESSAGE_COLLECTIVE;
}

uint64_t mpi_call_group(const struct traced_op *op)
{
    return number_of(op, MPI_GROUP_ARGUMENT);
}

static uint64_t matched(const struct traced_op *op, const char *output, const char *argument)
{
    return number_of(op, op_operand_named(op, output) ? output : argument);
}

/* Receives complete in any order, but each holds the bytes that were sent. */
static uint64_t envelope_key(const struct traced_op *op, bool sends, uint64_t own)
{
    uint64_t key =
        hash_mix(mpi_call_group(op), sends ? own : matched(op, MPI_MATCHED_SOURCE, MPI_SOURCE_ARGUMENT));
    key = hash_mix(key, sends ? number_of(op, MPI_DESTINATION_ARGUMENT) : own);
    key = hash_mix(key, matched(op, MPI_MATCHED_TAG, MPI_TAG_ARGUMENT));
    const struct operand *data = op_operand_named(op, sends ? MPI_INPUT : MPI_OUTPUT);
    return data && operand_hashed(data) ? hash_mix(hash_mix(key, data->digest.low), data->digest.high) : key;
}

uint64_t mpi_call_key(const struct traced_op *op, enum message_kind kind, int rank)
{
    if (kind != MESSAGE_COLLECTIVE)
        return envelope_key(op, kind == MESSAGE_SEND, (uint64_t)rank);
    const struct operand *turn = op_operand_named(op, MPI_TURN_OPERAND);
    return hash_mix(hash_text(mpi_call_group(op), op->info->name), turn ? turn->offset : 0);
}

bool mpi_call_ends_round(const struct traced_op *op)
{
    return mpi_call_kind(op) == MESSAGE_COLLECTIVE && mpi_call_group(op) == 0 &&
           !op_operand_named(op, MPI_TURN_OPERAND);
}
