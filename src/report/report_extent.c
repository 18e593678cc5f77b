/* What a report says of traces that hold a part of their runs. */
#include "report/json.h"
#include "report/report.h"
#include "report/terminal.h"

static const char *describe_digested_steps(struct arena *arena, const struct finding *finding)
{
    uint32_t every = finding->extent.every, rest = finding->steps % every;
    if (finding->coverage[SIDE_A].steps == 0)
        return "of runs without steps";
    if (every == 1)
        return "of each step";
    const char *text = arena_format(arena, "of one step in %u", every);
    return rest == 0 || finding->verdict == VERDICT_DIVERGED
               ? text
               : arena_format(arena, "%s, and nothing from step %u to the end", text, finding->steps - rest);
}

static const char *describe_ops(struct arena *arena, const struct finding *finding)
{
    const struct extent *extent = &finding->extent;
    const char *text = extent->detail == DETAIL_OUTPUTS ? "what each op writes" : "the ops";
    if (extent->detail == DETAIL_STEP)
        return arena_format(arena, "%s, %s", finding->digested ? finding->digested : "digests",
                            describe_digested_steps(arena, finding));
    if (extent->texts[EXTENT_OPS])
        text = arena_format(arena, "%s that match %s", text, extent->texts[EXTENT_OPS]);
    if (extent->texts[EXTENT_LAYERS])
        text = arena_format(arena, "%s in the layers %s", text, extent->texts[EXTENT_LAYERS]);
    return text;
}

const char *describe_recorded(struct arena *arena, const struct finding *finding)
{
    const struct extent *extent = &finding->extent;
    if (!extent_is_partial(extent) && extent->detail == DETAIL_OP)
        return NULL;
    const char *text = describe_ops(arena, finding);
    if (extent->texts[EXTENT_WINDOW] && extent->last_step == NO_LAST_STEP)
        text = arena_format(arena, "%s, from step %u on", text, extent->first_step);
    else if (extent->texts[EXTENT_WINDOW] && extent->first_step == extent->last_step)
        text = arena_format(arena, "%s, in step %u", text, extent->first_step);
    else if (extent->texts[EXTENT_WINDOW])
        text = arena_format(arena, "%s, in steps %u to %u", text, extent->first_step, extent->last_step);
    enum side side;
    const char *resumed = finding_resumed(finding, &side);
    if (resumed)
        text = arena_format(arena, "%s (%s resumed at step %s of %s)", text, side_name(side), resumed,
                            side_name(!side));
    if (extent->texts[EXTENT_RANKS])
        text = arena_format(arena, "%s, on ranks %s", text, extent->texts[EXTENT_RANKS]);
    return extent_is_partial(extent)
               ? arena_format(arena, "only %s", text)
               : arena_format(arena, "%s, and the inputs that no recorded op wrote", text);
}

void print_recorded(struct arena *arena, const struct finding *finding)
{
    const char *text = finding->matched > 0 ? describe_recorded(arena, finding) : NULL;
    print_row(stdout, "compared", STYLE_PLAIN, text);
}

json_t *json_resumed(const struct finding *finding)
{
    enum side side;
    const char *step = finding_resumed(finding, &side);
    return step ? json_pack("{ss sI sb}", "run", side == SIDE_A ? "a" : "b", "step",
                            (json_int_t)strtoul(step, NULL, 10), "assumed",
                            finding->explanation.resumption_assumed)
                : json_null();
}

json_t *json_extent(const struct extent *extent)
{
    return json_pack("{ss sI sI so so so so}", "detail", detail_name(extent->detail), "every",
                     (json_int_t)extent->every, "first_step", (json_int_t)extent->first_step, "last_step",
                     extent->last_step == NO_LAST_STEP ? json_null() : json_integer(extent->last_step),
                     "ranks", json_text(extent->texts[EXTENT_RANKS]), "ops",
                     json_text(extent->texts[EXTENT_OPS]), "layers", json_text(extent->texts[EXTENT_LAYERS]));
}
