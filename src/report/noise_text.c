#include "report/noise.h"
#include "report/terminal.h"
#include "util/words.h"

#include <math.h>

enum {
    FEWEST_DIGITS = 4,
    MOST_DIGITS = 15
};

static const char *describe_answer(struct arena *arena, const struct noise_report *report)
{
    const struct noise *noise = report->noise;
    const struct gap_test *test = &noise->test;
    const struct variation *alone = &noise->variations[SIDE_A];
    const char *scope = test->method == TEST_WELCH ? " at this seed" : "";
    switch (noise->verdict) {
    case NOISE_MEASURED:
        return alone->seeds > 1 ? arena_format(arena, "The metric varies by about %.2g from seed to seed.",
                                               alone->seed_to_seed)
               : alone->run_to_run > 0
                   ? arena_format(arena, "The metric varies by about %.2g from run to run.",
                                  alone->run_to_run)
                   : "The metric is the same from run to run.";
    case NOISE_DIFFERENT:
        return arena_format(arena, "The gap is more than noise%s: B is %s than A, by %.3g.", scope,
                            test->gap > 0 ? "higher" : "lower", fabs(test->gap));
    case NOISE_NEGLIGIBLE:
        return arena_format(arena, "The gap is too small to matter%s: A and B are less than %g apart.", scope,
                            noise->least_gap);
    case NOISE_WITHIN:
        return test->low == test->high
                   ? "There is no gap: A and B give the same metric at every seed."
                   : arena_format(
                         arena, "The gap is within the noise%s: these runs do not show that A and B differ.",
                         scope);
    default:
        return "Inconclusive: these runs give no answer.";
    }
}

/* Enough to show the spread. */
static int digits_for(const struct variation *variation)
{
    double spread = fmax(variation->seed_to_seed, variation->run_to_run);
    double digits = spread > 0 ? log10(fabs(variation->mean) / spread) + 3 : MOST_DIGITS;
    return (int)fmin(fmax(digits, FEWEST_DIGITS), MOST_DIGITS);
}

static void print_variation(struct arena *arena, const struct noise_report *report, enum side side)
{
    const struct variation *variation = &report->noise->variations[side];
    print_row(stdout, report->design->command_count > 1 ? side_name(side) : "command", STYLE_BOLD,
              report->commands[side]);
    if (variation->runs == 0)
        return;
    print_row(stdout, "", STYLE_PLAIN,
              arena_format(arena, "mean %.*g, from %s at %s", digits_for(variation), variation->mean,
                           words_count(arena, variation->runs, "run"),
                           words_count(arena, variation->seeds, "seed")));
    const char *text = NULL;
    if (!isnan(variation->run_to_run))
        text = arena_format(arena, "%.2g from run to run at a fixed seed", variation->run_to_run);
    if (!isnan(variation->seed_to_seed))
        text = words_join(arena, text, ", ",
                          arena_format(arena, "%.2g from seed to seed", variation->seed_to_seed));
    if (text)
        print_row(stdout, "", STYLE_PLAIN, arena_format(arena, "standard deviation %s", text));
    if (variation->seed_alone == 0 && variation->seed_to_seed > 0)
        print_row(stdout, "", STYLE_DIM, "the seeds differ no more than runs at one seed do");
}

static void print_test(struct arena *arena, const struct gap_test *test)
{
    if (test->low == test->high) {
        print_row(stdout, "B - A", STYLE_PLAIN,
                  arena_format(arena, "%+.6g every time, with zero variance", test->gap));
        return;
    }
    int digits = (int)fmin(fmax(log10(fabs(test->gap) / (test->high - test->low)) + 3, 3), MOST_DIGITS);
    print_row(stdout, "B - A", STYLE_PLAIN,
              arena_format(arena, "%+.*g; the 95%% confidence interval is %+.*g to %+.*g", digits, test->gap,
                           digits, test->low, digits, test->high));
    print_row(stdout, "test", STYLE_PLAIN,
              test->method == TEST_PAIRED
                  ? arena_format(arena, "t-test paired by seed, as both ran at the same %s: p = %.2g",
                                 words_count(arena, test->count, "seed"), test->p)
                  : arena_format(arena,
                                 "Welch's t-test on runs at one seed, which says nothing of others: p = %.2g",
                                 test->p));
}

static void print_advice(struct arena *arena, const struct noise_report *report)
{
    const struct noise *noise = report->noise;
    bool by_seed = report->design->seed_count > 1, alone = noise->verdict == NOISE_MEASURED;
    if (isnan(noise->detectable) || (!alone && noise->verdict != NOISE_WITHIN))
        return;
    print_row(stdout, "power", STYLE_PLAIN,
              arena_format(arena, "%sthis many runs would detect a true gap of %.2g, four times in five",
                           alone ? "against a command that varies as much, " : "", noise->detectable));
    if (noise->needed > 0)
        print_row(stdout, "settle", STYLE_BOLD,
                  arena_format(arena, "to detect a true gap of %.2g takes about %s, or %s in all: %s %zu",
                               noise->target, words_count(arena, noise->needed, by_seed ? "seed" : "repeat"),
                               words_count(arena, noise_runs_needed(report), "run"),
                               by_seed ? "--seeds" : "-n", noise->needed));
    else if (noise->least_gap > 0)
        print_row(stdout, "settle", STYLE_PLAIN,
                  arena_format(arena, "a gap of %g takes more than a million runs", noise->least_gap));
    if (noise->least_gap == 0)
        print_row(stdout, noise->needed ? "" : "settle", STYLE_PLAIN,
                  "to plan for the least gap that matters to you, give it as --gap X");
}

void noise_print_text(const struct noise_report *report)
{
    static const enum style styles[] = {[NOISE_MEASURED] = STYLE_BOLD,
                                        [NOISE_WITHIN] = STYLE_UNSURE,
                                        [NOISE_NEGLIGIBLE] = STYLE_GOOD,
                                        [NOISE_DIFFERENT] = STYLE_BAD,
                                        [NOISE_INCONCLUSIVE] = STYLE_UNSURE};
    struct arena arena = {0};
    const struct noise *noise = report->noise;
    const struct explanation *explanation = report->explanation;
    print_text(stdout, styles[noise->verdict], describe_answer(&arena, report));
    fputs("\n\n", stdout);
    print_row(stdout, "reason", STYLE_PLAIN, noise->reason);
    for (int side = 0; side < report->design->command_count; side++)
        print_variation(&arena, report, side);
    putchar('\n');
    if (noise->test.method != TEST_NONE)
        print_test(&arena, &noise->test);
    print_advice(&arena, report);
    if (report->stopped)
        print_row(stdout, "stopped", STYLE_UNSURE,
                  arena_format(&arena, "after %zu of %s: %s", noise->samples.count,
                               words_count(&arena, design_runs(report->design), "run"), report->stopped));
    for (size_t i = 0; i < explanation->cautions.count; i++)
        print_row(stdout, "note", STYLE_UNSURE, explanation->cautions.items[i]);
    print_row(stdout, "output", STYLE_PLAIN, report->directory);
    arena_free(&arena);
}
