/* ndbisect noise */
#include "report/noise.h"
#include "cmd/experiments.h"
#include "cmd/workspace.h"
#include "explain/guard.h"
#include "noise/metric.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "util/words.h"

#include <math.h>

enum {
    DEFAULT_REPEATS = 2
};

static const char default_seeds[] = "5";

struct survey {
    struct finding *finding; /* holds the lab's memory and its cautions */
    struct design design;
    struct metric metric;
    struct noise noise;
    struct lab lab;
    const struct recipe *recipe;
    const char *failure;
};

static const struct recipe *recipe_for(struct survey *survey, char *const *command)
{
    struct recipe *recipe = recipe_copy(&survey->finding->arena, survey->recipe);
    recipe->command = command;
    return recipe;
}

static bool read_result(struct survey *survey, const struct rerun *rerun, double *value, struct error *error)
{
    const struct file_state state = {.ending = rerun->result.ending, .status = rerun->result.status};
    return rerun_succeeded(rerun)
               ? metric_read(&survey->metric, rerun->log, value, error)
               : FAIL(error, "the command %s", describe_ending(&survey->finding->arena, &state));
}

/* The lab also stops at its limits, which is no failure. */
static void note_failure_to_run(struct survey *survey)
{
    struct explanation *explanation = &survey->finding->explanation;
    if (survey->lab.guard->halted)
        survey->failure = survey->lab.stopped;
    else if (!survey->lab.stopped && explanation->cautions.count > 0)
        survey->failure = explanation->cautions.items[--explanation->cautions.count];
    if (survey->failure)
        print_message("%s", survey->failure);
}

/* Returns whether to go on. Leaving a failed run out would bias the rest. */
static bool run_once(struct survey *survey, enum side side, size_t seed)
{
    struct arena *arena = &survey->finding->arena;
    const struct design *design = &survey->design;
    const char *name =
        arena_format(arena, "%s at seed %ld", design->command_count > 1 ? side_name(side) : "the run",
                     design->seeds[seed]);
    const struct rerun_request request = {
        .recipe = recipe_for(survey, design_command_at(design, arena, side, seed)),
        .purpose = arena_format(arena, "%s (%zu to come)", name,
                                design_runs(design) - survey->noise.samples.count - 1),
        .untraced = true,
    };
    const struct rerun *rerun = lab_rerun(&survey->lab, &request);
    struct sample sample = {side, seed};
    struct error error;
    if (!rerun) {
        note_failure_to_run(survey);
        return false;
    }
    if (!read_result(survey, rerun, &sample.value, &error)) {
        survey->failure = arena_format(arena, "%s: %s", name, error.message);
        print_message("%s", survey->failure);
        print_log_ending(rerun->log);
        return false;
    }
    if (survey->lab.options.verbose)
        print_message("%s: %.15g", name, sample.value);
    LIST_ADD(survey->noise.samples, sample);
    return true;
}

static bool run_seed(struct survey *survey, size_t seed)
{
    for (int side = 0; side < survey->design.command_count; side++)
        if (!run_once(survey, side, seed))
            return false;
    return true;
}

/* The commands take turns, so that a drift of the machine favours neither. One seed is repeated early and the
 * others last, so that an early end leaves something of both spreads. */
static void run_all(struct survey *survey)
{
    const struct design *design = &survey->design;
    for (long repeat = 0; repeat < design->repeats; repeat++)
        for (size_t seed = repeat == 1; seed < design->seed_count; seed++)
            if (!run_seed(survey, seed) ||
                (repeat == 0 && seed == 0 && design->repeats > 1 && !run_seed(survey, 0)))
                return;
}

static int report(struct survey *survey, const struct options *options, const char *directory)
{
    static const int statuses[] = {[NOISE_DIFFERENT] = EXIT_DIVERGED, [NOISE_INCONCLUSIVE] = EXIT_TROUBLE};
    struct noise *noise = &survey->noise;
    struct noise_report report = {&survey->design, noise, .explanation = &survey->finding->explanation,
                                  .directory = directory};
    if (noise->samples.count < design_runs(&survey->design) && !survey->failure)
        report.stopped = survey->lab.stopped;
    for (int side = 0; side < survey->design.command_count; side++)
        report.commands[side] =
            recipe_command(&survey->finding->arena, recipe_for(survey, survey->design.commands[side]));
    noise->commands = survey->design.command_count;
    noise->seed_count = survey->design.seed_count;
    noise_analyse(noise);
    if (survey->failure) {
        noise->verdict = NOISE_INCONCLUSIVE;
        noise->reason = survey->failure;
    }
    if (option_given(options, OPTION_JSON))
        noise_print_json(&report);
    else if (noise->samples.count > 0 || !survey->failure)
        noise_print_text(&report);
    else if (directory)
        print_message("the output is in %s", directory);
    return statuses[noise->verdict];
}

static int measure(struct survey *survey, const struct options *options)
{
    struct workspace workspace;
    struct error error;
    if (!workspace_open(&workspace, options->output, &error))
        return report_trouble(options, error.message);
    const struct design *design = &survey->design;
    struct arena *arena = &survey->finding->arena;
    struct lab_options lab_options = experiment_options(options, workspace.path);
    lab_options.most_runs = option_number(options, OPTION_MAX_RUNS, (long)design_runs(design));
    print_message("running %s %s at %s: %s", design->command_count > 1 ? "each of 2 commands" : "the command",
                  words_count(arena, (uint64_t)design->repeats, "time"),
                  words_count(arena, design->seed_count, "seed"),
                  words_count(arena, design_runs(design), "run"));
    print_message("each run's changes to files are undone, and experiment trackers are put offline");
    survey->recipe = recipe_here(arena, design->commands[SIDE_A]);
    lab_open(&survey->lab, survey->finding, NULL, &lab_options);
    run_all(survey);
    if (survey->finding->explanation.trackers)
        lab_caution(&survey->lab, "experiment trackers were offline: %s",
                    survey->finding->explanation.trackers);
    bool kept = (survey->failure && survey->lab.reruns.count > 0) || survey->lab.guard->holds_originals ||
                !workspace_discard(&workspace);
    int status = report(survey, options, kept ? workspace.path : NULL);
    experiments_end(&survey->lab);
    return status;
}

static bool parse_gap(const char *text, double *gap, struct error *error)
{
    char *end;
    *gap = strtod(text, &end);
    return (!*end && *gap > 0 && isfinite(*gap)) ||
           FAIL(error, "--gap takes a number above 0, in the metric's units, not '%s'", text);
}

static bool prepare(struct survey *survey, const struct options *options, struct error *error)
{
    const char *const *texts = options->texts;
    struct arena *arena = &survey->finding->arena;
    if (options->operand_count == 0)
        return FAIL(error, "noise needs a command to run");
    if (!texts[OPTION_METRIC])
        return FAIL(
            error, "noise needs a pattern for a number in the output, such as --metric 'accuracy ([0-9.]+)'");
    survey->design.repeats = option_number(options, OPTION_REPEATS, DEFAULT_REPEATS);
    if (!design_seeds(&survey->design, arena, texts[OPTION_SEEDS] ? texts[OPTION_SEEDS] : default_seeds,
                      error))
        return false;
    if (survey->design.seed_count == 1 && survey->design.repeats == 1)
        return FAIL(error, "one run at one seed has no spread: give more --seeds, or a larger -n");
    return design_commands(&survey->design, arena, options->operands, texts[OPTION_SEPARATOR], error) &&
           (!texts[OPTION_GAP] || parse_gap(texts[OPTION_GAP], &survey->noise.least_gap, error)) &&
           metric_compile(&survey->metric, texts[OPTION_METRIC], error);
}

static int run(const struct options *options)
{
    struct survey survey = {allocate(1, sizeof *survey.finding)};
    struct error error;
    bool ready = prepare(&survey, options, &error);
    int status = ready ? measure(&survey, options) : usage_error(&command_noise, error.message);
    if (ready)
        metric_free(&survey.metric);
    free(survey.noise.samples.items);
    finding_free(survey.finding);
    return status;
}

const struct command command_noise = {
    .name = "noise",
    .usage = "--metric PATTERN [OPTION]... -- COMMAND... [-- COMMAND...]",
    .summary = "Tell whether two commands differ by more than their spread over runs and seeds",
    .details =
        "Each command is run untraced, with {seed} replaced by each seed. Exits with 1 if the gap is more "
        "than\n"
        "noise, 0 if that is not shown or there is one command, and 2 on trouble.\n\n"
        "Examples:\n"
        "  ndbisect noise --metric 'accuracy ([0-9.]+)' -- python a.py --seed {seed} -- python b.py --seed "
        "{seed}\n"
        "  ndbisect noise --metric val_loss --seeds 10 --gap 0.01 -- env SEED={seed} python train.py\n",
    .options = TAKES(OPTION_METRIC) | TAKES(OPTION_SEEDS) | TAKES(OPTION_REPEATS) | TAKES(OPTION_GAP) |
               TAKES(OPTION_SEPARATOR) | TAKES(OPTION_OUTPUT) | RERUN_OPTIONS | TAKES(OPTION_JSON),
    .own_help =
        (const char *const[OPTION_COUNT]){
            [OPTION_OUTPUT] = "keep each run's output in DIR, which must be new or empty",
            [OPTION_YES] = "accepted as for check; every run's changes to files are undone anyway",
            [OPTION_MAX_RUNS] = "stop after N runs, and report what is known",
            [OPTION_VERBOSE] = "show each run's metric, on standard error",
        },
    .runs_program = true,
    .trouble = EXIT_TROUBLE,
    .run = run,
};
