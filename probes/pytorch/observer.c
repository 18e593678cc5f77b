#include "probes/pytorch/observer.h"

#include "probes/pytorch/callbacks.h"
#include "probes/pytorch/distributed.h"
#include "probes/pytorch/mode.h"
#include "probes/pytorch/quiet.h"
#include "probes/pytorch/sites.h"
#include "probes/pytorch/thread.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

_Thread_local struct thread this_thread;
static atomic_bool started;

/* What OpenMP's and gloo's threads do is part of an op that another thread has called. */
bool thread_is_observed(struct thread *thread)
{
    /* What the thread has entered, it must be seen to leave. */
    bool paused = probe_paused() && thread->context.depth == 0 && thread->context.optimizer_depth == 0;
    if (paused || thread->muted || !probe_recording() || torch.in_parallel_region())
        return false;
    if (thread->role == THREAD_NEW)
        thread->role =
            syscall(SYS_gettid) != getpid() && distributed_is_worker_thread() ? THREAD_GLOO : THREAD_PROGRAM;
    return thread->role == THREAD_PROGRAM;
}

struct unit *thread_begin_unit(struct thread *thread, const void *key, const struct torch_operator *op)
{
    thread->unit_key = key;
    thread->buffer = NULL;
    thread->unit_operator = op;
    thread->unit_vectorized = op->traits & TRAIT_VECTORIZED;
    thread->context.units++;
    unit_begin(&thread->unit, op, context_site(&thread->context));
    return &thread->unit;
}

void thread_end_unit(struct thread *thread, bool made_node)
{
    struct unit *unit = &thread->unit;
    if (unit->op && thread->unit_vectorized && !unit->on_gpu)
        mode_note_cpu_capability();
    if (unit->on_gpu && unit->traits & TRAIT_STARTS_LOSS && site_is_in(unit->info.site, BACKWARD_START))
        context_expect_backward(unit->info.site);
    context_describe(&thread->context, &unit->info, made_node, unit->on_gpu);
    unit_end(unit);
    thread->unit_key = thread->scratch_record = NULL;
}

void observer_start(void)
{
    nodes_prepare();
    quiet_prepare();
    distributed_prepare();
    callbacks_add();
    started = true;
}

bool observer_started(void)
{
    return started;
}

void observer_forked(void)
{
    if (this_thread.role != THREAD_NEW)
        this_thread = (struct thread){.muted = this_thread.muted};
}

struct unit *observer_begin_unit(const void *key, const struct torch_operator *op)
{
    struct thread *thread = &this_thread;
    return !thread->unit_key && thread_is_observed(thread) ? thread_begin_unit(thread, key, op) : NULL;
}

void observer_end_unit(void)
{
    if (this_thread.unit_key)
        thread_end_unit(&this_thread, false);
}

struct unit *observer_unit(void)
{
    return this_thread.unit_key ? &this_thread.unit : NULL;
}

void observer_hide_seeding(bool hide)
{
    struct thread *thread = &this_thread;
    thread->hides_seeding = hide && started && !thread->unit_key && thread_is_observed(thread);
    if (thread->hides_seeding)
        thread->seeding_site = context_site(&thread->context);
}

void observer_mute(void)
{
    if (this_thread.muted++ > 0)
        return;
    probe_mute_inflows(true);
    this_thread.muted_cover = op_begin();
    op_enter(this_thread.muted_cover);
}

void observer_unmute(void)
{
    if (--this_thread.muted > 0)
        return;
    probe_mute_inflows(false);
    op_discard(this_thread.muted_cover);
    this_thread.muted_cover = NULL;
}

void observer_enter_step(void)
{
    context_enter_step(&this_thread.context);
}

void observer_leave_step(void)
{
    context_leave_step(&this_thread.context);
}
