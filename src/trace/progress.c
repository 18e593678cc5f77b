/* How far the processes of a trace came. */
#include "trace/coverage.h"

uint32_t process_steps(const struct trace_file *process)
{
    return process->state.progress ? (uint32_t)(process->state.progress - 1) : 0;
}

bool ended_well(const struct file_state *state)
{
    return state->ending == ENDING_EXIT ? state->status == 0
                                        : state->ending != ENDING_NONE && state->ending != ENDING_SIGNAL;
}

/* The count of steps is ahead of the ops if some of those never reached the file. */
static uint32_t steps_on_file(const struct trace_file *process)
{
    uint32_t steps = process_steps(process);
    uint32_t last = process->ops.count ? process->ops.items[process->ops.count - 1].step : 0;
    last = process->last_step ? process->last_step : last;
    return (process->damage || process->ops_lost || process->state.pending) && last < steps ? last : steps;
}

bool trace_stopped_at_steps(const struct trace *trace)
{
    for (size_t i = 0; i < trace->processes.count; i++)
        if (trace->processes.items[i].state.ending == ENDING_STEPS)
            return true;
    return false;
}

uint32_t trace_finished_steps(const struct trace *trace)
{
    uint32_t finished = trace->processes.count ? UINT32_MAX : 0, of_rank = 0;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        uint32_t steps = steps_on_file(process);
        of_rank = steps > of_rank ? steps : of_rank;
        /* Of several that train on one rank, one that came to its own end holds nothing back. */
        bool came_to_end = ended_well(&process->state) && process->state.ending != ENDING_BY_JOB;
        if (process->state.progress > 0 && !came_to_end && steps < finished)
            finished = steps;
        if (i + 1 == trace->processes.count || process[1].rank != process->rank) {
            finished = of_rank < finished ? of_rank : finished;
            of_rank = 0;
        }
    }
    return finished;
}
