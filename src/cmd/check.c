/* ndbisect check */
#include "cmd/experiments.h"
#include "cmd/recording.h"
#include "cmd/streaming.h"
#include "cmd/until_fail.h"
#include "cmd/workspace.h"
#include "explain/caches.h"
#include "explain/explain.h"
#include "explain/guard.h"
#include "explain/shake.h"
#include "job/recipes.h"
#include "launcher/input.h"
#include "launcher/launcher.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "util/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct check {
    const struct options *options;
    struct arena arena;
    struct workspace workspace;
    struct input input;
    struct guard *guard;
    struct comparison comparison;
    LIST(const char *) recipes;
    long runs;
    int interruption;
    bool failure_shown;
};

static const char *trace_path(struct check *check, long number)
{
    return arena_format(&check->arena, "%s/run%ld", check->workspace.path, number);
}

static void show_failure(struct check *check, const struct run_result *result, const char *log)
{
    if (result->ending == ENDING_STEPS || (result->ending == ENDING_EXIT && result->status == 0) ||
        check->failure_shown)
        return;
    check->failure_shown = true;
    const struct file_state state = {.ending = result->ending, .status = result->status};
    print_message("in run %ld, the command %s", check->runs, describe_ending(&check->arena, &state));
    if (log)
        print_log_ending(log);
}

static bool record_run(struct check *check, struct error *error)
{
    const struct options *options = check->options;
    bool verbose = option_given(options, OPTION_VERBOSE);
    const char *directory = trace_path(check, ++check->runs);
    const char *log = verbose ? NULL : arena_format(&check->arena, "%s.log", directory);
    int output = log ? open(log, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666) : STDERR_FILENO;
    if (output < 0)
        return FAIL(error, "cannot write %s: %s", log, strerror(errno));

    struct run_result result = {0};
    bool ran = input_begin_run(&check->input, verbose, error);
    const struct run_request request = {
        .directory = directory,
        .command = options->operands,
        .steps = options->steps,
        .replay = options->replay,
        .sketch = option_given(options, OPTION_SKETCH) || options->tolerance > 0,
        .input = check->input.file,
        .output = output,
        .contained = true,
        .progress = verbose ? NULL
                            : arena_format(&check->arena, "run %ld of %ld", check->runs,
                                           option_number(options, OPTION_UNTIL_FAIL, options->runs)),
    };
    ran = ran && guard_run(check->guard, GUARD_KEEP_NEW, &request, &result, error) == RUN_NO_FAILURE;
    input_end_run(&check->input);
    if (log)
        close(output);
    if (log && !ran)
        unlink(log);
    LIST_ADD(check->recipes, arena_format(&check->arena, "%s", result.recipe));
    check->interruption = result.interruption;
    if (ran && !result.interruption)
        show_failure(check, &result, log);
    return ran && !result.interruption;
}

static const char *record_next(void *context, struct error *error)
{
    struct check *check = context;
    return record_run(check, error) ? trace_path(check, check->runs) : NULL;
}

static void forget_previous(void *context)
{
    struct check *check = context;
    const char *directory = trace_path(check, check->runs - 1);
    recipes_remove(check->recipes.items[check->runs - 2]);
    unlink(arena_format(&check->arena, "%s.log", directory));
    tree_remove(directory);
}

/* A run that compiles is no match for one that finds its kernels ready. */
static bool record_first_run(struct check *check, struct error *error)
{
    size_t cached = caches_count_files(&check->arena, check->workspace.path);
    if (!record_run(check, error))
        return false;
    if (check->failure_shown || caches_count_files(&check->arena, check->workspace.path) == cached)
        return true;
    print_message("the first run filled a compiler's cache; the runs to compare will all start with it");
    const char *first = trace_path(check, 1),
               *aside = arena_format(&check->arena, "%s/warm-up", check->workspace.path);
    if (rename(first, aside) != 0)
        return true;
    rename(arena_format(&check->arena, "%s.log", first), arena_format(&check->arena, "%s.log", aside));
    check->runs = 0;
    return record_run(check, error);
}

/* Each run is compared with the first, until one does not agree with it. */
static bool run_and_compare(struct check *check, struct error *error)
{
    if (option_given(check->options, OPTION_UNTIL_FAIL))
        return until_fail(&(struct repetition){check->options, check, record_next, forget_previous},
                          &check->comparison, error);
    if (!record_first_run(check, error))
        return false;
    do {
        comparison_free(&check->comparison);
        if (!record_run(check, error) ||
            !comparison_stream(&check->comparison, trace_path(check, 1), trace_path(check, check->runs),
                               check->options, error))
            return false;
    } while (check->runs < check->options->runs && check->comparison.finding->verdict == VERDICT_IDENTICAL);
    return true;
}

static bool discard_traces(struct check *check)
{
    for (size_t i = 0; check->workspace.temporary && i < check->recipes.count; i++)
        recipes_remove(check->recipes.items[i]);
    return !check->guard->holds_originals && workspace_discard(&check->workspace);
}

static int conclude(struct check *check)
{
    struct error error;
    if (!input_open(&check->input, &error) || !run_and_compare(check, &error)) {
        discard_traces(check);
        if (check->interruption)
            launcher_die(check->interruption);
        return report_trouble(check->options, error.message);
    }
    struct finding *finding = check->comparison.finding;
    struct lab lab;
    struct lab_options lab_options = experiment_options(check->options, check->workspace.path);
    lab_options.input = &check->input;
    lab_options.guard = check->guard;
    guard_report(check->guard, finding);
    lab_open(&lab, finding, &check->comparison.pool, &lab_options);
    explain(&lab);
    if (option_given(check->options, OPTION_SHAKE))
        shake(&lab);
    if (check->workspace.temporary)
        lab_tidy(&lab);
    bool worth_keeping = finding->verdict != VERDICT_IDENTICAL &&
                         (finding->ops[SIDE_A] + finding->ops[SIDE_B] + finding->origins.count > 0 ||
                          option_given(check->options, OPTION_UNTIL_FAIL) ||
                          trace_note(finding->traces[SIDE_A], "launch.failure"));
    bool kept = worth_keeping || check->guard->undone_output || !discard_traces(check);
    int status = comparison_report(&check->comparison, check->options,
                                   &(struct check_summary){check->runs, kept ? check->workspace.path : NULL});
    experiments_end(&lab);
    return status;
}

static int run(const struct options *options)
{
    struct check check = {options, .comparison.purpose.for_experiments = true};
    struct error error;
    if (options->operand_count == 0)
        return usage_error(&command_check, "check needs a command to run");
    if (option_given(options, OPTION_UNTIL_FAIL) && option_given(options, OPTION_RUNS))
        return usage_error(&command_check,
                           "--until-fail takes the number of runs itself, in place of --runs");
    if (!recording_begin(options, &error))
        return usage_error(&command_check, error.message);
    if (!workspace_open(&check.workspace, options->output, &error))
        return report_trouble(options, error.message);
    caches_use(&check.arena, check.workspace.path);
    check.guard = guard_open(check.workspace.path, options->texts[OPTION_RESET]);
    int status = conclude(&check);
    guard_close(check.guard);
    caches_remove(&check.arena, check.workspace.path);
    input_close(&check.input);
    comparison_free(&check.comparison);
    free(check.recipes.items);
    arena_free(&check.arena);
    return status;
}

const struct command command_check = {
    .name = "check",
    .usage = "[OPTION]... -- COMMAND...",
    .summary = "Run a command twice, and name the op where the runs part",
    .details =
        "The traces and the command's output go to a temporary directory, which is kept unless the runs are\n"
        "identical. Exits with 0 if they are, 1 if they diverge, and 2 if that cannot be told.\n\n"
        "A run that changes files which you already had is undone. In COMMAND, {run} becomes a number that "
        "is\n"
        "new for each run. Experiment trackers are put offline.\n\n"
        "Examples:\n"
        "  ndbisect check -- python train.py\n"
        "  ndbisect check -- python train.py --output-dir out/{run}\n"
        "  ndbisect check notebook.ipynb\n"
        "  ndbisect check --until-fail 50 -- pytest tests/test_model.py\n"
        "  ndbisect check --shake --steps 5 -- python train.py\n"
        "  ndbisect check --steps 20 -n 5 -- torchrun --nproc-per-node 2 train.py\n",
    .options = DETAIL_OPTIONS | TAKES(OPTION_OUTPUT) | TAKES(OPTION_RUNS) | TAKES(OPTION_UNTIL_FAIL) |
               TAKES(OPTION_STEPS) | TAKES(OPTION_SKETCH) | TAKES(OPTION_REPLAY) | TAKES(OPTION_PIN) |
               TAKES(OPTION_SHAKE) | TAKES(OPTION_TOLERANCE) | TAKES(OPTION_CAPTURE_SIZE) | RERUN_OPTIONS |
               TAKES(OPTION_HTML) | TAKES(OPTION_JSON),
    .runs_program = true,
    .trouble = EXIT_TROUBLE,
    .run = run,
};
