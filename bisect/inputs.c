/* Makes the claims for an input that differs, from what its writers turn out to be. */
#include "bisect/writers.h"
#include "util/hash.h"

enum {
    LONGEST_LONE_CHAIN = 1000
};

uint64_t export_key(const struct event *event, enum export_class class)
{
    return hash_mix((uint64_t)event->process->rank, class);
}

static void follow_export(struct graph *graph, const struct event *event, enum export_class class)
{
    struct node *export = map_get(&graph->exports, export_key(event, class));
    const struct event *handed = export ? node_event(export, event->side) : NULL;
    if (handed && (handed->process == event->process ? handed < event : handed->step <= event->step))
        graph_add_parent(graph, export);
}

void claim_after_export(struct graph *graph, struct claim claim, enum export_class class)
{
    const struct event *event = node_any_event(claim.node);
    bool in_worker = event->background || (!process_trains(event->process) && event->role > 0);
    follow_export(graph, event, class);
    /* A worker seeds Python's and NumPy's generators too. */
    if (in_worker || aspect_operand(&claim.aspect)->form->role == ROLE_GENERATOR)
        follow_export(graph, event, EXPORT_SEEDS);
    claim.condition = HOLDS_UNLESS_CLAIMED;
    graph_add_claim(graph, claim);
}

/* Where a run of ops that only one run has begins: the earliest of them that works on a tensor of this size.
 */
static const struct event *first_of_lone_work(const struct event *event, uint64_t count)
{
    if (!event || event_aligned(event) || event_passive(event))
        return NULL;
    for (int length = 0; length < LONGEST_LONE_CHAIN; length++) {
        const struct event *earlier = NULL;
        FOR_OPERANDS (operand, event)
            FOR_SOURCES (source, event_use(event, operand))
                if (operand->form->role == ROLE_TENSOR && !(operand->form->flags & OPERAND_SHAPE_ONLY) &&
                    source->written->form->count == count && !event_aligned(source->event) &&
                    !event_passive(source->event) && source->event->step == event->step &&
                    (!earlier || source->event < earlier))
                    earlier = source->event;
        if (!earlier)
            break;
        event = earlier;
    }
    return event;
}

bool seen_to_change(const struct event *event, const struct operand *read)
{
    const struct use *use = event_use(event, read);
    const struct operand *placed = use->source_count == 1 ? use->sources->placed : NULL;
    return placed && operand_hashed(placed) && operand_hashed(read) && operands_coincide(placed, read) &&
           !digest_equal(placed->digest, read->digest);
}

/* The writers agree, and still the input does not. */
static void claim_change_in_memory(struct graph *graph, struct claim claim, const struct writers *writers)
{
    bool changed[SIDES], shared = false;
    for (int side = 0; side < SIDES; side++) {
        const struct event *event = node_event(claim.node, side);
        if (event_use(event, claim.aspect.operands[side])->forgetful)
            return;
        changed[side] = seen_to_change(event, claim.aspect.operands[side]);
        FOR_SOURCES (source, event_use(event, claim.aspect.operands[side]))
            shared |= source_use(source)->fate & FATE_SHARED;
    }
    bool in_one_run = changed[SIDE_A] != changed[SIDE_B];
    const struct event *writer = writers->last[SIDE_A];
    claim.clue =
        in_one_run || (!changed[SIDE_A] && !shared && !writers->foreign) ? CLUE_CORRUPTED : CLUE_REWRITTEN;
    if (event_is_host_call(node_any_event(claim.node)) || (writer && event_is_host_call(writer)))
        claim.clue = CLUE_FOREIGN;
    claim.node->corrupted |= claim.clue == CLUE_CORRUPTED;
    if (in_one_run)
        claim.at = node_event(claim.node, changed[SIDE_A] ? SIDE_A : SIDE_B);
    graph_add_claim(graph, claim);
}

/* A tensor is one origin however many ops read it: the later readers descend from the first that it changes.
 */
static void follow_first_reader(struct graph *graph, const struct claim *claim)
{
    const struct operand *read = claim->aspect.operands[SIDE_A];
    if (!read || !read->storage)
        return;
    const struct event *event = node_event(claim->node, SIDE_A);
    const struct use *use = event_use(event, read);
    uint64_t key = hash_mix(hash_pointer(0, event->process), read->storage);
    key = use->source_count ? hash_pointer(key, last_writer(use)) : hash_mix(key, event->step);
    void **slot = map_slot(&graph->first_readers, key);
    struct node *first = *slot;
    if (first && first->state == NODE_DONE && !first->absorbs)
        graph_add_parent(graph, first);
    else
        *slot = claim->node;
}

static void claim_input(struct graph *graph, struct claim claim, const struct writers *writers)
{
    const struct operand *a = claim.aspect.operands[SIDE_A], *b = claim.aspect.operands[SIDE_B];
    if (!writers->other_work && (writers->foreign || writers->unwritten || !writers->unequal))
        follow_first_reader(graph, &claim);
    claim.condition = HOLDS_UNLESS_CLAIMED;
    claim.writers[SIDE_A] = writers->last[SIDE_A];
    claim.writers[SIDE_B] = writers->last[SIDE_B];
    if (writers->any && !writers->unequal && !writers->misplaced) {
        claim_change_in_memory(graph, claim, writers);
        return;
    }
    if (writers->unwritten && a && b && a->form->shape == b->form->shape && !writers->foreign) {
        for (int side = 0; side < SIDES; side++)
            FOR_SOURCES (source, event_use(node_event(claim.node, side), claim.aspect.operands[side]))
                if (source->event->info->kind == OP_ALLOCATE)
                    claim.writers[side] = source->event;
        claim.clue = CLUE_UNWRITTEN;
        graph_add_claim(graph, claim);
        return;
    }
    claim.clue = writers->any && !writers->unequal ? CLUE_PLACEMENT : CLUE_FOREIGN;
    const struct event *left = writers->last[SIDE_A], *right = writers->last[SIDE_B];
    bool same_op = left && right && left->group && left->group == right->group;
    for (int side = 0; side < SIDES && writers->other_work && !same_op; side++) {
        const struct event *first =
            first_of_lone_work(writers->last[side], aspect_operand(&claim.aspect)->form->count);
        claim.at = first ? first : claim.at;
        claim.writers[side] = first ? first : claim.writers[side];
        if (first || !writers->foreign)
            claim.clue = CLUE_OTHER_WORK;
    }
    claim_after_export(graph, claim, EXPORT_INTEGERS);
}

/* An update that only one run has cannot be compared, but the next op to read the weight shows what it did.
 */
static void mark_lone_updates(struct graph *graph, const struct writers *writers)
{
    for (int side = 0; side < SIDES; side++) {
        struct event *writer = writers->last[side];
        if (writer && !event_aligned(writer) && !event_passive(writer) &&
            writer->info->phase == PHASE_OPTIMIZER)
            graph_node_of(graph, writer)->sink = REACH_WEIGHTS;
    }
}

/* A pair that was only guessed has no place in the order of differences, but may come after the first. */
static struct node *earlier_difference(struct graph *graph, const struct node *node)
{
    struct event *first = graph->first_difference, *event = node_event(node, SIDE_A);
    if (node->earlier_difference || !first || first->process != event->process || first >= event)
        return node->earlier_difference;
    return graph_node_of(graph, first);
}

/* An unhashed input stands for what last wrote it. If other ops left other values there, it is why an output
 * differs. */
static bool differs_by_its_writers(const struct graph *graph, const struct node *node,
                                   const struct aspect *input, const struct writers *writers)
{
    uint64_t contents[SIDES] = {0};
    unsigned flags = 0;
    if (input->relation != RELATION_UNKNOWN || !writers->other_work || !node_is_pair(node) ||
        graph->tolerance > 0)
        return false;
    for (int side = 0; side < SIDES; side++) {
        const struct use *use =
            input->operands[side] ? event_use(node_event(node, side), input->operands[side]) : NULL;
        const struct operand *written = use && use->source_count ? last_source(use)->written : NULL;
        if (!written || !operand_hashed(written))
            return false;
        flags |= input->operands[side]->form->flags;
        contents[side] = hash_bytes(0, &written->digest, sizeof written->digest);
    }
    for (size_t i = 0;
         flags & OPERAND_UNHASHED && contents[SIDE_A] != contents[SIDE_B] && i < graph->aspects.count; i++)
        if (operand_written(aspect_operand(&graph->aspects.items[i])) &&
            graph->aspects.items[i].relation == RELATION_DIFFERENT)
            return true;
    return false;
}

void follow_input(struct graph *graph, struct node *node, struct aspect *input)
{
    const struct form *form = aspect_operand(input)->form;
    bool both = input->operands[SIDE_A] && input->operands[SIDE_B];
    struct claim claim = {node, .first_edge = graph->edges.count, .aspect = *input};
    if (form->role != ROLE_TENSOR && input->relation != RELATION_DIFFERENT)
        return;
    if (event_is_row(node_any_event(node)) && input->relation == RELATION_DIFFERENT &&
        !(form->flags & OPERAND_WEIGHT)) {
        /* Another token has another position and other keys too. */
        claim.first_edge = node->first_edge;
        graph_add_parent(graph, earlier_difference(graph, node));
    }
    if (form->role == ROLE_GENERATOR && both) {
        follow_generator(graph, node, input);
        return;
    }
    if (event_is_host_call(node_any_event(node)) && node_is_pair(node) &&
        (input->relation == RELATION_DIFFERENT || input->relation == RELATION_SCALED)) {
        follow_host_input(graph, claim);
        return;
    }
    if (event_is_host_call(node_any_event(node)) && input->relation == RELATION_DIFFERENT)
        graph_add_parent(graph, node->earlier_difference);
    if (form->role != ROLE_TENSOR) {
        claim.clue = CLUE_ARGUMENT;
        claim_after_export(graph, claim, dtype_is_float(form->dtype) ? EXPORT_FLOATS : EXPORT_INTEGERS);
        return;
    }

    if (both && graph->split && input->relation != RELATION_DIFFERENT &&
        is_view_of_equal_group(graph, node, input)) {
        input->relation = RELATION_EQUAL;
        input->distance = 0;
        return;
    }
    struct writers writers = survey_writers(graph, node, input);
    if (differs_by_its_writers(graph, node, input, &writers))
        claim.aspect.relation = input->relation = RELATION_DIFFERENT;
    if (form->flags & OPERAND_WEIGHT && input->relation == RELATION_DIFFERENT)
        mark_lone_updates(graph, &writers);

    /* What was within the tolerance as a whole may not be in a part, or by another estimate. */
    if (writers.any && !writers.unequal && !writers.misplaced &&
        (writers.approximate || input->relation == RELATION_UNKNOWN))
        input->relation = RELATION_EQUAL;
    else if (form->count == 1 && !dtype_is_float(form->dtype) && !node_is_pair(node) &&
             writers.last[SIDE_A] && writers.last[SIDE_A]->group)
        input->relation = RELATION_OPAQUE; /* a count or a seed, which may depend on the division */
    else if (form->count == 1 && writers.foreign && !writers.other_work && dtype_is_float(form->dtype) &&
             input->relation == RELATION_DIFFERENT) {
        /* A number that the program wrapped in a tensor. */
        claim.clue = CLUE_FOREIGN;
        claim.writers[SIDE_A] = writers.last[SIDE_A];
        claim.writers[SIDE_B] = writers.last[SIDE_B];
        claim_after_export(graph, claim, EXPORT_FLOATS);
    } else if (input->relation == RELATION_DIFFERENT || input->relation == RELATION_SCALED)
        claim_input(graph, claim, &writers);
}
