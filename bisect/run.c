#include "bisect/run.h"

#include "trace/named_regions.h"
#include "util/hash.h"

uint64_t operand_content(const struct operand *operand)
{
    const struct form *form = operand->form;
    uint64_t hash = hash_pointer(hash_mix(form->role, form->dtype), form->shape);
    return operand_hashed(operand) ? hash_mix(hash_mix(hash, operand->digest.low), operand->digest.high)
                                   : hash;
}

/* A graph node keeps its name when the framework picks another op type for it. */
uint64_t event_identity(const struct event *event)
{
    const struct op_info *info = event->info;
    if (info->node)
        return hash_pointer(0, info->node);
    return hash_pointer(hash_pointer(hash_pointer(info->phase, info->name), info->forward), info->site);
}

size_t trace_trainers(const struct trace *trace)
{
    size_t trainers = 0;
    for (size_t i = 0; i < trace->processes.count; i++)
        trainers += trace->processes.items[i].rank == trace->processes.items[0].rank &&
                    process_steps(&trace->processes.items[i]) > 0;
    return trainers;
}

bool runs_are_two_calls(const struct run runs[SIDES])
{
    const struct named_region *a = runs[SIDE_A].trace->region, *b = runs[SIDE_B].trace->region;
    return a && b && a->name != b->name;
}

static bool rank_trains(const struct trace *trace, size_t first_process)
{
    const struct trace_file *processes = trace->processes.items;
    for (size_t i = first_process;
         i < trace->processes.count && processes[i].rank == processes[first_process].rank; i++)
        if (process_trains(&processes[i]))
            return true;
    return false;
}

/* In a process that trains, a thread that only runs forward ops outside any graph is loading data. */
static void find_training_threads(const struct trace_file *process, struct map *threads)
{
    for (size_t i = 0; i < process->ops.count; i++) {
        const struct traced_op *op = &process->ops.items[i];
        if (op->info->phase > PHASE_FORWARD ||
            (threads->count == 0 && !threads->zero_value && !op_is_region(op)))
            *map_slot(threads, op->thread) = threads;
    }
}

struct numbering {
    uint32_t role, first_step, step_limit;
    bool background;
};

static void add_events(struct run *run, const struct trace_file *process, enum side side,
                       struct numbering numbering, struct arena *arena)
{
    struct map training_threads = {0};
    find_training_threads(process, &training_threads);
    struct event *first = run->events + run->count;
    for (size_t i = 0; i < process->ops.count; i++) {
        const struct traced_op *op = &process->ops.items[i];
        bool loads = process_trains(process) && !op->info->node && op->info->kind != OP_COLLECTIVE &&
                     !op_is_native(op) && !map_get(&training_threads, op->thread);
        bool background =
            numbering.background || loads || (op->info->phase == PHASE_NONE && !op_is_native(op));
        if (op->step + (uint64_t)numbering.first_step >= numbering.step_limit || op_is_region(op) ||
            op->info->kind == OP_REPLAYED || op->step + (uint64_t)numbering.first_step < run->first_step)
            continue;
        struct event *event = &run->events[run->count++];
        *event = (struct event){
            .op = op,
            .info = op->info,
            .process = process,
            .uses = arena_allocate(arena, op->operand_count, sizeof(struct use)),
            .side = side,
            .step = op->step + numbering.first_step,
            .role = numbering.role,
            .position = (uint32_t)(event - first),
            .background = background,
            .on_gradients = op->info->phase > PHASE_FORWARD,
            .final = !background && op->step >= process_steps(process),
        };
        if (op->info->replica >= run->replicas)
            run->replicas = op->info->replica + 1;
    }
    map_free(&training_threads);
}

void run_build(struct run *run, const struct trace *trace, enum side side, uint32_t step_limit, bool chained,
               struct arena *arena)
{
    *run = (struct run){
        .trace = trace,
        .events = arena_allocate(arena, trace->op_count, sizeof *run->events),
        .process_starts = arena_allocate(arena, trace->processes.count + 1, sizeof *run->process_starts),
        .first_step = run->first_step,
        .replicas = 1,
    };
    uint32_t trainers = 0, helpers = 0, steps = 0;
    bool has_trainer = false;
    int ranks_present = 0;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        if (i == 0 || process->rank != process[-1].rank) {
            trainers = helpers = steps = 0;
            has_trainer = rank_trains(trace, i);
            ranks_present++;
        }
        struct numbering numbering = {.step_limit = step_limit,
                                      .background = has_trainer && !process_trains(process)};
        if (!process_trains(process))
            numbering.role = process->ops.count > process->region_count ? helpers++ : 0;
        else if (chained)
            numbering.first_step = steps;
        else
            numbering.role = trainers++;
        add_events(run, process, side, numbering, arena);
        run->process_starts[i + 1] = run->count;

        steps = numbering.first_step + process_steps(process);
        run->steps = steps > run->steps ? steps : run->steps;
        run->ranks = process->world_size > run->ranks ? process->world_size : run->ranks;
    }
    run->steps = run->steps < step_limit ? run->steps : step_limit;
    run->ranks = ranks_present > run->ranks ? ranks_present : run->ranks;
}
