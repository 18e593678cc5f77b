/* Cuts a named region out of a trace, as a trace of its own. */
#include "trace/coverage.h"
#include "trace/describe.h"
#include "trace/marks.h"
#include "trace/named_regions.h"
#include "util/hash.h"

static struct trace_file copy_file(const struct trace_file *file, unsigned extras)
{
    struct trace_file copy = {file->name, file->state, file->damage, .rank = file->rank,
                              .world_size = file->world_size};
    for (size_t i = 0; i < file->notes.count; i++)
        if (!(extras & WITHOUT_PAUSE) || strcmp(file->notes.items[i].key, NOTE_PAUSED) != 0)
            LIST_ADD(copy.notes, file->notes.items[i]);
    if (extras & ANY_ENDING && copy.state.ending != ENDING_STEPS) {
        copy.state.ending = ENDING_EXIT;
        copy.state.status = 0;
    }
    return copy;
}

static bool belongs(const struct stretch *stretch, const struct inflow *inflow, unsigned extras)
{
    bool own = stretch->first_mark > 0;
    if (own ? inflow->marks >= stretch->end_mark : inflow->order >= stretch->end_order)
        return false;
    return (own ? inflow->marks >= stretch->first_mark : inflow->order >= stretch->first_order) ||
           (extras & WITH_EARLIER_INFLOWS && !inflow->in_test);
}

/* pytest lists folders to find tests, and to number its temporary ones. */
static bool is_runners_listing(const struct trace *excerpt, const struct inflow *inflow)
{
    const struct frame *frame = inflow->kind == INFLOW_LISTING ? site_location(inflow->site) : NULL;
    return frame && !frame->user && trace_count_regions(excerpt->whole, REGION_OF_TEST) > 0;
}

static uint32_t step_within(const struct stretch *stretch, uint32_t step)
{
    return step > stretch->first_step ? step - stretch->first_step : 0;
}

static bool lacks_ops(const struct stretch *stretch)
{
    const struct trace_file *process = stretch->process;
    if (stretch->end_order == UINT64_MAX)
        return process->state.pending || process->state.ending == ENDING_STEPS;
    uint64_t reached = process->ops.count ? process->ops.items[process->ops.count - 1].order + 1 : 0;
    return stretch->end_order > stretch->first_order && reached < stretch->end_order;
}

static void add_op(struct trace *excerpt, struct trace_file *copy, struct traced_op op)
{
    LIST_ADD(copy->ops, op);
    copy->region_count += op_is_region(&op);
    excerpt->region_count += op_is_region(&op);
    excerpt->op_count += !op_is_region(&op);
}

/* For each op of the process, 1 + the index of the innermost region that holds it, or 0. */
static uint32_t *find_owners(const struct trace *trace, const struct trace_file *process)
{
    uint32_t *owners = allocate(process->ops.count + 1, sizeof *owners);
    for (size_t i = 0; i < trace->regions->all.count; i++) {
        const struct named_region *region = &trace->regions->all.items[i];
        for (size_t j = 0; j < region->stretches.count; j++) {
            const struct stretch *stretch = &region->stretches.items[j];
            size_t end = stretch->process == process ? process_op_index(process, stretch->end_order) : 0;
            for (size_t k = process_op_index(process, stretch->first_order); k < end; k++)
                if (!owners[k] || region->kind != REGION_OF_USER)
                    owners[k] = (uint32_t)i + 1;
        }
    }
    return owners;
}

/* A generator is seeded, and a library's buffer refilled, with no op: only equal values join those. */
static uint64_t flow_key(const struct traced_op *op, const struct operand *operand)
{
    bool by_value = operand->form->role == ROLE_GENERATOR || (op_is_native(op) && !op->place);
    return by_value && operand->storage
               ? hash_bytes(operand->storage, &operand->digest, sizeof operand->digest)
               : operand->storage;
}

/* Goes backwards: returns whether the op writes what later ones read, and if so wants what it reads itself.
 */
static bool feeds(const struct traced_op *op, struct map *wanted, bool anyway, unsigned extras)
{
    bool needed = anyway;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        const struct operand *operand = &op->operands[i];
        uint64_t key = flow_key(op, operand);
        if (!operand_written(operand) || !map_get(wanted, key))
            continue;
        needed = true;
        if (operand->form->flags & OPERAND_FRESH || key != operand->storage)
            *map_slot(wanted, key) = NULL;
    }
    for (uint32_t i = 0; needed && i < op->operand_count; i++)
        if (!operand_written(&op->operands[i]) && op->operands[i].storage &&
            (op->operands[i].form->role != ROLE_GENERATOR || extras & WITH_EARLIER_DRAWS) &&
            !(op->operands[i].form->flags & OPERAND_SHAPE_ONLY))
            *map_slot(wanted, flow_key(op, &op->operands[i])) = wanted;
    return needed;
}

/* The same in both runs. */
static uint32_t part_of(const struct named_region *test)
{
    return PART_SETUP + 1 + (uint32_t)(hash_pointer(0, test->name) % INT32_MAX);
}

/* The part of each op up to `end`, or UINT32_MAX for one that the region's do not descend from. */
static uint32_t *find_parts(const struct trace *trace, const struct trace_file *process, size_t first,
                            size_t end, unsigned extras)
{
    uint32_t *parts = find_owners(trace, process);
    struct map wanted = {0};
    for (size_t i = end; i-- > 0;) {
        enum region_kind kind = parts[i] ? trace->regions->all.items[parts[i] - 1].kind : REGION_OF_USER;
        if (!feeds(&process->ops.items[i], &wanted, i >= first, extras))
            parts[i] = UINT32_MAX;
        else if (i >= first)
            parts[i] = kind == REGION_OF_FIXTURE ? PART_SETUP : PART_OWN;
        else
            parts[i] =
                kind == REGION_OF_TEST ? part_of(&trace->regions->all.items[parts[i] - 1]) : PART_SETUP;
    }
    map_free(&wanted);
    return parts;
}

const struct named_region *named_region_of_part(const struct trace *trace, uint32_t part)
{
    for (size_t i = 0; i < trace->regions->all.count; i++)
        if (part_of(&trace->regions->all.items[i]) == part)
            return &trace->regions->all.items[i];
    return NULL;
}

static void add_stretch(struct trace *excerpt, const struct stretch *stretch, unsigned extras)
{
    const struct trace_file *process = stretch->process;
    struct trace_file copy = copy_file(process, extras);
    uint32_t steps = step_within(stretch, stretch->end_step);
    bool trains = steps > 0 && process->state.progress > 0;
    size_t first = process_op_index(process, stretch->first_order),
           end = process_op_index(process, stretch->end_order);
    uint32_t *parts =
        extras & WITH_ANCESTORS ? find_parts(excerpt->whole, process, first, end, extras) : NULL;
    for (size_t i = parts ? 0 : first; i < end; i++) {
        struct traced_op op = process->ops.items[i];
        op.step = step_within(stretch, op.step);
        op.part = parts ? parts[i] : PART_OWN;
        trains |= i >= first && op.info->phase > PHASE_FORWARD;
        if (op.part != UINT32_MAX)
            add_op(excerpt, &copy, op);
    }
    free(parts);
    for (size_t i = 0; i < process->inflows.count; i++) {
        struct inflow inflow = process->inflows.items[i];
        inflow.step = step_within(stretch, inflow.step);
        if (belongs(stretch, &inflow, extras) && !is_runners_listing(excerpt, &inflow))
            LIST_ADD(copy.inflows, inflow);
    }
    copy.state.progress = trains ? steps + UINT64_C(1) : 0;
    copy.state.ending = copy.state.ending == ENDING_STEPS ? ENDING_EXIT : copy.state.ending;
    /* A region may be one rank's alone. */
    copy.world_size = stretch->first_mark ? 0 : copy.world_size;
    if (!copy.damage && lacks_ops(stretch))
        copy.damage = "lacks the last ops of the region";
    LIST_ADD(excerpt->processes, copy);
}

static void add_process(struct trace *excerpt, const struct trace_file *process, unsigned extras)
{
    struct trace_file copy = copy_file(process, extras);
    uint32_t *owners = extras & ONLY_UNMARKED ? find_owners(excerpt->whole, process) : NULL;
    for (size_t i = 0; i < process->ops.count; i++)
        if (!owners || !owners[i])
            add_op(excerpt, &copy, process->ops.items[i]);
    for (size_t i = 0; i < process->inflows.count; i++)
        if ((!owners || !process->inflows.items[i].in_test) &&
            !is_runners_listing(excerpt, &process->inflows.items[i]))
            LIST_ADD(copy.inflows, process->inflows.items[i]);
    free(owners);
    LIST_ADD(excerpt->processes, copy);
}

struct trace *trace_excerpt(const struct trace *trace, const struct named_region *region, unsigned extras)
{
    struct trace *excerpt = allocate(1, sizeof *excerpt);
    *excerpt = (struct trace){trace->path, trace->pool, .has_sketches = trace->has_sketches, .whole = trace,
                              .region = region};
    /* A region that has ended is whole, however its process ends later, or if it still runs. */
    if (region)
        extras |= WITHOUT_PAUSE | (region->open ? 0 : ANY_ENDING);
    for (size_t i = 0; i < trace->launches.count; i++) {
        LIST_ADD(excerpt->launches, copy_file(&trace->launches.items[i], extras));
        if (region && trace->processes.count + trace->aside.count >= trace->launches.items[i].state.progress)
            excerpt->launches.items[i].state.progress = 0;
    }
    for (size_t i = 0; region && i < region->stretches.count; i++)
        add_stretch(excerpt, &region->stretches.items[i], extras);
    for (size_t i = 0; !region && i < trace->processes.count; i++)
        add_process(excerpt, &trace->processes.items[i], extras);
    return excerpt;
}
