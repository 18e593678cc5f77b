#include "cmd/resuming.h"

#include "trace/describe.h"
#include "trace/resumed.h"
#include "trace/survey.h"
#include "util/words.h"

struct gathering {
    struct landmarks landmarks;
    size_t most;
};

static bool take_op(void *context, const struct traced_op *op)
{
    struct gathering *gathering = context;
    landmarks_add(&gathering->landmarks, op);
    return gathering->landmarks.steps.count <= gathering->most;
}

static void gather(const struct comparison *comparison, size_t most, struct landmarks landmarks[SIDES])
{
    for (int side = 0; side < SIDES; side++) {
        struct gathering gathering = {.most = most};
        size_t trainer = resumed_trainer(comparison->traces[side]);
        if (comparison->traces[side]->depth == READ_ALL)
            gathering.landmarks = landmarks_of(comparison->traces[side], most);
        else if (trainer != SIZE_MAX)
            trace_walk(comparison->traces[side], trainer, take_op, &gathering);
        free(landmarks[side].steps.items);
        landmarks[side] = gathering.landmarks;
    }
}

static enum resumption find_step(const struct comparison *comparison, bool asked, enum side *resumed,
                                 uint32_t *step)
{
    struct landmarks landmarks[SIDES] = {0};
    enum resumption found = RESUMED_NOWHERE;
    gather(comparison, 1, landmarks);
    if (asked || !landmarks_begin_alike(&landmarks[SIDE_A], &landmarks[SIDE_B])) {
        gather(comparison, SIZE_MAX, landmarks);
        for (int side = SIDES; !found && side-- > 0;) {
            found = landmarks_find(&landmarks[!side], &landmarks[side], asked, step);
            *resumed = side;
        }
    }
    for (int side = 0; side < SIDES; side++)
        free(landmarks[side].steps.items);
    return found;
}

/* Two runs of one command were meant to start alike: the second may have found the first one's checkpoint. */
static bool one_command(struct trace *const traces[SIDES])
{
    struct arena arena = {0};
    bool one = traces[SIDE_A]->launches.count == 0 || traces[SIDE_B]->launches.count == 0 ||
               strcmp(describe_command(&arena, traces[SIDE_A]->launches.items),
                      describe_command(&arena, traces[SIDE_B]->launches.items)) == 0;
    arena_free(&arena);
    return one;
}

static void align_unasked(struct comparison *comparison)
{
    uint32_t step = 0;
    enum side side = SIDE_B;
    struct error ignored;
    enum resumption found = find_step(comparison, false, &side, &step);
    if (step == 0)
        return;
    struct arena *arena = &comparison->traces[side]->arena;
    if (comparison->purpose.is_gate)
        comparison->hint = arena_format(arena,
                                        "Run %s begins as step %u of run %s does: it may have found a "
                                        "checkpoint that an earlier run left.",
                                        side_name(side), step, side_name(!side));
    else if (found == RESUMED_SURELY && !one_command(comparison->traces) &&
             resumed_renumber(comparison->traces[side], step, &ignored))
        comparison->assumption =
            arena_format(arena,
                         "Run %s began with the weights that run %s had after %s, so it is taken to have "
                         "resumed, and nothing before "
                         "step %u is compared. If that was meant, add --resumed. If not, it found a "
                         "checkpoint by accident: move that away, and trace it again.",
                         side_name(side), side_name(!side), words_count(arena, step, "step"), step);
    else
        comparison->hint = arena_format(
            arena, "Run %s begins as step %u of run %s does. If it was meant to resume there, add --resumed.",
            side_name(side), step, side_name(!side));
}

static bool refuse_to_guess(struct trace *const traces[SIDES], struct error *error)
{
    struct extent extent;
    trace_extent(traces[SIDE_B], &extent);
    return FAIL(error,
                "no single step of %s has the %s of the first step of %s. It must go on past the "
                "checkpoint%s; if it does, say where "
                "the other resumed, with --resumed-at N",
                traces[SIDE_A]->path,
                extent.detail == DETAIL_STEP ? "batch and the loss, or the weights," : "weights",
                traces[SIDE_B]->path, extent.every > 1 ? ", which must be at a multiple of --every" : "");
}

bool resuming_align(struct comparison *comparison, const struct options *options, struct error *error)
{
    struct trace *const *traces = comparison->traces;
    uint32_t step = (uint32_t)option_number(options, OPTION_RESUMED_AT, 0);
    enum side resumed = SIDE_B;
    if (option_given(options, OPTION_RESUMED_AT))
        return resumed_renumber(traces[resumed], step, error);
    if (option_given(options, OPTION_RESUMED))
        return find_step(comparison, true, &resumed, &step) ? resumed_renumber(traces[resumed], step, error)
                                                            : refuse_to_guess(traces, error);
    if (comparison->purpose.may_have_resumed)
        align_unasked(comparison);
    return true;
}
