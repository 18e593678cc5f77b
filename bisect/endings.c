/* Differences that no later op would show: in how the runs end, and in the state that they leave behind. */
#include "bisect/facts.h"
#include "bisect/fusion.h"
#include "bisect/sequences.h"
#include "util/hash.h"

struct state {
    const struct event *event;
    const struct operand *written;
    const struct state *next; /* of the same shape */
};

/* Makes an op that only one run has a difference in its own right. */
static void claim_lone(struct graph *graph, struct event *event, const struct event *other, enum clue clue,
                       enum reach reach)
{
    bool same_steps = graph->runs[SIDE_A].steps == graph->runs[SIDE_B].steps;
    if (same_steps &&
        (fusion_covers(graph, event) || (clue == CLUE_OTHER_END && other && fusion_covers(graph, other))))
        return;
    struct node *work = graph_node_of(graph, event);
    graph_explore(graph, work);
    work->sink = reach > work->sink ? reach : work->sink;
    struct claim claim = {work, clue, .at = event, .holds = !work->claimed};
    claim.writers[event->side] = event;
    claim.writers[!event->side] = other;
    LIST_ADD(graph->claims, claim);
    work->claimed = work->explained = true;
}

static const struct event *previous_writer(const struct event *event, uint64_t storage)
{
    FOR_OPERANDS (operand, event) {
        const struct use *use = event_use(event, operand);
        if (operand->storage == storage && use->source_count > 0)
            return last_writer(use);
    }
    return NULL;
}

/* A tensor that only one run updates, such as a running total for its log, is nobody's state. */
static bool both_runs_update(const struct event *event, const struct operand *written)
{
    while (event && !event_aligned(event))
        event = previous_writer(event, written->storage);
    return event && previous_writer(event, written->storage) && !op_has_fact(event->info, FACT_FILLS);
}

/* The last update of a state, in both runs, may carry on a difference that an op of one run began. */
static bool follows_lone_update(const struct event *event, const struct operand *written)
{
    while (event && event_aligned(event) && !event->agrees)
        event = previous_writer(event, written->storage);
    return event && !event_aligned(event) && !event_passive(event) && !op_has_fact(event->info, FACT_FILLS) &&
           both_runs_update(event, written);
}

/* As in `weight.data = weight.data / 2` after training: no op reads the result, but a checkpoint may hold it.
 */
static bool replaces_weight(const struct event *event, const struct operand *written)
{
    if (!event->final || event->step == 0 || event_use(event, written)->fate & FATE_READ ||
        written->form->count < 2)
        return false;
    FOR_OPERANDS (operand, event)
        FOR_SOURCES (source, event_use(event, operand))
            if (source_use(source)->fate & FATE_TRAINED && operand->form->shape == written->form->shape)
                return true;
    return false;
}

/* A weight, or what else is updated step after step: a running statistic, an average of weights. */
static enum reach final_state(const struct event *event, const struct operand *operand)
{
    unsigned fate = event_use(event, operand)->fate;
    if (!operand_written(operand) || operand->form->role != ROLE_TENSOR || !operand_hashed(operand) ||
        event_passive(event) || fate & FATE_OVERWRITTEN)
        return REACH_NONE;
    if (fate & FATE_TRAINED)
        return REACH_WEIGHTS;
    return fate & FATE_PERSISTS || replaces_weight(event, operand) ? REACH_RESULT : REACH_NONE;
}

/* Within a tolerance, any final tensor of the same shape may be the counterpart. */
static bool find_counterpart(struct graph *graph, const struct map *by_shape, const struct operand *operand,
                             const struct event **other)
{
    for (const struct state *state = map_get(by_shape, hash_pointer(0, operand->form->shape)); state;
         state = state->next) {
        *other = *other ? *other : state->event;
        if (graph->tolerance == 0 ||
            compare_operands(graph, operand, state->written).relation == RELATION_EQUAL)
            return graph->tolerance > 0;
    }
    return false;
}

static void index_values(struct graph *graph, const struct run *run, struct map *by_content,
                         struct map *by_shape)
{
    FOR_EVENTS (event, run) {
        FOR_OPERANDS (operand, event) {
            if (operand_written(operand))
                map_increment(by_content, operand_content(operand));
            if (final_state(event, operand) == REACH_NONE)
                continue;
            void **first = map_slot(by_shape, hash_pointer(0, operand->form->shape));
            *first = arena_copy(graph->arena, &(struct state){event, operand, *first}, sizeof(struct state));
        }
    }
}

/* Nothing reads the state as the run leaves it, so if different ops wrote it no pair would show that. A value
 * that the other run has had at some time is left to be compared with what that run ends with. */
static void compare_final_state(struct graph *graph, enum side side)
{
    struct map by_content = {0}, by_shape = {0};
    FOR_EVENTS (event, &graph->runs[side]) {
        FOR_OPERANDS (operand, event) {
            enum reach reach = event->agrees ? REACH_NONE : final_state(event, operand);
            if (event_aligned(event) &&
                (reach != REACH_RESULT || graph->split || !follows_lone_update(event, operand)))
                continue;
            const struct event *other = NULL;
            if (reach != REACH_NONE && by_content.count == 0)
                index_values(graph, &graph->runs[!side], &by_content, &by_shape);
            if (reach == REACH_NONE || map_get(&by_content, operand_content(operand)) ||
                find_counterpart(graph, &by_shape, operand, &other))
                continue;
            if (event_aligned(event)) {
                struct node *update = graph_node_of(graph, event);
                update->sink = reach > update->sink ? reach : update->sink;
                continue;
            }
            bool is_state = reach == REACH_WEIGHTS || replaces_weight(event, operand) ||
                            (!op_has_fact(event->info, FACT_FILLS) && both_runs_update(event, operand));
            if (is_state && (!graph->split || (other && reach == REACH_WEIGHTS)))
                claim_lone(graph, event, other, CLUE_OTHER_WORK, reach);
        }
    }
    map_free(&by_content);
    map_free(&by_shape);
}

/* The first op that the longer run has after the other's last step. */
static void claim_extra_steps(struct graph *graph)
{
    enum side longer = graph->runs[SIDE_B].steps > graph->runs[SIDE_A].steps;
    FOR_EVENTS (event, &graph->runs[longer]) {
        if (event->step >= graph->runs[!longer].steps && !event->background && !event_aligned(event) &&
            !event_passive(event)) {
            claim_lone(graph, event, NULL, CLUE_OTHER_END, REACH_WEIGHTS);
            return;
        }
    }
}

static struct event *last_work(const struct run *run, uint64_t *content)
{
    struct event *last = NULL;
    FOR_EVENTS (event, run) {
        if (event->process != run->events->process)
            break;
        FOR_OPERANDS (operand, event) {
            if (event->final && !event_passive(event) && !event_is_bystander(event) &&
                operand->form->role == ROLE_TENSOR && operand_hashed(operand)) {
                last = event;
                *content = operand_content(operand);
            }
        }
    }
    return last;
}

/* Ops that only one run has are taken for logging, unless each run ends with its own. */
static void claim_other_endings(struct graph *graph)
{
    uint64_t contents[SIDES] = {0};
    struct event *a = last_work(&graph->runs[SIDE_A], &contents[SIDE_A]);
    struct event *b = last_work(&graph->runs[SIDE_B], &contents[SIDE_B]);
    if (a && b && !event_aligned(a) && !event_aligned(b) && contents[SIDE_A] != contents[SIDE_B] &&
        !graph->split)
        claim_lone(graph, b, a, CLUE_OTHER_END, REACH_RESULT);
}

static bool fills_array(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (event_is_host_call(event) && operand_written(operand) && operand->form->count > 1)
            return true;
    return false;
}

/* In a program without steps, a loop that goes on in one run after all that the other did, as in generating
 * text. */
static void claim_longer_loop(struct graph *graph, const struct run *run)
{
    struct map sites = {0};
    struct event *first_extra = NULL;
    FOR_EVENTS (event, run) {
        if (event->process != run->events->process || event->op->thread != run->events->op->thread ||
            (event->info->kind != OP_COMPUTE && !event->message) || event->background ||
            event_is_bystander(event))
            continue;
        if (event_aligned(event)) {
            map_increment(&sites, event_identity(event));
            first_extra = NULL;
        } else if (!first_extra && (event->info->site->layer || fills_array(event)) &&
                   map_get(&sites, event_identity(event))) {
            first_extra = event;
        }
    }
    if (first_extra)
        claim_lone(graph, first_extra, NULL, CLUE_OTHER_END, REACH_RESULT);
    map_free(&sites);
}

/* Tokens that only one run has are another sequence if they have a start, and otherwise make one longer. */
static bool claim_longer_sequence(struct graph *graph, const struct run *run)
{
    struct event *first = NULL;
    FOR_EVENTS (event, run) {
        double position =
            event_aligned(event) || event_is_bystander(event) ? -1 : event_token_position(event);
        if (position == 0)
            return false;
        first = !first && position > 0 ? event : first;
    }
    if (first && !graph->first_difference)
        claim_lone(graph, first, NULL, CLUE_OTHER_END, REACH_RESULT);
    return first != NULL;
}

void explore_endings(struct graph *graph)
{
    if (graph->runs[SIDE_A].steps != graph->runs[SIDE_B].steps) {
        claim_extra_steps(graph);
        return;
    }
    for (int side = SIDES; side-- > 0;)
        compare_final_state(graph, side);
    claim_other_endings(graph);
    for (int side = 0; side < SIDES && graph->runs[side].steps == 0 && !graph->split; side++)
        if (!claim_longer_sequence(graph, &graph->runs[side]))
            claim_longer_loop(graph, &graph->runs[side]);
}
