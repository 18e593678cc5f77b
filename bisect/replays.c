/* Looks inside the compiled function that an origin is at, through the replays recorded beside it. A replay
 * is not the compiled code, so this only adds to an origin, and never makes one. */
#include "bisect/conclusions.h"
#include "bisect/settings.h"
#include "trace/describe.h"
#include "util/words.h"

/* The equations of one call, then a record of what the replay returned. */
struct replay {
    LIST(const struct traced_op *) equations;
    const struct traced_op *result;
};

static struct replay find_replay(const struct event *call)
{
    struct replay replay = {0};
    const struct traced_op *first = call->op;
    for (const struct traced_op *op = call->op; op-- > call->process->ops.items;) {
        if (op->thread != call->op->thread || op_is_native(op) || op_is_region(op))
            continue;
        if (op->info->kind != OP_REPLAYED)
            break;
        first = op;
    }
    for (const struct traced_op *op = first; op < call->op; op++) {
        if (op->info->kind != OP_REPLAYED || op->thread != call->op->thread)
            continue;
        if (op->info->name == call->info->name)
            replay.result = op;
        else
            LIST_ADD(replay.equations, op);
    }
    return replay;
}

static const struct operand *first_output(const struct traced_op *op)
{
    uint32_t i = 0;
    while (i < op->operand_count && !operand_written(&op->operands[i]))
        i++;
    return op->operands + i;
}

static bool all_agree(struct graph *graph, const struct operand *a, const struct operand *b, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        if (compare_operands(graph, a + i, b + i).relation != RELATION_EQUAL)
            return false;
    return true;
}

static bool outputs_agree(struct graph *graph, const struct traced_op *a, const struct traced_op *b)
{
    ptrdiff_t count = a->operands + a->operand_count - first_output(a);
    return count == b->operands + b->operand_count - first_output(b) &&
           all_agree(graph, first_output(a), first_output(b), count);
}

static bool inputs_agree(struct graph *graph, const struct traced_op *a, const struct traced_op *b)
{
    ptrdiff_t count = first_output(a) - a->operands;
    return count == first_output(b) - b->operands && all_agree(graph, a->operands, b->operands, count);
}

static void compare_equations(struct graph *graph, const struct replay replays[SIDES], struct origin *origin)
{
    struct inside *inside = &origin->inside;
    inside->outcome = INSIDE_AGREES;
    for (size_t i = 0; i < replays[SIDE_A].equations.count && i < replays[SIDE_B].equations.count; i++) {
        const struct traced_op *a = replays[SIDE_A].equations.items[i],
                               *b = replays[SIDE_B].equations.items[i];
        bool same = a->info->name == b->info->name;
        if (same && outputs_agree(graph, a, b))
            continue;
        bool computes = same && inputs_agree(graph, a, b);
        if (inside->outcome == INSIDE_AGREES) {
            inside->outcome = computes ? INSIDE_COMPUTED : same ? INSIDE_ENTERED : INSIDE_OTHER_OPS;
            inside->at =
                (struct op_ref){a, origin->at.process, a->info->site->layer, origin->at.step, SIDE_A};
        } else {
            inside->further += computes;
        }
        if (!same)
            break;
    }
}

static const char *replay_command(struct finding *finding, const struct origin *origin)
{
    struct arena *arena = &finding->arena;
    const char *name = origin->at.op->info->name + strlen("jit(");
    name = arena_format(arena, "%.*s", (int)strlen(name) - 1, name);
    const char *options = arena_format(arena, "--replay %s", words_quote(arena, name));
    if (origin->at.step < finding->steps)
        options = arena_format(arena, "%s --steps %u", options, origin->at.step + 1);
    const char *const *commands = finding->commands;
    if (finding->differences.count == 0 && commands_equal(finding))
        return arena_format(
            arena, "run `ndbisect check %s%s -- %s`", options,
            finding->tolerance > 0 ? arena_format(arena, " --tolerance %g", finding->tolerance) : "",
            commands[SIDE_A]);
    options = arena_format(arena, "%s%s", options, finding->tolerance > 0 ? " --sketch" : "");
    return arena_format(
        arena,
        "run `ndbisect trace %s -o replay-a -- %s` with A's settings and `ndbisect trace %s -o "
        "replay-b -- %s` with B's, and diff those",
        options, commands[SIDE_A], options, commands[SIDE_B]);
}

void conclude_replay(struct finding *finding, struct graph *graph, const struct claim *claim,
                     struct origin *origin)
{
    const struct op_info *info = claim->at->info;
    if (origin->kind != ORIGIN_COMPUTED || !node_is_pair(claim->node) ||
        !op_has_fact(info, FACT_REPLAYABLE) || !mode_value(&finding->arena, info, "replayable"))
        return;
    struct replay replays[SIDES];
    const char *obstacle = NULL;
    for (int side = 0; side < SIDES; side++) {
        const struct event *call = node_event(claim->node, side);
        replays[side] = find_replay(call);
        if (!replays[side].result && !obstacle)
            obstacle = file_note(call->process, arena_format(&finding->arena, "replay.%s", info->name));
    }
    if (replays[SIDE_A].result && replays[SIDE_B].result) {
        double largest_tolerated = graph->largest_tolerated;
        compare_equations(graph, replays, origin);
        origin->inside.reproduces = !outputs_agree(graph, replays[SIDE_A].result, replays[SIDE_B].result);
        origin->inside.exact = true;
        for (int side = 0; side < SIDES; side++)
            origin->inside.exact &=
                outputs_agree(graph, replays[side].result, node_event(claim->node, side)->op);
        graph->largest_tolerated = largest_tolerated;
    } else if (obstacle) {
        origin->inside = (struct inside){INSIDE_UNREPLAYED, .obstacle = obstacle};
    } else {
        origin->fix = arena_format(&finding->arena, "%s; to find the op inside this function, %s",
                                   origin->fix, replay_command(finding, origin));
    }
    for (int side = 0; side < SIDES; side++)
        free(replays[side].equations.items);
}
