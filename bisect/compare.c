/* Compares the operands of one op in two runs. */
#include "bisect/graph.h"
#include "bisect/messages.h"
#include "bisect/samples.h"

#include <math.h>

static double norm(const struct sketch *sketch)
{
    return sqrt(sketch->squares);
}

/* Leaves the relation as it is if the sketches are too far apart. */
void compare_sketches(struct graph *graph, struct aspect *aspect, const struct sketch sketches[SIDES],
                      enum sketch_match match)
{
    const struct sketch *a = &sketches[SIDE_A], *b = &sketches[SIDE_B];
    const struct form *form = aspect_operand(aspect)->form;
    if (a->nans != b->nans || a->infinities != b->infinities) {
        aspect->distance = INFINITY;
        return;
    }
    bool noise = graph->may_be_noise && form->count > 1 && norm(a) < graph->noise_floor &&
                 norm(b) < graph->noise_floor;
    aspect->distance = sketch_distance(a, b, 1, match);
    if (graph->tolerance == 0)
        return;
    if (aspect->distance < graph->tolerance || noise) {
        aspect->relation = RELATION_EQUAL;
        aspect->noise = !(aspect->distance < graph->tolerance);
        if (!aspect->noise && aspect->distance > graph->largest_tolerated)
            graph->largest_tolerated = aspect->distance;
        return;
    }
    double scale = sketch_best_scale(a, b, match);
    if (dtype_is_float(form->dtype) && !(form->flags & OPERAND_WEIGHT) &&
        sketch_distance(a, b, scale, match) < graph->tolerance) {
        aspect->relation = RELATION_SCALED;
        aspect->scale = 1 / scale;
    }
}

static void compare_numbers(const struct graph *graph, struct aspect *aspect)
{
    double a, b;
    if (!operand_value(aspect->operands[SIDE_A], &a) || !operand_value(aspect->operands[SIDE_B], &b) ||
        !dtype_is_float(aspect_operand(aspect)->form->dtype))
        return;
    aspect->distance =
        isfinite(a) && isfinite(b) ? (a == b ? 0 : fabs(a - b) / fmax(fabs(a), fabs(b))) : INFINITY;
    if (aspect->distance < graph->tolerance)
        aspect->relation = RELATION_EQUAL;
}

struct aspect compare_operands(struct graph *graph, const struct operand *a, const struct operand *b)
{
    struct aspect aspect = {{a, b}, RELATION_DIFFERENT, .distance = NO_DISTANCE};
    bool same_type = a->form->dtype == b->form->dtype;
    bool convertible =
        graph->tolerance > 0 && dtype_is_float(a->form->dtype) && dtype_is_float(b->form->dtype);
    if (a->form->shape != b->form->shape)
        return aspect;
    if (!operand_hashed(a) || !operand_hashed(b)) {
        if (same_type || convertible)
            aspect.relation =
                a->form->flags & b->form->flags & OPERAND_SHAPE_ONLY ? RELATION_EQUAL : RELATION_UNKNOWN;
    } else if (same_type && digest_equal(a->digest, b->digest)) {
        aspect.relation = RELATION_EQUAL;
        aspect.distance = 0;
    } else if (a->sketch && b->sketch) {
        compare_sketches(graph, &aspect, (struct sketch[SIDES]){*a->sketch, *b->sketch}, SKETCH_PLACED);
    } else {
        compare_numbers(graph, &aspect);
    }
    return aspect;
}

static bool is_gradient(const struct event *event, const struct operand *operand)
{
    const struct use *use = event_use(event, operand);
    bool made_so = operand_written(operand) && event->on_gradients && !(use->fate & FATE_TRAINED);
    FOR_SOURCES (source, use)
        made_so = source->event->on_gradients && !(source_use(source)->fate & FATE_TRAINED);
    return made_so && !(operand->form->flags & OPERAND_WEIGHT);
}

static void add_aspect(struct graph *graph, const struct node *node, const struct operand *a,
                       const struct operand *b)
{
    if (event_use(node_event(node, SIDE_A), a)->fate & event_use(node_event(node, SIDE_B), b)->fate &
        FATE_UNCHANGED)
        return;
    graph->may_be_noise =
        is_gradient(node_event(node, SIDE_A), a) && is_gradient(node_event(node, SIDE_B), b);
    bool in_pieces = node_any_event(node)->message ? graph->merged : graph->split;
    LIST_ADD(graph->aspects, in_pieces ? compare_pieces(graph, node, a, b) : compare_operands(graph, a, b));
    if (graph->has_sample)
        samples_refine(graph, &graph->aspects.items[graph->aspects.count - 1]);
    if (graph->merged)
        message_refine(node, &graph->aspects.items[graph->aspects.count - 1]);
    graph->may_be_noise = false;
}

static bool alike(const struct operand *a, const struct operand *b)
{
    return a->form->role == b->form->role && operand_written(a) == operand_written(b);
}

static bool same_signature(const struct traced_op *a, const struct traced_op *b)
{
    if (a->info->name != b->info->name || a->operand_count != b->operand_count)
        return false;
    for (uint32_t i = 0; i < a->operand_count; i++)
        if (!alike(&a->operands[i], &b->operands[i]))
            return false;
    return true;
}

enum likeness {
    SAME_CONTENT,
    SAME_SHAPE,
    SAME_RANK,
    LIKENESSES
};

static bool resembles(const struct operand *a, const struct operand *b, enum likeness likeness)
{
    if (!alike(a, b) || (a->form->role == ROLE_ARGUMENT && a->form->name != b->form->name))
        return false;
    if (likeness == SAME_CONTENT)
        return operand_content(a) == operand_content(b);
    return likeness == SAME_SHAPE ? a->form->shape == b->form->shape : a->form->ndim == b->form->ndim;
}

/* An op that one run calls with more operands, or that the framework replaced by another. What only one side
 * of such a pair writes is compared where it is read. */
static void compare_unlike_ops(struct graph *graph, const struct node *node, bool written)
{
    const struct traced_op *ops[SIDES] = {node_event(node, SIDE_A)->op, node_event(node, SIDE_B)->op};
    bool same_op = ops[SIDE_A]->info->name == ops[SIDE_B]->info->name;
    bool *taken[SIDES] = {allocate(ops[SIDE_A]->operand_count, 1), allocate(ops[SIDE_B]->operand_count, 1)};
    for (enum likeness likeness = 0; likeness < LIKENESSES; likeness++) {
        for (uint32_t i = 0; i < ops[SIDE_A]->operand_count; i++) {
            const struct operand *a = &ops[SIDE_A]->operands[i];
            for (uint32_t j = 0;
                 j < ops[SIDE_B]->operand_count && !taken[SIDE_A][i] && operand_written(a) == written; j++) {
                if (taken[SIDE_B][j] || !resembles(a, &ops[SIDE_B]->operands[j], likeness))
                    continue;
                taken[SIDE_A][i] = taken[SIDE_B][j] = true;
                add_aspect(graph, node, a, &ops[SIDE_B]->operands[j]);
            }
        }
    }
    for (int side = 0; side < SIDES; side++) {
        for (uint32_t i = 0; i < ops[side]->operand_count && !written; i++) {
            struct aspect aspect = {.relation = same_op ? RELATION_DIFFERENT : RELATION_UNKNOWN,
                                    .distance = NO_DISTANCE};
            const struct operand *operand = aspect.operands[side] = &ops[side]->operands[i];
            if (!taken[side][i] && !operand_written(operand) &&
                (same_op || operand->form->role == ROLE_TENSOR))
                LIST_ADD(graph->aspects, aspect);
        }
        free(taken[side]);
    }
}

void compare_node(struct graph *graph, const struct node *node)
{
    const struct traced_op *a = node_event(node, SIDE_A)->op, *b = node_event(node, SIDE_B)->op;
    bool by_position = same_signature(a, b);
    graph->aspects.count = 0;
    for (int written = 0; written <= 1; written++) {
        if (!by_position)
            compare_unlike_ops(graph, node, written);
        for (uint32_t i = 0; i < a->operand_count && by_position; i++)
            if (operand_written(&a->operands[i]) == written)
                add_aspect(graph, node, &a->operands[i], &b->operands[i]);
    }
}
