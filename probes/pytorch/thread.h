/* What the observer and its callbacks know of one thread. */
#pragma once

#include "probes/pytorch/context.h"
#include "probes/pytorch/unit.h"

enum thread_role {
    THREAD_NEW,
    THREAD_PROGRAM,
    THREAD_GLOO
};

struct thread {
    enum thread_role role;
    int muted;
    struct op *muted_cover; /* encloses the kernels */
    bool hides_seeding;
    const struct call_site *seeding_site;
    const void *unit_key; /* NULL outside a unit */
    const struct torch_operator *unit_operator;
    bool unit_vectorized;
    const struct record *quiet_record; /* see quiet.h */
    struct unit unit;
    bool in_region;                   /* see fused.h */
    const struct record *copy_record; /* NULL unless autograd is copying an argument of the unit */
    struct unit copy;
    const struct record *scratch_record; /* NULL unless a child with TRAIT_GPU_SCRATCH is running */
    const struct tensor_impl *buffer;    /* what the last unit returned, if that was an allocation */
    struct context context;
};

extern _Thread_local struct thread this_thread;

bool thread_is_observed(struct thread *thread);
struct unit *thread_begin_unit(struct thread *thread, const void *key, const struct torch_operator *op);
void thread_end_unit(struct thread *thread, bool made_node);
