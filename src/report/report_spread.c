/* The rows of the text report that say how far a difference gets, and how two runs divide their work. */
#include "report/report.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "util/words.h"

#include <inttypes.h>

enum {
    MOST_SUMS = 5,
    MOST_OPS = 4,
    MOST_STEPS = 4
};

static const char *describe_reach(struct arena *arena, const struct spread *spread)
{
    static const char *const words[] = {
        [REACH_NONE] = "none: no op reads it",
        [REACH_FADES] = "it dies out: the ops that read it agree again",
        [REACH_UNUSED] = "only to a tensor that no op reads",
        [REACH_LOGGED] = "only to a value that the program reads, as for logging; not to the weights",
        [REACH_RESULT] = "to the result",
        [REACH_WEIGHTS] = "to the weights",
    };
    if (spread->may_go_further)
        return "not known: the filter left out the ops that would show it";
    const char *weights = spread->weights_step < 0
                              ? NULL
                              : arena_format(arena, "the weights in step %" PRId64, spread->weights_step);
    const char *loss =
        spread->loss_step < 0 ? NULL : arena_format(arena, "the loss in step %" PRId64, spread->loss_step);
    const char *text =
        !loss                                       ? weights
        : !weights                                  ? words_join(arena, loss, ", ",
                                spread->reach == REACH_WEIGHTS ? "and the weights" : "but not the weights")
        : spread->loss_step <= spread->weights_step ? words_join(arena, loss, ", ", weights)
                                                    : words_join(arena, weights, ", ", loss);
    if (spread->last_loss_step < 0)
        return text ? text : words[spread->reach];
    return arena_format(arena, "%s; by step %" PRId64 " the loss is %.9g against %.9g", text,
                        spread->last_loss_step, spread->last_loss[SIDE_A], spread->last_loss[SIDE_B]);
}

static const char *describe_steps(struct arena *arena, const struct spread *spread)
{
    const char *text = NULL;
    size_t count = spread->by_step.count, shown = count < MOST_STEPS ? count : MOST_STEPS;
    for (size_t i = 0; i < shown; i++) {
        const struct growth *growth = &spread->by_step.items[shown > 1 ? i * (count - 1) / (shown - 1) : 0];
        text = words_join(arena, text, ", ",
                          arena_format(arena, "%.1e after step %u", growth->distance, growth->at.step));
    }
    return arena_format(arena, "weights, at most: %s", text);
}

static const char *describe_path(struct arena *arena, const struct spread *spread)
{
    const char *text = NULL;
    for (size_t i = 0; i < spread->path.count && i < MOST_OPS; i++) {
        const struct growth *growth = &spread->path.items[i];
        const char *name = growth->at.op->info->name;
        text =
            words_join(arena, text, ", ",
                       growth->distance < 0 ? name : arena_format(arena, "%s %.1e", name, growth->distance));
    }
    return arena_format(arena, "op by op: %s%s", text, spread->path.count > MOST_OPS ? ", ..." : "");
}

static const char *describe_amplifier(struct arena *arena, const struct spread *spread)
{
    double factor = strtod(arena_format(arena, "%.2g", spread->amplification), NULL);
    return arena_format(arena, "amplified most, %g times%s, by %s", factor,
                        spread->amplifies_values ? " in absolute size" : "",
                        describe_place(arena, &spread->amplifier.at));
}

void print_spread(struct arena *arena, const struct origin *origin)
{
    const struct spread *spread = &origin->spread;
    const struct growth *end = spread->path.count > 1 ? &spread->path.items[spread->path.count - 1] : NULL;
    print_row(stdout, "spread", STYLE_PLAIN, describe_reach(arena, spread));
    if (!end || end->absolute < 0)
        return;
    print_row(stdout, "growth", STYLE_PLAIN, describe_path(arena, spread));
    if (spread->by_step.count > 1)
        print_row(stdout, "", STYLE_PLAIN, describe_steps(arena, spread));
    if (spread->amplifier.at.op)
        print_row(stdout, "", STYLE_PLAIN, describe_amplifier(arena, spread));
    if (end->at.op->info->phase != PHASE_OPTIMIZER && !spread->cut_short)
        print_row(stdout, "", STYLE_PLAIN,
                  arena_format(arena, "in the end %.1e, or %.1e an element, in the %s of %s", end->distance,
                               end->absolute, describe_shape(arena, end->form),
                               describe_op(arena, end->at.op)));
}

static const char *describe_sum(struct arena *arena, const struct split_sum *sum)
{
    const struct op_info *info = sum->computed.op->info;
    const char *text = sum->weight ? arena_format(arena, "%s for %s", info->name, sum->weight)
                                   : describe_place(arena, &sum->computed);
    return sum->distance > 0 ? arena_format(arena, "%s: %.1e apart", text, sum->distance) : text;
}

void print_sharding(struct arena *arena, const struct finding *finding)
{
    const struct sharding *sharding = &finding->sharding;
    const char *text = arena_format(arena, "%s: the outputs of %s %s once their pieces are joined",
                                    sharding->description, words_count(arena, sharding->equal, "op"),
                                    finding->tolerance > 0 ? "agree" : "are bit-equal");
    if (sharding->last_equal.op)
        text = arena_format(arena, "%s, as far as %s", text, describe_place(arena, &sharding->last_equal));
    if (sharding->incomparable > 0)
        text = arena_format(arena, "%s; %s more cannot be compared, being scaled or ordered differently",
                            text, words_number(arena, sharding->incomparable));
    if (sharding->equal == 0 && sharding->incomparable == 0)
        text = sharding->description;
    else if (sharding->equal == 0)
        text = arena_format(arena, "%s: the pieces do not join up in order, so their rows %s",
                            sharding->description,
                            finding->traces[SIDE_A]->has_sketches ? "could not be compared"
                                                                  : "can be compared only with --sketch");
    putchar('\n');
    print_row(stdout, "shards", STYLE_PLAIN, text);

    if (sharding->numbers > 0 && finding->verdict != VERDICT_DIVERGED)
        print_row(stdout, "", STYLE_UNSURE,
                  arena_format(
                      arena, "not compared: %s that the program reads for each piece, such as a batch's loss",
                      words_count(arena, sharding->numbers, "value")));

    const struct split_sum *sums = sharding->sums.items;
    for (size_t i = 0; i < sharding->sums.count && i < MOST_SUMS; i++)
        print_row(stdout, i ? "" : "sums", STYLE_PLAIN, describe_sum(arena, &sums[i]));
    if (sharding->sums.count > MOST_SUMS)
        print_row(stdout, "", STYLE_PLAIN,
                  arena_format(arena, "and %zu more, listed by --json", sharding->sums.count - MOST_SUMS));
    for (size_t i = 0; i < sharding->sums.count; i++) {
        if (sums[i].combined.op && sums[i].update.op) {
            print_row(stdout, "", STYLE_PLAIN,
                      arena_format(arena, "the parts are combined by %s, and applied by %s",
                                   sums[i].combined.op->info->name, describe_op(arena, sums[i].update.op)));
            break;
        }
    }
}
