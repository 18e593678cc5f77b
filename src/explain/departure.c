#include "explain/departure.h"

#include "bisect/run.h"
#include "trace/coverage.h"
#include "trace/parts.h"
#include "util/hash.h"

static uint64_t place_of(const struct trace_file *process, uint32_t step)
{
    return hash_mix((uint64_t)process->rank, step);
}

static uint64_t slot_key(uint64_t place, const struct operand *operand)
{
    return hash_pointer(hash_mix(~place, operand->form->dtype), operand->form->shape);
}

static uint64_t value_key(uint64_t place, const struct operand *operand)
{
    return hash_mix(place, operand_content(operand));
}

static void index_steps(const struct trace *trace, uint32_t first, uint32_t last, struct map *keys)
{
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->ops.count; j++) {
            const struct traced_op *op = &process->ops.items[j];
            for (uint32_t k = 0; op->step >= first && op->step <= last && k < op->operand_count; k++) {
                const struct operand *operand = &op->operands[k];
                if (!operand_hashed(operand))
                    continue;
                map_increment(keys, value_key(place_of(process, op->step), operand));
                if (operand_written(operand) || op_is_record(op))
                    map_increment(keys, slot_key(place_of(process, op->step), operand));
            }
        }
    }
}

struct lookup {
    struct map in_rerun, in_summary;
    uint32_t every;
};

/* Only what the rerun made in that step can contradict. A weight that the step left alone may be read by no
 * op. */
static bool contradicts(const struct lookup *lookup, const struct trace_file *process,
                        const struct traced_op *op)
{
    uint64_t place = place_of(process, op->step), before = place_of(process, op->step - lookup->every);
    unsigned found = 0, missing = 0;
    for (const struct operand *each = op->operands; each < op->operands + op->operand_count; each++) {
        bool weight = each->form->flags & OPERAND_WEIGHT;
        if (!operand_hashed(each) || !(weight || each->form->flags & OPERAND_LOSS || op_is_record(op)) ||
            !map_get(&lookup->in_rerun, slot_key(place, each)) ||
            (weight && map_get(&lookup->in_summary, value_key(before, each))))
            continue;
        ++*(map_get(&lookup->in_rerun, value_key(place, each)) ? &found : &missing);
    }
    return missing > 0 && (found == 0 || op->step >= lookup->every);
}

uint32_t rerun_departure(const struct trace *summary, const struct trace *rerun, uint32_t first,
                         uint32_t last)
{
    struct extent extent;
    trace_extent(summary, &extent);
    struct lookup lookup = {.every = extent.every};
    index_steps(rerun, first, last, &lookup.in_rerun);
    index_steps(summary, first > extent.every ? first - extent.every : 0, last, &lookup.in_summary);
    uint32_t departure = NO_DEPARTURE;
    for (size_t i = 0; i < summary->processes.count; i++) {
        const struct trace_file *process = &summary->processes.items[i];
        for (size_t j = 0; j < process->ops.count; j++) {
            const struct traced_op *op = &process->ops.items[j];
            if (op->step >= first && op->step <= last && op->step < departure && !is_incidental(op) &&
                contradicts(&lookup, process, op))
                departure = op->step;
        }
    }
    map_free(&lookup.in_rerun);
    map_free(&lookup.in_summary);
    return departure;
}
