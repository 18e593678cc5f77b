/* Compares an operand that each run holds in pieces. The pieces are copies of one value, shards of its
 * leading dimension, or parts of a sum; anything else is not comparable. */
#include "bisect/graph.h"

#include <math.h>
#include <string.h>

enum {
    /* An integer tensor this small may be a shape. */
    MOST_SHAPE_ELEMENTS = 8
};

/* Sketches are summed in float64: this is their own rounding, far below one ulp in a float32 tensor of any
 * size. */
static const double SAME_ROWS = 1e-14;

struct pieces {
    const struct node *node;
    enum side side;
    const struct operand *first;
    uint32_t count;
    bool same_shape, same_row, same_values, hashed, sketched;
    uint64_t rows;
};

static const struct operand *piece(const struct pieces *pieces, uint32_t index)
{
    return piece_operand(pieces->node, pieces->side, index, pieces->first);
}

static struct pieces survey(const struct node *node, enum side side, const struct operand *first)
{
    struct pieces pieces = {node, side, first, node->piece_count[side], true, true, true, true, true};
    for (uint32_t i = 0; i < pieces.count; i++) {
        const struct operand *operand = piece(&pieces, i);
        pieces.same_shape &= operand->form->shape == first->form->shape;
        pieces.same_row &= forms_share_row(operand->form, first->form);
        pieces.same_values &= operand_content(operand) == operand_content(first);
        pieces.hashed &= operand_hashed(operand);
        pieces.sketched &= operand->sketch != NULL;
        pieces.rows += operand->form->ndim > 0 ? (uint64_t)operand->form->shape[0] : 0;
    }
    return pieces;
}

/* Ranks either take a block of the step's rows each and split it into batches, or split each batch among
 * them. */
static struct digest concatenate(const struct pieces *pieces, bool batch_by_batch)
{
    uint32_t batches = pieces->node->batches[pieces->side], lanes = pieces->count / batches;
    struct digest whole = {0};
    uint64_t size = 0;
    for (uint32_t i = 0; i < pieces->count; i++) {
        bool reorder = batch_by_batch && lanes * batches == pieces->count;
        const struct operand *operand = piece(pieces, reorder ? i % lanes * batches + i / lanes : i);
        whole = digest_concat(whole, size, operand->digest);
        size += operand_bytes(operand);
    }
    return whole;
}

static void add_sketches(const struct pieces pieces[SIDES], struct sketch totals[SIDES])
{
    for (int side = 0; side < SIDES; side++) {
        totals[side] = (struct sketch){0};
        for (uint32_t i = 0; i < pieces[side].count; i++)
            sketch_add(&totals[side], piece(&pieces[side], i)->sketch);
    }
}

static void compare_shards(struct graph *graph, const struct pieces pieces[SIDES], struct aspect *aspect)
{
    const struct form *form = pieces[SIDE_A].first->form;
    aspect->sharded = true;
    for (int order = 0; order < 2 && form->dtype == pieces[SIDE_B].first->form->dtype; order++) {
        if (digest_equal(concatenate(&pieces[SIDE_A], order), concatenate(&pieces[SIDE_B], order))) {
            aspect->relation = RELATION_EQUAL;
            aspect->distance = 0;
            return;
        }
    }
    /* Without a tolerance, the rows may be in another order, or scaled; integers may count from each piece's
     * start. */
    bool forward = node_any_event(pieces->node)->info->phase == PHASE_FORWARD &&
                   node_any_event(pieces->node)->info->site->layer;
    for (int side = 0; side < SIDES; side++)
        aspect->repeated |= forward && pieces[side].count > 1 && pieces[side].same_values &&
                            pieces[side].first->form->shape[0] > 1 &&
                            !(pieces[!side].count > 1 && pieces[!side].same_values);
    if (form->flags & OPERAND_WEIGHT || aspect->repeated ||
        (graph->tolerance > 0 && dtype_is_float(form->dtype)))
        aspect->relation = RELATION_DIFFERENT;
    if (pieces[SIDE_A].sketched && pieces[SIDE_B].sketched) {
        struct sketch totals[SIDES];
        add_sketches(pieces, totals);
        compare_sketches(graph, aspect, totals, SKETCH_UNORDERED);
        if (aspect->relation == RELATION_OPAQUE && aspect->distance < SAME_ROWS &&
            dtype_size(form->dtype) <= sizeof(float)) {
            aspect->relation = RELATION_EQUAL;
            aspect->distance = 0;
        }
        aspect->reordered = aspect->relation == RELATION_EQUAL;
    }
}

/* The distance is that of the sums, once any factor is divided out. */
static void compare_sums(struct graph *graph, const struct pieces pieces[SIDES], struct aspect *aspect)
{
    if (pieces[SIDE_A].sketched && pieces[SIDE_B].sketched) {
        struct sketch totals[SIDES];
        add_sketches(pieces, totals);
        for (int side = 0; side < SIDES; side++) {
            if (pieces[side].count == 1)
                continue;
            /* The parts' squares do not add up to the sum's, but its buckets estimate them. */
            totals[side].squares = 0;
            for (int i = 0; i < SKETCH_BUCKETS; i++)
                totals[side].squares += totals[side].placed[i] * totals[side].placed[i];
        }
        compare_sketches(graph, aspect, totals, SKETCH_PLACED);
        if (aspect->relation == RELATION_SCALED || aspect->relation == RELATION_EQUAL)
            aspect->distance = 0;
        else if (isfinite(aspect->distance))
            aspect->distance = sketch_distance(
                totals, totals + 1, sketch_best_scale(totals, totals + 1, SKETCH_PLACED), SKETCH_PLACED);
    }
    aspect->relation = RELATION_PARTIAL;
}

/* Batch sizes, counts and the factors made from them differ by design. */
static bool may_depend_on_layout(const struct node *node, const struct form *form)
{
    const struct op_info *info = node_any_event(node)->info;
    /* A learning rate that follows the world size makes another update. */
    if (info->phase == PHASE_OPTIMIZER && info->kind == OP_COMPUTE && dtype_is_float(form->dtype))
        return false;
    if (form->role != ROLE_TENSOR)
        return form->role == ROLE_ARGUMENT || !node_is_pair(node);
    return !(form->flags & OPERAND_WEIGHT) && node_any_event(node)->info->kind != OP_EXPORT &&
           form->count <= (dtype_is_float(form->dtype) ? 1 : MOST_SHAPE_ELEMENTS);
}

/* The copy that is furthest from run A's first. */
static struct aspect compare_copies(struct graph *graph, const struct pieces pieces[SIDES])
{
    struct aspect worst = compare_operands(graph, pieces[SIDE_A].first, pieces[SIDE_B].first);
    for (int side = 0; side < SIDES; side++) {
        for (uint32_t i = 1; i < pieces[side].count && worst.relation == RELATION_EQUAL; i++) {
            struct aspect copy = compare_operands(graph, pieces[side].first, piece(&pieces[side], i));
            worst.relation = copy.relation == RELATION_EQUAL ? RELATION_EQUAL : RELATION_DIFFERENT;
            worst.distance = copy.distance > worst.distance ? copy.distance : worst.distance;
        }
    }
    return worst;
}

/* Other tensors may have a row for each rank, or be padded to a multiple of their number. */
static bool is_batch(const struct node *node, const struct operand *operand)
{
    const struct op_info *info = node_any_event(node)->info;
    return info->phase == PHASE_FORWARD && info->site->layer && info->kind == OP_COMPUTE &&
           operand->form->ndim > 1 && !(operand->form->flags & OPERAND_WEIGHT) && !node_is_pair(node);
}

struct aspect compare_pieces(struct graph *graph, const struct node *node, const struct operand *a,
                             const struct operand *b)
{
    const struct pieces pieces[SIDES] = {survey(node, SIDE_A, a), survey(node, SIDE_B, b)};
    const struct pieces *left = &pieces[SIDE_A], *right = &pieces[SIDE_B];
    struct aspect aspect = {{a, b}, RELATION_OPAQUE, .distance = NO_DISTANCE};
    bool tensor = a->form->role == ROLE_TENSOR, hashed = left->hashed && right->hashed;
    bool same_shape = left->same_shape && right->same_shape && a->form->shape == b->form->shape;

    if (a->form->flags & OPERAND_SHAPE_ONLY) {
        aspect.relation = RELATION_EQUAL;
    } else if (!hashed) {
        aspect.relation = RELATION_UNKNOWN;
    } else if (same_shape && left->same_values && right->same_values) {
        aspect = compare_operands(graph, a, b);
        if (aspect.relation != RELATION_EQUAL && may_depend_on_layout(node, a->form))
            aspect.relation = RELATION_OPAQUE;
    } else if (same_shape && tensor &&
               (a->form->flags & OPERAND_WEIGHT ||
                compare_copies(graph, pieces).relation == RELATION_EQUAL)) {
        aspect = compare_copies(graph, pieces);
    } else if (same_shape && tensor) {
        compare_sums(graph, pieces, &aspect);
    } else if (tensor && left->same_row && right->same_row && forms_share_row(a->form, b->form)) {
        aspect.rows[SIDE_A] = left->rows;
        aspect.rows[SIDE_B] = right->rows;
        if (left->rows == right->rows)
            compare_shards(graph, pieces, &aspect);
        else if (is_batch(node, a))
            aspect.relation = RELATION_DIFFERENT;
    }
    return aspect;
}
