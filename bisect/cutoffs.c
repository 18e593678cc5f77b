/* Runs that were cut off, as by a time limit: how far both came, and whether that is as far as was asked. */
#include "bisect/conclusions.h"
#include "util/words.h"

static int signal_of(const struct trace *trace)
{
    const char *note = trace_note(trace, "launch.signal");
    return note ? (int)strtol(note, NULL, 10) : 0;
}

/* A job that is warned may save its state and exit with 0. It did not choose to be the shorter one. */
static bool gave_way(const struct finding *finding, enum side side)
{
    const struct trace *trace = finding->traces[side];
    bool exited = false;
    for (size_t i = 0; i < trace->processes.count; i++)
        exited |= process_trains(&trace->processes.items[i]) &&
                  trace->processes.items[i].state.ending == ENDING_EXIT;
    return exited && !trace->region && signal_of(trace) &&
           finding->coverage[side].finished < finding->coverage[!side].steps;
}

static bool came_to_own_end(const struct trace *trace)
{
    for (size_t i = 0; i < trace->processes.count; i++) {
        enum ending ending = trace->processes.items[i].state.ending;
        if (ending != ENDING_BY_JOB && ending != ENDING_EXEC)
            return true;
    }
    return false;
}

static int child_signal_of(const struct trace *trace)
{
    for (size_t i = 0; i < trace->launches.count; i++)
        if (trace->launches.items[i].state.child_signal)
            return trace->launches.items[i].state.child_signal;
    return 0;
}

/* Where no steps tell that it stopped short, the other run's further ops would pass for logging. */
static const char *stopped_short(struct finding *finding, enum side side)
{
    const struct trace *trace = finding->traces[side], *other = finding->traces[!side];
    int signal = signal_of(trace), death = child_signal_of(trace);
    bool stepless = finding->coverage[!side].steps == 0;
    if (trace->region || finding->coverage[side].cut_off || trace->processes.count == 0 ||
        finding->ops[side] >= finding->ops[!side] || trace_stopped_at_steps(trace))
        return NULL;
    if (stepless && signal)
        return arena_format(&finding->arena, "was sent signal %d (%s)", signal, strsignal(signal));
    if (stepless && !came_to_own_end(trace) && came_to_own_end(other))
        return "was ended by a process of its own job";
    if (death && (stepless || trace->processes.count < other->processes.count))
        return arena_format(&finding->arena, "had a process that died of signal %d (%s)", death,
                            strsignal(death));
    return NULL;
}

uint32_t doubt_cutoffs(struct finding *finding, uint32_t steps_wanted)
{
    struct arena *arena = &finding->arena;
    const struct coverage *coverage = finding->coverage;
    uint32_t limit = steps_wanted ? steps_wanted : UINT32_MAX;
    bool cut_off = coverage[SIDE_A].cut_off || coverage[SIDE_B].cut_off;
    for (int side = 0; side < SIDES; side++) {
        uint32_t finished = coverage[side].finished;
        int signal = signal_of(finding->traces[side]);
        const char *how = steps_wanted ? NULL : stopped_short(finding, side);
        if (finished < steps_wanted) {
            finding_doubt(finding, "run %s finished %s%s, and --steps asks for %u", side_name(side),
                          words_count(arena, finished, "step"),
                          coverage[side].ranks > 1 ? " on every rank" : "", steps_wanted);
        } else if (!steps_wanted && gave_way(finding, side)) {
            finding_doubt(finding, "run %s was sent signal %d (%s), and ended after %s", side_name(side),
                          signal, strsignal(signal), words_count(arena, finished, "step"));
        } else if (how) {
            finding_doubt(finding, "run %s %s, and has fewer ops than the other", side_name(side), how);
        } else {
            continue;
        }
        cut_off = true;
        /* What it did on its way out has no counterpart in the other run's next step. */
        if (finished > 0 && finished < limit && gave_way(finding, side))
            limit = finished;
    }
    finding->finished_steps = coverage[coverage[SIDE_B].finished < coverage[SIDE_A].finished].finished;
    finding->cut_off = cut_off && !coverage[SIDE_A].flawed && !coverage[SIDE_B].flawed;
    return limit;
}
