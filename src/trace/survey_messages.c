/* Tells whether every MPI call meets its peers at its own position, so that a run can be cut between any two.
 */
#include "trace/mpi_calls.h"
#include "trace/surveyed.h"
#include "util/hash.h"

void traffic_add(struct traffic *traffic, const struct traced_op *op, int rank, uint64_t position)
{
    enum message_kind kind = mpi_call_kind(op);
    if (kind == MESSAGE_NONE)
        return;
    uint64_t hash = hash_mix(mpi_call_key(op, kind, rank), position);
    if (kind == MESSAGE_COLLECTIVE) {
        void **sum = map_slot(&traffic->groups, hash_mix(0, mpi_call_group(op)) | 1);
        *sum = (void *)((uintptr_t)*sum + hash);
    } else {
        traffic->under_way += kind == MESSAGE_SEND ? hash : 0 - hash;
    }
}

void traffic_join(struct traffic *all, const struct traffic *of_process)
{
    all->under_way += of_process->under_way;
    all->out_of_step |= of_process->out_of_step;
    for (size_t i = 0; i < of_process->groups.capacity; i++) {
        const struct map_entry *group = &of_process->groups.entries[i];
        if (!group->key)
            continue;
        void **sum = map_slot(&all->groups, group->key);
        all->out_of_step |= *sum && *sum != group->value;
        *sum = group->value;
    }
}
