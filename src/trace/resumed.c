#include "trace/resumed.h"

#include "trace/coverage.h"
#include "trace/parts.h"
#include "util/hash.h"

static enum landmark_kind kind_of(const struct traced_op *op, const struct operand *operand)
{
    if (!operand_hashed(operand) || operand_written(operand))
        return LANDMARK_KINDS;
    if (op_is_record(op))
        return operand->form->count > 1 ? LANDMARK_ARRAYS : LANDMARK_KINDS;
    if (op->info->phase == PHASE_OPTIMIZER && operand->form->flags & OPERAND_WEIGHT)
        return is_incidental(op) ? LANDMARK_KINDS : LANDMARK_WEIGHTS;
    bool of_summary = op->info->name[0] == SUMMARY_LOSS[0] && (strcmp(op->info->name, SUMMARY_LOSS) == 0 ||
                                                               strcmp(op->info->name, SUMMARY_BATCH) == 0);
    return of_summary ? LANDMARK_LOSS : LANDMARK_KINDS;
}

void landmarks_add(struct landmarks *landmarks, const struct traced_op *op)
{
    for (const struct operand *operand = op->operands; operand < op->operands + op->operand_count;
         operand++) {
        enum landmark_kind kind = kind_of(op, operand);
        if (kind == LANDMARK_KINDS)
            continue;
        if (landmarks->steps.count == 0 ||
            landmarks->steps.items[landmarks->steps.count - 1].step != op->step)
            LIST_ADD(landmarks->steps, (struct landmark){op->step});
        struct landmark *landmark = &landmarks->steps.items[landmarks->steps.count - 1];
        const struct form *form = operand->form;
        if (kind == LANDMARK_WEIGHTS && !landmark->model)
            landmark->model = hash_bytes(1, form->shape, (size_t)form->ndim * sizeof *form->shape);
        landmark->has_fine_loss |= form->flags & OPERAND_LOSS && dtype_size(form->dtype) >= sizeof(float);
        uint64_t *hashes = landmark->hashes;
        uint64_t hash = hash_mix(hash_mix(1, operand->digest.low), operand->digest.high);
        hashes[kind] += hash;
        if (!hashes[LANDMARK_FIRST] && kind != LANDMARK_LOSS && operand->form->count > 1)
            hashes[LANDMARK_FIRST] = hash;
    }
}

size_t resumed_trainer(const struct trace *trace)
{
    for (size_t i = 0; i < trace->processes.count; i++)
        if (process_steps(&trace->processes.items[i]) > 0 &&
            (trace->processes.items[i].ops.count > 0 || trace->depth == READ_NOTES))
            return i;
    return SIZE_MAX;
}

struct landmarks landmarks_of(const struct trace *trace, size_t most)
{
    struct landmarks landmarks = {0};
    size_t index = resumed_trainer(trace);
    const struct trace_file *process = index == SIZE_MAX ? NULL : &trace->processes.items[index];
    for (size_t i = 0; process && i < process->ops.count && landmarks.steps.count <= most; i++)
        landmarks_add(&landmarks, &process->ops.items[i]);
    return landmarks;
}

bool landmarks_begin_alike(const struct landmarks *a, const struct landmarks *b)
{
    if (a->steps.count == 0 || b->steps.count == 0)
        return true;
    const uint64_t *left = a->steps.items->hashes, *right = b->steps.items->hashes;
    for (int kind = 0; kind < LANDMARK_FIRST; kind++)
        if (left[kind] && right[kind] && left[kind] == right[kind])
            return true;
    return false;
}

/* An array may be a batch, which another order of the data brings in another step; so the next must follow.
 */
static bool next_agrees(const struct landmarks *original, size_t index, const struct landmarks *resumed)
{
    return index + 1 < original->steps.count && resumed->steps.count > 1 &&
           original->steps.items[index + 1].hashes[LANDMARK_ARRAYS] ==
               resumed->steps.items[1].hashes[LANDMARK_ARRAYS];
}

static enum resumption weigh(const struct landmarks *original, size_t index, const struct landmark *start,
                             enum landmark_kind kind)
{
    bool shows_weights = kind == LANDMARK_WEIGHTS || (kind == LANDMARK_LOSS && start->has_fine_loss);
    for (size_t i = 0; shows_weights && start->model && i < index; i++)
        if (original->steps.items[i].model == start->model &&
            original->steps.items[i].hashes[LANDMARK_WEIGHTS] !=
                original->steps.items[index].hashes[LANDMARK_WEIGHTS])
            return RESUMED_SURELY;
    return RESUMED_PERHAPS;
}

enum resumption landmarks_find(const struct landmarks *original, const struct landmarks *resumed, bool asked,
                               uint32_t *step)
{
    const struct landmark *start = resumed->steps.count ? resumed->steps.items : NULL;
    for (int kind = 0; start && kind < (asked ? LANDMARK_KINDS : LANDMARK_FIRST); kind++) {
        size_t matches = 0, index = 0;
        if (!start->hashes[kind] || (!asked && kind == LANDMARK_ARRAYS && start->hashes[LANDMARK_WEIGHTS]))
            continue;
        for (size_t i = 0; i < original->steps.count; i++) {
            if (original->steps.items[i].step >= start->step &&
                original->steps.items[i].hashes[kind] == start->hashes[kind]) {
                index = i;
                matches++;
            }
        }
        if (matches == 1 && (asked || kind != LANDMARK_ARRAYS || next_agrees(original, index, resumed))) {
            *step = original->steps.items[index].step - start->step;
            return weigh(original, index, start, kind);
        }
        /* Weights that recur are not being trained. */
        if (matches > 1 && !asked)
            break;
    }
    return RESUMED_NOWHERE;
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
        process->step_offset = step;
        process->state.progress += process->state.progress ? step : 0;
        if (file_note(process, NOTE_FULL))
            add_note(process, NOTE_FULL,
                     arena_format(arena, "%lld", file_number(process, NOTE_FULL, 0) + step));
        add_note(process, extent_names[EXTENT_WINDOW].note, window);
        add_note(process, NOTE_RESUMED, number);
    }
    return true;
}
