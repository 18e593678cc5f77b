/* Explains why a random generator is in another state in each run. */
#include "bisect/graph.h"
#include "trace/named_regions.h"

enum {
    MOST_EXTRA_DRAWS = 100000
};

/* The op that last drew from the generator, unless it has been seeded since. */
static struct event *previous_draw(const struct event *event, const struct operand *generator)
{
    const struct use *use = event_use(event, generator);
    return use->source_count ? use->sources->event : NULL;
}

static const struct operand *generator_input(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand->form->role == ROLE_GENERATOR && !operand_written(operand))
            return operand;
    return NULL;
}

/* The earlier op that found the generator in this state. */
static const struct event *draw_from(const struct event *draw, struct digest state)
{
    for (int count = 0; draw && count < MOST_EXTRA_DRAWS; count++) {
        const struct operand *generator = generator_input(draw);
        if (!generator || digest_equal(generator->digest, state))
            return generator ? draw : NULL;
        draw = previous_draw(draw, generator);
    }
    return NULL;
}

void follow_generator(struct graph *graph, struct node *node, const struct aspect *input)
{
    struct claim claim = {node, CLUE_SEED, .first_edge = graph->edges.count, .aspect = *input};
    struct event *draws[SIDES];
    for (int side = 0; side < SIDES; side++)
        claim.writers[side] = draws[side] = previous_draw(node_event(node, side), input->operands[side]);

    struct node *pair = draws[SIDE_A] && draws[SIDE_B] && draws[SIDE_A]->step == draws[SIDE_B]->step
                            ? pair_writers(graph, draws[SIDE_A], draws[SIDE_B])
                            : NULL;
    graph_add_parent(graph, pair);
    for (int side = 0; side < SIDES && !pair; side++)
        if (draws[side])
            graph_add_parent(graph, graph_node_of(graph, draws[side]));

    if (input->operands[SIDE_A]->digest.high == input->operands[SIDE_B]->digest.high)
        claim.clue = CLUE_RESEEDED;
    for (int side = 0; side < SIDES && claim.clue == CLUE_RESEEDED && !pair; side++) {
        const struct event *extra = draw_from(draws[side], input->operands[!side]->digest);
        /* A run that was seeded afresh finds the other's early states too, but from an earlier step. */
        if (extra && extra->step + 1 >= node_event(node, side)->step &&
            (draws[!side] || extra->op->part > PART_SETUP)) {
            claim.clue = CLUE_EXTRA_DRAW;
            claim.at = extra;
        }
    }
    claim_after_export(graph, claim, EXPORT_INTEGERS);
}
