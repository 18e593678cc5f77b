/* Compares a sample that one region computes alone with the same sample in the other region's batch. */
#include "bisect/samples.h"
#include "bisect/inquiry.h"
#include "trace/describe.h"

enum {
    MOST_INPUTS = 32
};

static const char one_size[] = "only the same batch size gives the same bits: pad batches to one size";

static const struct row_hashes *rows_of(const struct graph *graph, enum side side,
                                        const struct operand *operand)
{
    const struct trace *whole = graph->runs[side].trace->whole;
    return whole ? map_get(&whole->rows, (uintptr_t)operand) : NULL;
}

/* Whether the rows of the smaller operand are among the larger one's, in order. */
static enum relation find_rows(const struct graph *graph, const struct operand *const operands[SIDES])
{
    enum side larger = operands[SIDE_B]->form->count > operands[SIDE_A]->form->count;
    const struct form *sample = operands[!larger]->form, *batch = operands[larger]->form;
    const struct row_hashes *all = rows_of(graph, larger, operands[larger]),
                            *some = rows_of(graph, !larger, operands[!larger]);
    const struct row_hashes one = {.count = 1, .hashes = &(uint32_t){row_hash(operands[!larger]->digest)}};
    if (!all || !operand_hashed(operands[!larger]))
        return RELATION_OPAQUE;
    some = sample->count == batch->count / all->count ? &one : some;
    if (!some || sample->count / some->count != batch->count / all->count)
        return RELATION_OPAQUE;
    uint32_t found = 0;
    for (uint32_t i = 0; i < all->count && found < some->count; i++)
        found += all->hashes[i] == some->hashes[found];
    return found == some->count ? RELATION_EQUAL : RELATION_DIFFERENT;
}

static bool may_be_batched(const struct form *a, const struct form *b)
{
    return a->role == ROLE_TENSOR && b->role == ROLE_TENSOR && a->count != b->count && a->dtype == b->dtype &&
           !((a->flags | b->flags) & OPERAND_WEIGHT);
}

/* The first tensors that the run works on. */
static size_t list_inputs(const struct run *run, const struct operand *inputs[MOST_INPUTS])
{
    size_t count = 0;
    FOR_EVENTS (event, run)
        FOR_OPERANDS (operand, event)
            if (count < MOST_INPUTS && operand->form->role == ROLE_TENSOR && operand->form->count > 1 &&
                operand_hashed(operand) && !(operand->form->flags & OPERAND_WEIGHT) && !event_is_row(event))
                inputs[count++] = operand;
    return count;
}

bool samples_present(const struct graph *graph)
{
    const struct operand *inputs[SIDES][MOST_INPUTS];
    if (!graph->runs[SIDE_A].trace->region || !graph->runs[SIDE_B].trace->region || graph->split)
        return false;
    const size_t counts[] = {list_inputs(&graph->runs[SIDE_A], inputs[SIDE_A]),
                             list_inputs(&graph->runs[SIDE_B], inputs[SIDE_B])};
    for (size_t i = 0; i < counts[SIDE_A]; i++) {
        bool as_it_is = false, as_rows = false;
        for (size_t j = 0; j < counts[SIDE_B]; j++) {
            const struct operand *pair[] = {inputs[SIDE_A][i], inputs[SIDE_B][j]};
            as_it_is |= operand_content(pair[SIDE_A]) == operand_content(pair[SIDE_B]);
            as_rows |= may_be_batched(pair[SIDE_A]->form, pair[SIDE_B]->form) &&
                       find_rows(graph, pair) == RELATION_EQUAL;
        }
        if (as_rows && !as_it_is)
            return true;
    }
    return false;
}

void samples_refine(const struct graph *graph, struct aspect *aspect)
{
    const struct form *a = aspect->operands[SIDE_A]->form, *b = aspect->operands[SIDE_B]->form;
    if (aspect->relation != RELATION_DIFFERENT)
        return;
    /* Sizes differ by design. What comes of them is compared. */
    if (a->role == ROLE_ARGUMENT && !dtype_is_float(a->dtype) && a->dtype != DTYPE_TEXT)
        aspect->relation = RELATION_OPAQUE;
    if (!may_be_batched(a, b))
        return;
    aspect->relation =
        a->flags & b->flags & OPERAND_SHAPE_ONLY ? RELATION_EQUAL : find_rows(graph, aspect->operands);
    if (aspect->relation == RELATION_EQUAL)
        aspect->distance = 0;
    else if (graph->tolerance > 0)
        aspect->relation = RELATION_OPAQUE;
}

/* The first input that is larger in one run. */
static struct aspect batched_input(const struct inquiry *inquiry)
{
    const struct traced_op *a = inquiry->events[SIDE_A]->op, *b = inquiry->events[SIDE_B]->op;
    for (uint32_t i = 0; i < a->operand_count && i < b->operand_count; i++)
        if (a->operands[i].form->role == ROLE_TENSOR && b->operands[i].form->role == ROLE_TENSOR &&
            !operand_written(&a->operands[i]) && a->operands[i].form->count != b->operands[i].form->count)
            return (struct aspect){{&a->operands[i], &b->operands[i]}};
    return (struct aspect){0};
}

bool rule_sample(struct inquiry *inquiry)
{
    const struct node *node = inquiry->claim->node;
    if (inquiry->graph->has_sample && inquiry->claim->clue == CLUE_OTHER_WORK) {
        add_evidence(
            inquiry,
            "for another batch size the same rows are made by other ops, and differ where %s reads them",
            name_event(inquiry, node_any_event(node)));
        return decide(inquiry, CAUSE_BATCH_SHAPE, one_size);
    }
    if (!inquiry->graph->has_sample || !node_is_pair(node) || inquiry->settings.count > 0 ||
        node->input.relation == RELATION_DIFFERENT || event_draws(inquiry->claim->at))
        return false;
    struct aspect input = batched_input(inquiry);
    if (!aspect_operand(&input))
        return false;
    struct arena *arena = inquiry->arena;
    const char *shapes =
        arena_format(arena, "%s in A and %s in B", describe_shape(arena, input.operands[SIDE_A]->form),
                     describe_shape(arena, input.operands[SIDE_B]->form));
    if (node->input.relation == RELATION_EQUAL) {
        inquiry->origin->inputs = "identical, in the rows that both runs have";
        add_evidence(inquiry, "the same rows are computed as part of %s", shapes);
    } else {
        add_evidence(
            inquiry,
            "the op reads %s; not all that it reads can be compared row by row, so the difference may "
            "begin at an op before it",
            shapes);
    }
    const struct operand *const *outputs = node->output.operands;
    bool over_rows =
        outputs[SIDE_A] && outputs[SIDE_B] && outputs[SIDE_A]->form->shape == outputs[SIDE_B]->form->shape;
    if (over_rows)
        add_evidence(inquiry, "the result has one shape for both, so it takes in the whole batch");
    else if (outputs[SIDE_A] && outputs[SIDE_B])
        inquiry->origin->output = arena_format(arena, "%s against %s: those rows differ",
                                               describe_shape(arena, outputs[SIDE_A]->form),
                                               describe_shape(arena, outputs[SIDE_B]->form));
    return decide(
        inquiry, CAUSE_BATCH_SHAPE,
        arena_format(arena, "%s; and see that the op does not mix the samples of a batch", one_size));
}
