/* Follows a difference forwards: when it gets to the weights and the loss, and how it grows on the way. */
#include "bisect/conclusions.h"

#include <math.h>

enum {
    /* Of a longer path, the start and the end are kept. */
    LONGEST_PATH = 64
};

static const double LEAST_AMPLIFICATION = 1.5; /* less is within the error of the sketches */

static const double LARGEST_RELATIVE_CHANGE = 10; /* beyond it, another input brought the difference */

/* A relative difference that grows by less than this hardly grows. */
static const double CLEAR_AMPLIFICATION = 4;

static double carried(const struct node *node)
{
    return node->output.relation == RELATION_DIFFERENT ? node->output.distance : NO_DISTANCE;
}

static bool packs(const struct node *node)
{
    return node_is_lone(node) || node_any_event(node)->info->kind == OP_COLLECTIVE;
}

/* Gradients are reduced in one bucket, after which each seems to feed every weight. Only its size tells them
 * apart. */
static bool unpacks_another(const struct node *start, const struct node *parent, const struct node *node)
{
    if (start->output.relation != RELATION_PARTIAL || !packs(parent) || packs(node) ||
        !node->input.operands[SIDE_A] || !node->input.operands[SIDE_B])
        return false;
    FOR_OPERANDS (sum, node_any_event(start))
        for (int side = 0; side < SIDES && operand_written(sum); side++)
            if (node->input.operands[side]->form->count == sum->form->count)
                return false;
    return !node->input.sharded && node_any_event(node)->info->phase == PHASE_OPTIMIZER;
}

struct descendants mark_descendants(struct graph *graph, struct node *start, uint32_t last_step)
{
    struct descendants descendants = {0};
    start->previous = start;
    LIST_ADD(descendants, start);
    for (size_t i = start->index + 1; i < graph->order.count; i++) {
        struct node *node = graph->order.items[i];
        if (node_any_event(node)->step > last_step)
            continue;
        for (size_t edge = node->first_edge; edge < node->end_edge; edge++) {
            struct node *parent = graph->edges.items[edge];
            if (parent->previous && parent->index < i && !parent->absorbs &&
                !unpacks_another(start, parent, node) &&
                (!node->previous || carried(parent) > carried(node->previous)))
                node->previous = parent;
        }
        if (node->previous)
            LIST_ADD(descendants, node);
    }
    return descendants;
}

void unmark_descendants(struct descendants *descendants)
{
    for (size_t i = 0; i < descendants->count; i++)
        descendants->items[i]->previous = NULL;
    free(descendants->items);
}

static bool shows_growth(const struct node *node)
{
    const struct operand *output = aspect_operand(&node->output);
    return output && output->form->role == ROLE_TENSOR && node->output.relation == RELATION_DIFFERENT;
}

static struct growth growth_at(const struct node *node)
{
    const struct operand *output = aspect_operand(&node->output);
    struct growth growth = {event_ref(node_any_event(node)), output->form, node->output.distance,
                            NO_DISTANCE};
    if (output->sketch && growth.distance >= 0 && output->form->count > 0)
        growth.absolute = growth.distance * sqrt(output->sketch->squares / (double)output->form->count);
    return growth;
}

/* The last result that differs, such as predictions; a tensor says more than a single number made from it. */
static int end_rank(const struct node *node)
{
    if (!shows_growth(node) || !dtype_is_float(aspect_operand(&node->output)->form->dtype))
        return 0;
    bool many = aspect_operand(&node->output)->form->count > 1;
    if (node_any_event(node)->final && many && node->reach >= REACH_RESULT)
        return 3;
    return node->sink == REACH_WEIGHTS ? 2 : 1;
}

/* Several origins may feed one op, so the factor is taken from its input that is furthest apart. */
static double absolute_factor(const struct graph *graph, const struct node *node, struct growth before)
{
    struct growth after = growth_at(node);
    double distance = before.distance, absolute = before.absolute;
    for (size_t edge = node->first_edge; edge < node->end_edge; edge++) {
        const struct node *parent = graph->edges.items[edge];
        if (shows_growth(parent)) {
            distance = fmax(distance, growth_at(parent).distance);
            absolute = fmax(absolute, growth_at(parent).absolute);
        }
    }
    return absolute > 0 && after.distance < LARGEST_RELATIVE_CHANGE * distance ? after.absolute / absolute
                                                                               : 0;
}

/* A difference that stays the same part of its tensor still grows where the values do. */
static void find_absolute_amplifier(const struct graph *graph, const struct node *const *backwards,
                                    struct spread *spread)
{
    double least = fmax(LEAST_AMPLIFICATION, spread->amplification * CLEAR_AMPLIFICATION);
    for (size_t i = 1; i < spread->path.count && spread->path.count == spread->path_length; i++) {
        double factor =
            absolute_factor(graph, backwards[spread->path.count - 1 - i], spread->path.items[i - 1]);
        if (factor >= least && factor > spread->amplification && isfinite(factor)) {
            spread->amplification = factor;
            spread->amplifier = spread->path.items[i];
            spread->amplifies_values = true;
        }
    }
}

static void trace_path(const struct graph *graph, const struct descendants *descendants,
                       struct spread *spread)
{
    const struct node *end = NULL;
    for (size_t i = 0; i < descendants->count; i++) {
        const struct node *node = descendants->items[i];
        if (end_rank(node) > 0 && (!end || end_rank(node) >= end_rank(end)))
            end = node;
    }
    LIST(const struct node *) backwards = {0};
    for (const struct node *node = end; node; node = node->previous == node ? NULL : node->previous)
        if (shows_growth(node))
            LIST_ADD(backwards, node);
    spread->path_length = backwards.count;
    for (size_t i = backwards.count; i-- > 0;) {
        const struct node *node = backwards.items[i];
        if (i < LONGEST_PATH / 2 || backwards.count - i <= LONGEST_PATH / 2)
            LIST_ADD(spread->path, growth_at(node));
        double before = node->input.relation == RELATION_DIFFERENT ? node->input.distance : 0;
        double factor = before > 0 && isfinite(node->output.distance) ? node->output.distance / before : 0;
        if (graph->sketched && factor >= LEAST_AMPLIFICATION && factor > spread->amplification) {
            spread->amplification = factor;
            spread->amplifier = growth_at(node);
        }
    }
    if (graph->sketched && spread->amplification < CLEAR_AMPLIFICATION)
        find_absolute_amplifier(graph, backwards.items, spread);
    free(backwards.items);
}

static void note_weight(const struct graph *graph, struct spread *spread, const struct node *node)
{
    int64_t step = node_any_event(node)->step;
    if (spread->weights_step < 0 || step < spread->weights_step)
        spread->weights_step = step;
    if (!graph->sketched || !shows_growth(node) || node->output.distance < 0)
        return;
    struct growth *last = spread->by_step.count ? &spread->by_step.items[spread->by_step.count - 1] : NULL;
    if (!last || step > last->at.step)
        LIST_ADD(spread->by_step, growth_at(node));
    else if (step == last->at.step && node->output.distance > last->distance)
        *last = growth_at(node);
}

static void note_loss(struct spread *spread, const struct node *node)
{
    int64_t step = node_any_event(node)->step;
    double a, b;
    if (spread->loss_step < 0 || step < spread->loss_step)
        spread->loss_step = step;
    if (step >= spread->last_loss_step && operand_value(node->loss[SIDE_A], &a) &&
        operand_value(node->loss[SIDE_B], &b)) {
        spread->last_loss_step = step;
        spread->last_loss[SIDE_A] = a;
        spread->last_loss[SIDE_B] = b;
    }
}

void conclude_spread(struct graph *graph, struct node *start, struct spread *spread)
{
    *spread = (struct spread){start->reach, -1, -1, -1};
    if (spread->reach == REACH_NONE && start->output.relation == RELATION_EQUAL)
        spread->reach = REACH_FADES;
    struct descendants descendants = mark_descendants(graph, start, NO_STEP);
    for (size_t i = 0; i < descendants.count; i++) {
        const struct node *node = descendants.items[i];
        if (node->sink == REACH_WEIGHTS)
            note_weight(graph, spread, node);
        if (node->loss[SIDE_A])
            note_loss(spread, node);
    }
    trace_path(graph, &descendants, spread);
    unmark_descendants(&descendants);
}
