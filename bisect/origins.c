/* Picks the origins among the claims that hold, and puts the one that matters most first. */
#include "bisect/conclusions.h"
#include "bisect/window.h"
#include "util/hash.h"

enum {
    MOST_ORIGINS = 10
};

static const struct {
    enum origin_kind kind;
    enum reach least; /* below which it is no divergence */
} clues[] = {
    [CLUE_OUTPUT] = {ORIGIN_COMPUTED, REACH_NONE},       [CLUE_UNSEEN] = {ORIGIN_COMPUTED, REACH_LOGGED},
    [CLUE_FOREIGN] = {ORIGIN_ENTERED, REACH_FADES},      [CLUE_ARGUMENT] = {ORIGIN_ENTERED, REACH_FADES},
    [CLUE_PLACEMENT] = {ORIGIN_ENTERED, REACH_FADES},    [CLUE_REWRITTEN] = {ORIGIN_ENTERED, REACH_FADES},
    [CLUE_CORRUPTED] = {ORIGIN_ENTERED, REACH_NONE},     [CLUE_UNWRITTEN] = {ORIGIN_ENTERED, REACH_LOGGED},
    [CLUE_SEED] = {ORIGIN_ENTERED, REACH_FADES},         [CLUE_RESEEDED] = {ORIGIN_ENTERED, REACH_FADES},
    [CLUE_EXTRA_DRAW] = {ORIGIN_STRUCTURE, REACH_FADES}, [CLUE_OTHER_WORK] = {ORIGIN_STRUCTURE, REACH_LOGGED},
    [CLUE_OTHER_END] = {ORIGIN_STRUCTURE, REACH_UNUSED}, [CLUE_SPLIT] = {ORIGIN_COMPUTED, REACH_LOGGED},
    [CLUE_UNREDUCED] = {ORIGIN_COMPUTED, REACH_LOGGED},  [CLUE_SCALED] = {ORIGIN_COMPUTED, REACH_LOGGED},
    [CLUE_FUSED] = {ORIGIN_COMPUTED, REACH_FADES},
};

struct candidate {
    const struct claim *claim;
    enum reach tier;
    uint32_t step;
    bool crossed;
    uint64_t position;
};

/* The digest of a whole allocation takes in bytes that the kernel may never touch: those that nothing has
 * written, and those that another stream is writing. */
static bool hashed_too_much(const struct claim *claim)
{
    const struct operand *operand = aspect_operand(&claim->aspect);
    bool inferred = operand && operand->form->flags & OPERAND_INFERRED;
    for (int side = 0; side < SIDES; side++) {
        const struct event *event = node_event(claim->node, side);
        if (event && event->rival && (inferred || event->rival->operand->form->flags & OPERAND_INFERRED))
            return true;
    }
    return claim->node->starts_unwritten;
}

static bool takes_same_rows(const struct claim *claim)
{
    const struct node *node = claim->node;
    return claim->clue == CLUE_OUTPUT && node->output.sharded && node->input.relation == RELATION_EQUAL;
}

/* A line that logs now one tensor and now another, of those that both runs have. */
static bool reads_another(const struct claim *claim)
{
    const struct event *const *writers = claim->writers;
    return claim->clue == CLUE_OTHER_WORK && writers[SIDE_A] && writers[SIDE_B] && writers[SIDE_A]->agrees &&
           writers[SIDE_B]->agrees;
}

/* Two ops that each have another counterpart were compared, because what came of them was: as when only one
 * run adds its first gradient to zeros. That their inputs differ is then no news. */
static bool is_of_crossed_pair(const struct claim *claim)
{
    const struct event *a = node_event(claim->node, SIDE_A), *b = node_event(claim->node, SIDE_B);
    return reads_another(claim) && a && b && a->partner && b->partner && a->partner != b;
}

static bool pairing_may_explain(const struct graph *graph, const struct claim *claim)
{
    return node_any_event(claim->node)->tentative || reads_another(claim) ||
           (graph->split && claim->clue != CLUE_CORRUPTED && !takes_same_rows(claim));
}

/* What a loader's threads have fetched ahead, and nobody takes, is a matter of chance. */
static bool fetched_ahead(const struct claim *claim)
{
    return claim->at->background && process_trains(claim->at->process) &&
           clues[claim->clue].kind != ORIGIN_COMPUTED;
}

/* Libraries keep their books in integers, as DistributedDataParallel does of its buckets. */
static bool may_be_bookkeeping(const struct claim *claim)
{
    const struct operand *operand = aspect_operand(&claim->aspect);
    return claim->clue == CLUE_FOREIGN && operand && !dtype_is_float(operand->form->dtype);
}

/* Whatever enters and is at once back within the tolerance is within it. */
static bool is_tolerated(const struct graph *graph, const struct claim *claim)
{
    return graph->tolerance > 0 && clues[claim->clue].kind != ORIGIN_COMPUTED &&
           claim->node->output.relation == RELATION_EQUAL && !node_is_lone(claim->node);
}

/* How far the difference must get to count: the more else could explain it, the further. */
static enum reach least_reach(const struct graph *graph, const struct claim *claim)
{
    if (pairing_may_explain(graph, claim))
        return REACH_RESULT;
    if (hashed_too_much(claim) || (graph->split && takes_same_rows(claim)) || fetched_ahead(claim) ||
        may_be_bookkeeping(claim))
        return REACH_LOGGED;
    if (claim->node->output.scale != 0)
        return REACH_RESULT;
    return is_tolerated(graph, claim) ? REACH_UNUSED : clues[claim->clue].least;
}

static bool matters(const struct graph *graph, const struct claim *claim)
{
    bool idle_factor = claim->clue == CLUE_SCALED && graph->split && !claim->node->uses_factor;
    return !idle_factor && claim->node->reach >= least_reach(graph, claim);
}

static bool runs_graphs(const struct run *run)
{
    FOR_EVENTS (event, run)
        if (event->info->node && !event_is_row(event))
            return true;
    return false;
}

static uint64_t row_key(const struct event *event)
{
    return hash_pointer(event_identity(event), event->process);
}

/* Rows rank by their node, which comes in the same order however the tokens were batched. */
static void find_first_rows(const struct run *run, struct map *first_rows)
{
    FOR_EVENTS (event, run) {
        void **first = event_is_row(event) ? map_slot(first_rows, row_key(event)) : NULL;
        if (first && !*first)
            *first = event;
    }
}

/* An executor's order changes from run to run; the depth in the data flow does not. */
static struct candidate make_candidate(const struct claim *claim, bool by_depth, const struct map *first_rows,
                                       const struct window *window)
{
    const struct event *event = node_any_event(claim->node);
    const struct event *first_row = map_get(first_rows, row_key(event));
    event = first_row ? first_row : event;
    uint32_t step = claim->at->background ? claim->node->first_step : claim->at->step;
    return (struct candidate){
        .claim = claim,
        .tier = claim->node->reach >= REACH_RESULT ? claim->node->reach : REACH_NONE,
        .step = step == NO_STEP ? claim->at->step : step,
        .crossed = is_of_crossed_pair(claim),
        .position =
            (uint64_t)!event->background << 40 |
            (by_depth ? (uint64_t)event->info->phase << 32 | event->depth : window_place(window, event)),
    };
}

static int by_importance(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    const struct op_info *infos[] = {a->claim->at->info, b->claim->at->info};
    if (a->tier != b->tier)
        return COMPARE(b->tier, a->tier);
    if (a->step != b->step)
        return COMPARE(a->step, b->step);
    if (a->crossed != b->crossed)
        return COMPARE(a->crossed, b->crossed);
    if (a->position != b->position)
        return COMPARE(a->position, b->position);
    if (infos[0]->node && infos[1]->node && infos[0]->node != infos[1]->node)
        return strcmp(infos[0]->node, infos[1]->node);
    return COMPARE(a->claim, b->claim);
}

static size_t count_agreeing_before(const struct graph *graph, const struct event *at, uint32_t step)
{
    size_t count = 0;
    FOR_EVENTS (event, &graph->runs[at->side])
        count += event_agrees(event) &&
                 (event->process == at->process ? event < at : !event->background && event->step < step);
    return count;
}

static struct origin make_origin(struct finding *finding, struct graph *graph,
                                 const struct candidate *candidate)
{
    const struct claim *claim = candidate->claim;
    const struct event *at = claim->at;
    struct origin origin = {
        .kind = clues[claim->clue].kind,
        .at = event_ref(at),
        .counterpart = event_ref(at->group ? node_event(at->group, !at->side) : at->partner),
        .in_one_run = !event_aligned(at),
        .in_helper = at->background && !process_trains(at->process),
        .agreeing_before = count_agreeing_before(graph, at, candidate->step),
        .distance = NO_DISTANCE,
    };
    origin.at.step = candidate->step;
    origin.at.layer = event_layer(at);
    describe_operands(&finding->arena, claim, &origin);
    conclude_spread(graph, claim->node, &origin.spread);
    /* The claim is made where the weight is next read, a step later. */
    if (claim->clue == CLUE_OTHER_WORK && at->info->phase == PHASE_OPTIMIZER &&
        origin.spread.reach == REACH_WEIGHTS)
        origin.spread.weights_step = at->step;
    return origin;
}

/* No claim explains a difference that is there for all to see: it must not pass for agreement. */
static void claim_unexplained(struct graph *graph)
{
    for (size_t i = 0; i < graph->order.count; i++) {
        struct node *node = graph->order.items[i];
        if (node->real && !node_is_lone(node) && node->reach >= REACH_RESULT) {
            bool input_differs = node->input.relation == RELATION_DIFFERENT;
            LIST_ADD(graph->claims, (struct claim){node, input_differs ? CLUE_FOREIGN : CLUE_OUTPUT,
                                                   .aspect = input_differs ? node->input : node->output,
                                                   .at = node_any_event(node), .holds = true});
            return;
        }
    }
}

static bool any_claim_matters(const struct graph *graph)
{
    for (size_t i = 0; i < graph->claims.count; i++)
        if (graph->claims.items[i].holds && matters(graph, &graph->claims.items[i]))
            return true;
    return false;
}

void conclude_origins(struct finding *finding, struct graph *graph)
{
    if (!any_claim_matters(graph))
        claim_unexplained(graph);
    LIST(struct candidate) candidates = {0};
    bool by_depth = runs_graphs(&graph->runs[SIDE_A]);
    struct map first_rows = {0};
    find_first_rows(&graph->runs[SIDE_A], &first_rows);
    for (size_t i = 0; i < graph->claims.count; i++) {
        const struct claim *claim = &graph->claims.items[i];
        if (!claim->holds)
            continue;
        bool counts = matters(graph, claim);
        window_check_writers(graph, claim);
        struct candidate candidate = make_candidate(claim, by_depth, &first_rows, graph->window);
        if (counts && window_admits(graph, claim, candidate.step, candidate.tier))
            LIST_ADD(candidates, candidate);
    }
    map_free(&first_rows);
    LIST_SORT(candidates, by_importance);

    /* One op of the program is one origin, however often it runs. */
    struct map numbers = {0};
    const struct claim *claims[MOST_ORIGINS] = {0};
    for (size_t i = 0; i < candidates.count; i++) {
        const struct claim *claim = candidates.items[i].claim;
        /* A factor seems never to be divided out once the weights differ for another reason. */
        if (claim->clue == CLUE_SCALED && candidates.items[i].step > candidates.items[0].step)
            continue;
        if (candidates.items[i].crossed && !candidates.items[0].crossed)
            continue;
        void **number = map_slot(&numbers, event_identity(claim->at));
        if (!*number && finding->origins.count < MOST_ORIGINS) {
            claims[finding->origins.count] = claim;
            LIST_ADD(finding->origins, make_origin(finding, graph, &candidates.items[i]));
            *number = (void *)finding->origins.count;
        } else if (!*number) {
            finding->origins_left_out++;
            *number = (void *)(uintptr_t)(MOST_ORIGINS + 1);
        } else if ((uintptr_t)*number <= MOST_ORIGINS && claims[(uintptr_t)*number - 1]) {
            finding->origins.items[(uintptr_t)*number - 1].recurrences +=
                claim->node != claims[(uintptr_t)*number - 1]->node;
        }
    }
    for (size_t i = 0; i < MOST_ORIGINS && claims[i]; i++) {
        conclude_cause(finding, graph, claims[i], &finding->origins.items[i]);
        conclude_subject(&finding->arena, graph, claims[i], &finding->origins.items[i]);
        conclude_replay(finding, graph, claims[i], &finding->origins.items[i]);
    }
    map_free(&numbers);
    free(candidates.items);
}
