/* The rule for a differing value that a named region finds in memory, and did not make. */
#include "bisect/inquiry.h"
#include "trace/describe.h"
#include "trace/named_regions.h"

static const char *const unrecorded = "what ran before the region was not recorded";

struct history {
    const struct trace *trace;
    const struct trace_file *process;
    const struct traced_op *writer; /* or NULL */
    bool within;                    /* an op of the region wrote it */
};

static const struct operand *written_over(const struct traced_op *op, const struct operand *read)
{
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (operand_written(&op->operands[i]) && op->operands[i].storage == read->storage &&
            (op->operands[i].form->flags & OPERAND_FRESH || operands_overlap(&op->operands[i], read) ||
             read->form->role == ROLE_GENERATOR))
            return &op->operands[i];
    return NULL;
}

static struct history look_back(const struct inquiry *inquiry, enum side side)
{
    const struct event *reader = inquiry->events[side];
    const struct operand *read = inquiry->operands[side];
    struct history history = {inquiry->finding->traces[side]->whole,
                              .within = event_use(reader, read)->source_count > 0};
    for (size_t i = 0; i < history.trace->processes.count; i++)
        if (history.trace->processes.items[i].name == reader->process->name)
            history.process = &history.trace->processes.items[i];
    if (history.within || !read->storage || !history.process)
        return history;
    const struct operand *written = NULL;
    size_t index = process_op_index(history.process, reader->op->order);
    while (index > 0 && !written)
        written = written_over(&history.process->ops.items[--index], read);
    /* Memory that was filled unseen has no writer, whoever had it before. */
    bool stale = written && (operands_coincide(written, read) || read->form->role == ROLE_GENERATOR
                                 ? !digest_equal(written->digest, read->digest)
                                 : trace_is_paused(history.trace));
    if (written && !stale && history.process->ops.items[index].order < reader->process->ops.items[0].order)
        history.writer = &history.process->ops.items[index];
    return history;
}

static void tell_history(struct inquiry *inquiry, const struct history *history, enum side side,
                         const char *did)
{
    if (!history->writer)
        return;
    const struct named_region *region =
        named_region_around(history->trace, history->process, history->writer->order);
    add_evidence(inquiry, "in %s, %s %s%s%s", side_name(side), describe_op(inquiry->arena, history->writer),
                 did, region ? ", in the region " : "", region ? region->name : "");
}

static bool blame_generator(struct inquiry *inquiry, const struct history histories[SIDES])
{
    if (inquiry->claim->clue != CLUE_RESEEDED)
        return false;
    add_evidence(inquiry, "the generator has the same seed, but is at another point when each region begins");
    for (int side = 0; side < SIDES; side++)
        tell_history(inquiry, &histories[side], side, "last drew from it");
    return decide(
        inquiry, CAUSE_RNG,
        "seed the generator at the start of each region, or turn the draw off, as model.eval() does dropout");
}

static bool blame_cache(struct inquiry *inquiry)
{
    const struct operand *a = inquiry->operands[SIDE_A], *b = inquiry->operands[SIDE_B];
    if (!event_is_row(inquiry->events[SIDE_A]) || a->storage || a->form->shape != b->form->shape ||
        a->form->ndim < 2 || a->form->flags & OPERAND_WEIGHT)
        return false;
    add_evidence(inquiry,
                 "the token attends to other values in %s, though all that the regions both compute agrees: "
                 "those cells were filled before the region, in another batch or from another prompt",
                 a->form->name);
    return decide(inquiry, CAUSE_STATE,
                  "put the request that filled the cache in a region too, to see where its rows differ; in "
                  "llama-server, \"cache_prompt\": false computes them anew");
}

bool rule_inherited(struct inquiry *inquiry)
{
    const struct operand *a = inquiry->operands[SIDE_A], *b = inquiry->operands[SIDE_B];
    const struct trace *const *traces = inquiry->finding->traces;
    if (!traces[SIDE_A]->region || !traces[SIDE_B]->region || !a || !b || a->form->role == ROLE_ARGUMENT ||
        operand_written(a) || a->form->dtype != b->form->dtype || a->form->shape != b->form->shape)
        return false;
    const struct history histories[] = {look_back(inquiry, SIDE_A), look_back(inquiry, SIDE_B)};
    if (histories[SIDE_A].within || histories[SIDE_B].within)
        return false;
    if (event_is_row(inquiry->events[SIDE_A]))
        return blame_cache(inquiry);
    if (a->form->role == ROLE_GENERATOR)
        return blame_generator(inquiry, histories);
    bool paused = trace_is_paused(traces[SIDE_A]->whole) || trace_is_paused(traces[SIDE_B]->whole);
    bool same_memory = histories[SIDE_A].process == histories[SIDE_B].process && a->storage &&
                       a->storage == b->storage && a->offset == b->offset &&
                       !event_is_host_call(inquiry->events[SIDE_A]);
    if (!histories[SIDE_A].writer && !histories[SIDE_B].writer &&
        (!paused || !a->storage || event_is_host_call(inquiry->events[SIDE_A])))
        return false;
    /* Memory that was freed and used again is no state. */
    const struct traced_op *last =
        histories[histories[SIDE_A].writer > histories[SIDE_B].writer ? SIDE_A : SIDE_B].writer;
    bool updated = same_memory && last && !(written_over(last, a)->form->flags & OPERAND_FRESH);
    add_evidence(inquiry, "the %s differs before the regions begin",
                 a->form->flags & OPERAND_WEIGHT ? "weight" : "tensor");
    for (int side = 0; side < SIDES; side++)
        tell_history(inquiry, &histories[side], side, "last wrote it");
    if (!last)
        add_evidence(inquiry, "%s", unrecorded);
    if (updated || a->form->flags & OPERAND_WEIGHT)
        return decide(
            inquiry, CAUSE_STATE,
            "start both regions from the same state: restore this tensor between them, or keep it from "
            "changing, as model.eval() does running statistics");
    return decide(
        inquiry, CAUSE_INPUT_DATA,
        last ? "give both regions the same input, or begin them earlier, to take in where it is made"
             : "give both regions the same input, or trace without --paused to see where it is made");
}
