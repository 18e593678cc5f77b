/* Decides what one node says: where its differing inputs come from, whether a difference begins here, and
 * whether one ends up somewhere that matters. */
#include "bisect/facts.h"
#include "bisect/fusion.h"
#include "bisect/messages.h"

/* Rows that are this near are the same rows, rounded otherwise. */
static const double LEVEL_OF_ROUNDING = 1e-3;

/* The first input of each relation; its operands are NULL if there is none. */
struct inputs {
    struct aspect first[RELATION_COUNT];
    bool any_scaled, any_single_number, any_generator, any_sharded, any_reordered, any_opaque_rows,
        any_sum_apart;
};

static bool has(const struct inputs *inputs, enum relation relation)
{
    return aspect_operand(&inputs->first[relation]) != NULL;
}

static bool all_equal(const struct inputs *inputs)
{
    for (enum relation relation = RELATION_DIFFERENT; relation < RELATION_COUNT; relation++)
        if (has(inputs, relation))
            return false;
    return true;
}

static int severity(const struct aspect *aspect)
{
    static const int by_relation[RELATION_COUNT] = {
        [RELATION_EQUAL] = 1,   [RELATION_UNKNOWN] = 2, [RELATION_OPAQUE] = 3,
        [RELATION_PARTIAL] = 4, [RELATION_SCALED] = 5,  [RELATION_DIFFERENT] = 6};
    const struct operand *operand = aspect_operand(aspect);
    return operand ? 2 * by_relation[aspect->relation] + (operand->form->role == ROLE_TENSOR) : 0;
}

static void keep_worse(struct aspect *worst, const struct aspect *aspect)
{
    bool further = aspect->distance != worst->distance ? aspect->distance > worst->distance
                                                       : aspect->sharded && !worst->sharded;
    if (severity(aspect) > severity(worst) || (severity(aspect) == severity(worst) && further))
        *worst = *aspect;
}

static void raise_sink(struct node *node, enum reach reach)
{
    if (node_any_event(node)->tentative && reach < REACH_RESULT)
        return;
    node->sink = reach > node->sink ? reach : node->sink;
}

/* Between divided runs, a factor is in order during training, and in a single number such as a batch's mean.
 */
static bool comparably_differs(const struct graph *graph, const struct node *node,
                               const struct aspect *aspect)
{
    bool in_result =
        node_any_event(node)->final && (aspect->sharded || aspect_operand(aspect)->form->count > 1);
    return aspect->relation == RELATION_DIFFERENT ||
           (aspect->relation == RELATION_SCALED && (!graph->split || in_result));
}

static void take_input(struct graph *graph, struct node *node, struct aspect *input, struct inputs *inputs)
{
    const struct event *event = node_any_event(node);
    const struct form *form = aspect_operand(input)->form;
    if (input->relation != RELATION_EQUAL)
        follow_input(graph, node, input);
    /* What is small may still descend from a real difference, as the square of a gradient does. */
    for (int side = 0; side < SIDES && input->noise; side++)
        follow_sources(graph, node_event(node, side), input->operands[side]);
    inputs->any_reordered |= input->reordered;
    inputs->any_opaque_rows |= input->relation == RELATION_OPAQUE && form->role == ROLE_TENSOR &&
                               (form->count > 1 || input->sharded);
    if (!has(inputs, input->relation) ||
        (form->role == ROLE_TENSOR &&
         aspect_operand(&inputs->first[input->relation])->form->role != ROLE_TENSOR))
        inputs->first[input->relation] = *input;
    inputs->any_scaled |= input->scale != 0;
    inputs->any_sharded |= input->sharded;
    inputs->any_sum_apart |= input->relation == RELATION_PARTIAL && !(input->distance < graph->tolerance);
    inputs->any_generator |= form->role == ROLE_GENERATOR;
    inputs->any_single_number |= form->role == ROLE_TENSOR && form->count == 1;
    keep_worse(&node->input, input);
    node->real |= input->relation == RELATION_DIFFERENT;
    if (form->flags & OPERAND_LOSS && input->relation == RELATION_DIFFERENT && input->operands[SIDE_A] &&
        input->operands[SIDE_B]) {
        node->loss[SIDE_A] = input->operands[SIDE_A];
        node->loss[SIDE_B] = input->operands[SIDE_B];
    }
    /* A library takes integers for its own use, as a loader does its workers' seed: they count by what they
     * change. */
    bool internal = !dtype_is_float(form->dtype) && form->count == 1 && event_in_library(event);
    if (event->info->kind == OP_EXPORT && comparably_differs(graph, node, input) && !internal)
        raise_sink(node, event->final || op_is_record(event->op) ? REACH_RESULT : REACH_LOGGED);
    else if (event->info->kind == OP_EXPORT && input->relation > RELATION_UNKNOWN && !internal)
        raise_sink(node, REACH_LOGGED);
    node->per_piece_result |=
        event->info->kind == OP_EXPORT && event->final && input->relation > RELATION_UNKNOWN && !internal;
}

/* Of a count, such as that of the right answers, over all pieces. */
static double total(const struct node *node, enum side side, const struct aspect *output)
{
    double sum = 0, value;
    for (uint32_t i = 0; i < node->piece_count[side]; i++)
        sum += operand_value(piece_operand(node, side, i, output->operands[side]), &value) ? value : 0;
    return sum;
}

/* What the digests alone leave open about an output held in pieces, its inputs may settle. */
static void refine_output(const struct node *node, const struct inputs *inputs, struct aspect *output)
{
    const struct op_info *info = node_any_event(node)->info;
    const struct form *form = aspect_operand(output)->form;
    if (form->count == 1 && !dtype_is_float(form->dtype) && inputs->any_sharded &&
        op_has_fact(info, FACT_SUMS)) {
        output->relation =
            total(node, SIDE_A, output) == total(node, SIDE_B, output) ? RELATION_EQUAL : RELATION_DIFFERENT;
        output->scale = 0;
    } else if (output->relation == RELATION_OPAQUE && output->sharded) {
        /* The gradient of a mean is divided by the size of the local batch. */
        bool may_rescale = info->phase == PHASE_BACKWARD && inputs->any_single_number;
        bool comparable =
            !inputs->any_reordered || (output->distance > 0 && output->distance < LEVEL_OF_ROUNDING);
        /* In training, a size or a partial sum may be a factor that is divided out later. */
        bool uses_batch = node_any_event(node)->final && inputs->any_sharded &&
                          !has(inputs, RELATION_UNKNOWN) && !inputs->any_opaque_rows;
        if (((all_equal(inputs) || uses_batch) && !may_rescale && comparable) ||
            has(inputs, RELATION_DIFFERENT) || (inputs->any_generator && !op_has_fact(info, FACT_PERMUTES)))
            output->relation = RELATION_DIFFERENT;
    } else if (output->relation == RELATION_DIFFERENT && !output->sharded && inputs->any_sharded &&
               info->kind != OP_COLLECTIVE && !(form->flags & OPERAND_WEIGHT) &&
               output->operands[SIDE_A]->form->shape == output->operands[SIDE_B]->form->shape) {
        /* Parts of a sum that happen to be equal. */
        output->relation = RELATION_PARTIAL;
    }
}

/* If so, its other outputs are by-products, such as the statistics that a backward pass would need. */
static bool has_read_output(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand_written(operand) && operand->form->role == ROLE_TENSOR &&
            event_use(event, operand)->fate & FATE_READ)
            return true;
    return false;
}

/* Before the end, an output that nothing reads was thrown away, as a recurrent layer's last state often is.
 */
static bool is_last(const struct graph *graph, const struct event *event)
{
    const struct run *run = &graph->runs[event->side];
    return event + 1 == run->events + run->count || event[1].process != event->process;
}

static void take_output(const struct graph *graph, struct node *node, const struct aspect *output)
{
    keep_worse(&node->output, output);
    const struct event *event = node_any_event(node);
    if (aspect_operand(output)->form->role != ROLE_TENSOR)
        return;
    if (aspect_operand(output)->form->flags & OPERAND_LOSS && output->relation == RELATION_DIFFERENT)
        memcpy(node->loss, output->operands, sizeof node->loss);
    for (int side = 0; side < SIDES; side++) {
        unsigned fate = event_use(node_event(node, side), output->operands[side])->fate;
        const struct form *form = output->operands[side]->form;
        bool left_over = !(fate & (FATE_READ | FATE_OVERWRITTEN));
        bool is_state = left_over && event->info->phase == PHASE_OPTIMIZER && !(form->flags & OPERAND_FRESH);
        bool is_statistic = fate & FATE_PERSISTS && !(fate & FATE_OVERWRITTEN) && event->info->site->layer;
        bool is_result = event->final && (left_over ? !has_read_output(node_event(node, side))
                                                    : graph->split && fate & FATE_SHARED);
        if (output->relation == RELATION_OPAQUE && form->count > 1 &&
            (dtype_is_float(form->dtype) || output->sharded))
            node->unjudged |=
                fate & FATE_TRAINED ||
                (is_result &&
                 (!left_over || is_last(graph, node->pieces[side][node->piece_count[side] - 1])));
        /* What a named region leaves behind is read after it. */
        node->per_piece_result |=
            is_result && output->relation == RELATION_OPAQUE && graph->runs[side].trace->region;
        /* Adam's weights are blind to a factor in the gradient, but its moments are not. */
        if (output->relation == RELATION_SCALED && is_state)
            raise_sink(node, REACH_RESULT);
        if (!comparably_differs(graph, node, output))
            continue;
        if (fate & FATE_TRAINED)
            raise_sink(node, REACH_WEIGHTS);
        else if (is_result || is_state || is_statistic)
            raise_sink(node, REACH_RESULT);
        else if (left_over && output->relation == RELATION_DIFFERENT)
            raise_sink(node, REACH_UNUSED);
    }
}

static void claim_output(struct graph *graph, struct node *node, enum clue clue, enum condition condition,
                         const struct aspect *aspect)
{
    graph_add_claim(graph, (struct claim){node, clue, condition, node->first_edge, .aspect = *aspect});
}

static void claim_difference(struct graph *graph, struct node *node, const struct inputs *inputs)
{
    const struct op_info *info = node_any_event(node)->info;
    const struct aspect *opaque = &inputs->first[RELATION_OPAQUE];
    node->real = true;
    bool after_split =
        graph->tolerance == 0 && has(inputs, RELATION_OPAQUE) && info->phase == PHASE_OPTIMIZER;
    if (info->kind == OP_COLLECTIVE || has(inputs, RELATION_UNKNOWN) || after_split ||
        (has(inputs, RELATION_SCALED) && info->phase != PHASE_BACKWARD))
        claim_output(graph, node, CLUE_OUTPUT, HOLDS_UNLESS_CLAIMED, &node->output);
    else if (has(inputs, RELATION_PARTIAL))
        claim_output(graph, node, CLUE_UNREDUCED, HOLDS_UNLESS_REAL, &inputs->first[RELATION_PARTIAL]);
    else if (has(inputs, RELATION_OPAQUE) && !inputs->any_generator && !node->output.sharded &&
             !inputs->any_sharded)
        claim_output(graph, node,
                     aspect_operand(opaque)->form->role == ROLE_ARGUMENT ? CLUE_ARGUMENT : CLUE_FOREIGN,
                     HOLDS_UNLESS_CLAIMED, opaque);
    else
        claim_output(graph, node, CLUE_OUTPUT, HOLDS_UNLESS_REAL, &node->output);
}

static void claim_outputs(struct graph *graph, struct node *node, const struct inputs *inputs)
{
    const struct op_info *info = node_any_event(node)->info;
    const struct aspect *output = &node->output;
    if (has(inputs, RELATION_DIFFERENT))
        return;
    if (output->relation == RELATION_DIFFERENT) {
        claim_difference(graph, node, inputs);
    } else if (output->scale != 0) {
        if (!inputs->any_scaled)
            claim_output(graph, node, CLUE_SCALED, HOLDS_UNLESS_REAL, output);
    } else if (output->relation == RELATION_PARTIAL && graph->tolerance > 0) {
        if (output->distance < graph->tolerance)
            return;
        if (!has(inputs, RELATION_PARTIAL))
            claim_output(graph, node, CLUE_OUTPUT, HOLDS_UNLESS_REAL, output);
        else if (!inputs->any_sum_apart && node_any_event(node)->on_gradients && !inputs->any_sharded &&
                 output->distance > 0)
            claim_output(graph, node, CLUE_UNREDUCED, HOLDS_UNLESS_REAL, &inputs->first[RELATION_PARTIAL]);
    } else if (output->relation == RELATION_PARTIAL) {
        /* A loss is a part of a sum too, but the gradient is not made from it. */
        const struct operand *partial = aspect_operand(&inputs->first[RELATION_PARTIAL]);
        if (!partial || (partial->form->count == 1 && aspect_operand(output)->form->count > 1))
            claim_output(graph, node, CLUE_SPLIT, HOLDS_UNLESS_REAL, output);
    } else if (output->relation == RELATION_UNKNOWN && !(info->kind == OP_COLLECTIVE && graph->incomplete)) {
        claim_output(graph, node, CLUE_UNSEEN, HOLDS_UNLESS_CLAIMED, output);
    }
}

/* The factor of a partial sum says nothing in an update, since the whole was due there. */
static bool uses_factor(const struct node *node, const struct inputs *inputs)
{
    const struct event *event = node_any_event(node);
    if (has(inputs, RELATION_SCALED) ? event->info->phase == PHASE_OPTIMIZER || event->final
                                     : node->output.relation == RELATION_SCALED && node->sink >= REACH_RESULT)
        return true;
    return inputs->any_scaled && event->info->phase == PHASE_FORWARD &&
           node->output.relation == RELATION_DIFFERENT && !has(inputs, RELATION_DIFFERENT);
}

static void follow_peers(struct graph *graph, const struct node *node)
{
    const struct event *event = node_any_event(node);
    if (node->inputs_only || node->across_lanes || !event->next_peer)
        return;
    for (struct event *peer = event->next_peer; peer != event; peer = peer->next_peer) {
        struct event *pair[SIDES];
        pair[peer->side] = peer;
        pair[!peer->side] = peer->partner;
        graph_add_parent(graph, graph_node(graph, pair[SIDE_A], pair[SIDE_B], true));
    }
}

/* A kernel is not known to read an allocation that it is the first to write. */
static bool is_first_filled(const struct event *event, const struct operand *read)
{
    if (!read || !(read->form->flags & OPERAND_INFERRED) || event_use(event, read)->source_count != 1 ||
        event_use(event, read)->sources->event->info->kind != OP_ALLOCATE)
        return false;
    FOR_OPERANDS (operand, event)
        if (operand_written(operand) && operand->storage == read->storage)
            return !(event_use(event, operand)->fate & FATE_UNCHANGED);
    return false;
}

void examine_node(struct graph *graph, struct node *node)
{
    const struct event *event = node_any_event(node);
    follow_peers(graph, node);
    if (graph->merged && event_is_host_call(event))
        graph_add_parent(graph, node->earlier_difference);
    if (event->message)
        follow_message(graph, node);
    if (node_is_lone(node)) {
        FOR_OPERANDS (operand, event)
            if (!operand_written(operand) && !(operand->form->flags & OPERAND_SHAPE_ONLY) &&
                !fusion_input_is_clean(graph, event, operand))
                follow_sources(graph, event, operand);
        fusion_claim(graph, node);
        return;
    }

    compare_node(graph, node);
    struct inputs inputs = {0};
    for (size_t i = 0; i < graph->aspects.count; i++) {
        struct aspect *aspect = &graph->aspects.items[i];
        if (!operand_written(aspect_operand(aspect))) {
            if (is_first_filled(node_event(node, SIDE_A), aspect->operands[SIDE_A]) &&
                is_first_filled(node_event(node, SIDE_B), aspect->operands[SIDE_B]))
                node->starts_unwritten |= aspect->relation == RELATION_DIFFERENT;
            else
                take_input(graph, node, aspect, &inputs);
        } else if (!node->inputs_only) {
            refine_output(node, &inputs, aspect);
            take_output(graph, node, aspect);
        }
    }
    /* The program holds all that it passes to a library or gets from one, and may print or save it. */
    if (event_is_host_call(event) && (node_is_pair(node) || event->message) &&
        (node->input.relation == RELATION_DIFFERENT || node->output.relation == RELATION_DIFFERENT))
        raise_sink(node, event->final ? REACH_RESULT : REACH_LOGGED);
    node->unjudged |= event->message && node->output.relation > RELATION_SCALED &&
                      dtype_is_float(aspect_operand(&node->output)->form->dtype);
    if (aspect_operand(&node->output)) {
        node->absorbs = node->output.relation == RELATION_EQUAL && !node->output.noise &&
                        event->info->kind != OP_EXPORT && !node->corrupted;
        node->uses_factor = uses_factor(node, &inputs);
        claim_outputs(graph, node, &inputs);
    }
}
