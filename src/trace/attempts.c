#include "trace/attempts.h"

#include "trace/ceilings.h"
#include "trace/coverage.h"
#include "trace/describe.h"
#include "trace/families.h"
#include "trace/named_regions.h"
#include "util/hash.h"

/* torchrun restarts its workers under one launch, so only their notes tell. */
static struct attempt_mark mark_of(const struct trace_file *file)
{
    struct attempt_mark mark = name_attempt(file->name);
    long long restarts = file_number(file, "process.restarts", 0);
    mark.restarts = restarts > mark.restarts && restarts < MOST_ATTEMPTS ? (int)restarts : mark.restarts;
    return mark;
}

static void add_attempt(struct trace *trace, struct map *seen, const struct trace_file *file)
{
    struct attempt_mark mark = mark_of(file);
    if (!map_increment(seen, hash_bytes(0, &mark, sizeof mark)))
        LIST_ADD(trace->attempts, (struct job_attempt){mark});
}

static int by_mark(const void *left, const void *right)
{
    return attempt_compare(((const struct job_attempt *)left)->mark,
                           ((const struct job_attempt *)right)->mark);
}

static bool belongs(const struct families *families, const struct trace_file *file, struct attempt_mark mark)
{
    return (name_is_launch(file->name) && family_of(families, file)->processes.count > 0) ||
           attempt_compare(mark_of(file), mark) == 0;
}

static void show_attempt(struct trace *trace, size_t index)
{
    for (size_t i = 0; i < trace->processes.count; i++)
        LIST_ADD(trace->aside, trace->processes.items[i]);
    for (size_t i = 0; i < trace->launches.count; i++)
        LIST_ADD(trace->aside, trace->launches.items[i]);
    trace->processes.count = trace->launches.count = trace->op_count = trace->region_count = 0;
    trace->attempt = index;
    for (int launches = 0; launches < 2; launches++) {
        size_t kept = 0;
        struct families families =
            families_find(&(struct trace){.processes = {trace->processes.items, trace->processes.count}});
        for (size_t i = 0; i < trace->aside.count; i++) {
            const struct trace_file file = trace->aside.items[i];
            if (name_is_launch(file.name) != launches ||
                !belongs(&families, &file, trace->attempts.items[index].mark)) {
                trace->aside.items[kept++] = file;
            } else if (launches) {
                LIST_ADD(trace->launches, file);
            } else {
                LIST_ADD(trace->processes, file);
                trace->region_count += file.region_count;
                trace->op_count += file.ops.count - file.region_count;
            }
        }
        trace->aside.count = kept;
        families_free(&families);
    }
    trace_sort_processes(trace);
}

/* What the first process that trains wrote in its first step. An attempt that resumes from a checkpoint has
 * other values there; its order of ops, where threads run them, does not matter. */
static uint64_t hash_beginning(const struct trace *trace)
{
    uint64_t sum = 0;
    if (trace->processes.count == 0)
        return sum;
    const struct trace_file *process = trace->processes.items, *end = process + trace->processes.count;
    while (process < end && process_steps(process) == 0)
        process++;
    for (size_t i = 0; process < end && i < process->ops.count; i++) {
        const struct traced_op *op = &process->ops.items[i];
        if (op->step > 0 || (op->info->phase != PHASE_BACKWARD && !op_is_record(op) && !op_is_native(op)))
            continue;
        for (const struct operand *operand = op->operands; operand < op->operands + op->operand_count;
             operand++)
            if (operand_hashed(operand) && (operand_written(operand) || op_is_record(op)) &&
                op->info->kind != OP_ALLOCATE)
                sum += hash_mix(operand->digest.low, operand->digest.high);
    }
    return sum;
}

static void measure_attempt(struct trace *trace, struct job_attempt *attempt)
{
    const struct file_state *ending =
        trace->launches.count ? &trace->launches.items[0].state : &(struct file_state){0};
    attempt->ops = trace->op_count;
    attempt->beginning = hash_beginning(trace);
    for (size_t i = 0; i < trace->launches.count; i++)
        ending = ended_well(ending) ? &trace->launches.items[i].state : ending;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        ending = ended_well(ending) && !ended_well(&process->state) ? &process->state : ending;
        attempt->steps = process_steps(process) > attempt->steps ? process_steps(process) : attempt->steps;
    }
    attempt->ending = describe_ending(&trace->arena, ending);
    attempt->whole = ended_well(ending);
}

/* Until a step has finished there is no checkpoint to resume from. */
static size_t choose(struct trace *trace)
{
    const struct job_attempt *first = NULL, *best = trace->attempts.items;
    for (size_t i = 0; i < trace->attempts.count; i++) {
        struct job_attempt *attempt = &trace->attempts.items[i];
        first = !first && attempt->steps > 0 ? attempt : first;
        attempt->afresh =
            !first || attempt == first || (attempt->beginning && attempt->beginning == first->beginning);
        bool further = attempt->steps != best->steps
                           ? attempt->steps > best->steps
                           : attempt->ops >= best->ops || (attempt->whole && attempt->ops > 0);
        best = attempt->afresh && further ? attempt : best;
    }
    return (size_t)(best - trace->attempts.items);
}

bool attempts_find(struct trace *trace, struct error *error)
{
    struct map seen = {0};
    for (size_t i = 0; i < trace->processes.count; i++)
        add_attempt(trace, &seen, &trace->processes.items[i]);
    /* Without the launcher, every command of a shell makes a launch. */
    for (size_t i = 0; i < trace->launches.count; i++)
        if (!strstr(trace->launches.items[i].name, COMMAND_SEPARATOR))
            add_attempt(trace, &seen, &trace->launches.items[i]);
    map_free(&seen);
    if (trace->attempts.count < 2) {
        trace->attempts.count = 0;
        return true;
    }
    if (!attempts_within_ceilings(trace, error))
        return false;
    LIST_SORT(trace->attempts, by_mark);
    for (size_t i = 0; i < trace->attempts.count; i++) {
        show_attempt(trace, i);
        measure_attempt(trace, &trace->attempts.items[i]);
    }
    show_attempt(trace, choose(trace));
    return true;
}

bool attempts_take(struct trace *trace, long number, struct error *error)
{
    if (trace->attempts.count == 0)
        return true;
    if ((size_t)number > trace->attempts.count)
        return FAIL(error, "%s has no attempt %ld: it holds %zu", trace->path, number, trace->attempts.count);
    show_attempt(trace, (size_t)number - 1);
    trace->attempt_asked_for = true;
    named_regions_free(trace->regions);
    trace->regions = named_regions_find(trace);
    return regions_within_ceilings(trace, error);
}

const char *attempts_describe_choice(struct arena *arena, const struct trace *trace)
{
    if (trace->attempts.count == 0)
        return NULL;
    return arena_format(arena, "attempt %zu of %zu%s", trace->attempt + 1, trace->attempts.count,
                        trace->attempt_asked_for ? "" : ", which got furthest from the job's start");
}

size_t attempts_successor(const struct trace *trace)
{
    for (size_t i = trace->attempt + 1; i < trace->attempts.count && !trace->attempt_asked_for; i++)
        if (!trace->attempts.items[i].afresh && trace->attempts.items[i].steps > 0)
            return i + 1;
    return 0;
}
