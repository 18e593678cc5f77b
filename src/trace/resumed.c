#include "trace/resumed.h"

#include "trace/coverage.h"

/* Weights as an update finds them, or at `--detail step` as it leaves them; or what the program has recorded.
 */
static const struct operand *landmark_of(const struct traced_op *op)
{
    for (uint32_t i = 0; i < op->operand_count; i++) {
        const struct operand *operand = &op->operands[i];
        if (operand_hashed(operand) && !operand_written(operand) && operand->form->count > 1 &&
            (op_is_record(op) ||
             (op->info->phase == PHASE_OPTIMIZER && operand->form->flags & OPERAND_WEIGHT)))
            return operand;
    }
    return NULL;
}

static const struct trace_file *first_trainer(const struct trace *trace)
{
    for (size_t i = 0; i < trace->processes.count; i++)
        if (process_steps(&trace->processes.items[i]) > 0 && trace->processes.items[i].ops.count > 0)
            return &trace->processes.items[i];
    return NULL;
}

/* The next step's first op with a landmark, from `*index` on; or NULL. */
static const struct traced_op *next_landmark(const struct trace_file *process, size_t *index)
{
    const struct traced_op *found = NULL;
    for (; process && *index < process->ops.count; ++*index) {
        const struct traced_op *op = &process->ops.items[*index];
        if (found && op->step > found->step)
            break;
        found = !found && landmark_of(op) ? op : found;
    }
    return found;
}

bool resumed_find_step(const struct trace *original, const struct trace *resumed, uint32_t *step,
                       struct error *error)
{
    size_t index = 0, matches = 0;
    const struct traced_op *start = next_landmark(first_trainer(resumed), &index);
    const struct trace_file *trainer = first_trainer(original);
    index = 0;
    for (const struct traced_op *op; start && (op = next_landmark(trainer, &index));) {
        if (op->step >= start->step && digest_equal(landmark_of(op)->digest, landmark_of(start)->digest)) {
            *step = op->step - start->step;
            matches++;
        }
    }
    return matches == 1 ||
           FAIL(error,
                "%s of %s has the weights of the first step of %s: say where it resumed, with --resumed-at N",
                matches ? "more than one step" : "no step", original->path, resumed->path);
}

static void add_note(struct trace_file *file, const char *key, const char *value)
{
    LIST_ADD(file->notes, (struct trace_note){key, value});
}

bool resumed_renumber(struct trace *trace, uint32_t step, struct error *error)
{
    struct extent extent;
    trace_extent(trace, &extent);
    if (step % extent.every != 0)
        return FAIL(error,
                    "%s resumed at step %u, so with --every %u it digested other steps than the original",
                    trace->path, step, extent.every);
    if (step > INT32_MAX - extent.first_step)
        return FAIL(error, "%s cannot have resumed at step %u: its window would lie too late", trace->path,
                    step);
    struct arena *arena = &trace->arena;
    const char *number = arena_format(arena, "%u", step),
               *window = arena_format(arena, "%u-", extent.first_step + step);
    if (extent.last_step <= INT32_MAX - step)
        window = arena_format(arena, "%s%u", window, extent.last_step + step);
    for (size_t i = 0; step > 0 && i < trace->processes.count; i++) {
        struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->ops.count; j++)
            process->ops.items[j].step += step;
        for (size_t j = 0; j < process->inflows.count; j++)
            process->inflows.items[j].step += step;
        process->state.progress += process->state.progress ? step : 0;
        if (file_note(process, NOTE_FULL))
            add_note(process, NOTE_FULL,
                     arena_format(arena, "%lld", file_number(process, NOTE_FULL, 0) + step));
        add_note(process, extent_names[EXTENT_WINDOW].note, window);
        add_note(process, NOTE_RESUMED, number);
    }
    return true;
}
