/* What a report says of cluster jobs: which attempt it took, and how far runs that were cut off agree. */
#include "report/jobs.h"

#include "report/terminal.h"
#include "trace/attempts.h"
#include "util/words.h"

static const char *describe_way_on(struct arena *arena, const struct finding *finding)
{
    uint32_t steps = finding->finished_steps;
    for (int side = 0; side < SIDES; side++)
        if (finding->coverage[side].full_step < steps)
            steps = finding->coverage[side].full_step;
    bool capped = steps < finding->finished_steps;
    if (finding->verdict != VERDICT_INCONCLUSIVE || !(finding->cut_off || capped) || steps == 0 ||
        finding->matched == 0)
        return NULL;
    const char *options = arena_format(arena, "--steps %u", steps);
    enum side side;
    const char *resumed = finding_resumed(finding, &side);
    if (resumed)
        options = side == SIDE_B ? arena_format(arena, "%s --resumed-at %s", options, resumed)
                                 : arena_format(arena, "%s --resumed", options);
    if (finding->tolerance > 0)
        options = arena_format(arena, "%s --tolerance %g", options, finding->tolerance);
    const struct trace *a = finding->traces[SIDE_A], *b = finding->traces[SIDE_B];
    if (a->attempt_asked_for || b->attempt_asked_for)
        options = arena_format(arena, "%s --attempt %zu,%zu", options, a->attempt + 1, b->attempt + 1);
    return arena_format(arena, "both %s %s%s; to compare just those: ndbisect diff %s %s %s",
                        capped ? "traces hold" : "runs finished", words_count(arena, steps, "step"),
                        finding->coverage[SIDE_A].ranks > 1 ? " on every rank" : "", options,
                        words_quote(arena, a->path), words_quote(arena, b->path));
}

void print_job_rows(struct arena *arena, const struct finding *finding)
{
    const char *taken = NULL, *way_on = describe_way_on(arena, finding);
    print_row(stdout, "next", STYLE_BOLD, way_on);
    for (int side = 0; side < SIDES; side++) {
        const char *choice = attempts_describe_choice(arena, finding->traces[side]);
        if (choice)
            taken = words_join(arena, taken, "; ", arena_format(arena, "%s is %s", side_name(side), choice));
    }
    if (taken)
        print_row(stdout, "attempts", STYLE_PLAIN, arena_format(arena, "%s (--attempt takes others)", taken));
}

static json_t *json_choice(const struct trace *trace)
{
    return json_pack("{sI sI}", "taken", (json_int_t)trace->attempt + 1, "count",
                     (json_int_t)(trace->attempts.count ? trace->attempts.count : 1));
}

json_t *json_job_keys(const struct finding *finding)
{
    return json_pack("{sI s{so so}}", "finished_steps", (json_int_t)finding->finished_steps, "attempts", "a",
                     json_choice(finding->traces[SIDE_A]), "b", json_choice(finding->traces[SIDE_B]));
}

void print_attempts(struct arena *arena, const struct trace *trace)
{
    for (size_t i = 0; i < trace->attempts.count; i++) {
        const struct job_attempt *attempt = &trace->attempts.items[i];
        print_row(stdout, i ? "" : "attempts", i == trace->attempt ? STYLE_BOLD : STYLE_PLAIN,
                  arena_format(arena, "%zu: %s and %s; %s%s%s", i + 1, words_count(arena, attempt->ops, "op"),
                               words_count(arena, attempt->steps, "step"), attempt->ending,
                               attempt->afresh || !attempt->steps ? "" : "; it began from another state",
                               i == trace->attempt ? " (shown here)" : ""));
    }
}

json_t *json_attempts(const struct trace *trace)
{
    json_t *attempts = json_array();
    for (size_t i = 0; i < trace->attempts.count; i++) {
        const struct job_attempt *attempt = &trace->attempts.items[i];
        json_array_append_new(attempts,
                              json_pack("{sI sI sI so sb sb}", "number", (json_int_t)i + 1, "ops",
                                        (json_int_t)attempt->ops, "steps", (json_int_t)attempt->steps,
                                        "ending", json_text(attempt->ending), "afresh", attempt->afresh,
                                        "shown", i == trace->attempt));
    }
    return attempts;
}
