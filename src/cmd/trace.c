/* ndbisect trace */
#include "cmd/against.h"
#include "cmd/capturing.h"
#include "cmd/recording.h"
#include "cmd/workspace.h"
#include "explain/guard.h"
#include "job/control.h"
#include "job/identity.h"
#include "job/variables.h"
#include "launcher/launcher.h"
#include "report/terminal.h"
#include "trace/coverage.h"
#include "trace/wrappers.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define CAPTURING_RERUN_OPTIONS (TAKES(OPTION_YES) | TAKES(OPTION_RESET) | TAKES(OPTION_MAX_RUNS))

enum {
    MOST_BYTES_WITHOUT_OPS = 1 << 18
};

/* Processes that make steps have files, even if a window or a filter leaves them no op. */
static bool tell_if_empty(const char *directory)
{
    struct pool pool = {0};
    struct error error;
    struct trace *notes = trace_read_part(directory, &pool, READ_NOTES, &error);
    struct trace *trace = notes && notes->launches.count == 1 && notes->record_bytes < MOST_BYTES_WITHOUT_OPS
                              ? trace_read(directory, &pool, NULL, &error)
                              : NULL;
    struct coverage coverage = {0};
    if (trace && trace->op_count == 0)
        coverage_measure(trace, &trace->arena, &coverage);
    bool empty = coverage.problems.count > 0;
    for (size_t i = 0; i < coverage.problems.count; i++)
        print_message("%s", coverage.problems.items[i]);
    coverage_free(&coverage);
    trace_free(trace);
    trace_free(notes);
    pool_free(&pool);
    return empty;
}

static void print_outcome(const struct run_request *request, const struct run_result *result)
{
    struct error obstacle;
    struct extent extent;
    const struct wrapper *wrapper = result->processes == 0 ? wrapper_in(request->directory) : NULL;
    int rank, world_size;
    bool partial = extent_from_environment(&extent, &obstacle) && extent_is_partial(&extent);
    if (partial && !result->failure && !wrapper && !identity_rank(&rank, &world_size) &&
        tell_if_empty(request->directory))
        return;
    if (result->failure)
        print_message("the trace in %s is incomplete: %s", request->directory, strerror(result->failure));
    else if (wrapper)
        print_message(WRAPPER_NO_OPS, wrapper->name, wrapper->advice);
    else if (result->processes == 0 && program_unobservable(request->command[0], &obstacle))
        print_message("no ops were recorded: %s", obstacle.message);
    else if (result->processes == 0 && control_starts_paused())
        print_message("no ops were recorded: the trace was paused, and none ran in a named region");
    else if (result->processes == 0 && partial)
        print_message("no ops were recorded: the run made no steps, and nothing in it fits the detail, "
                      "window and filters");
    else if (result->processes == 0)
        print_message("no ops were recorded: no probe found a framework or a numeric library at work");
    else if (result->ending == ENDING_STEPS)
        print_message("stopped after step %" PRIu64 "; the trace is in %s", result->steps,
                      request->directory);
    else if (request->steps && result->steps == 0 && result->ending == ENDING_EXIT && result->status == 0)
        print_message(
            "--steps stopped nothing, as no optimizer made an update; a hand-written one can be marked with "
            "ndbisect_step. The trace is in %s",
            request->directory);
    else if (isatty(STDERR_FILENO))
        print_message("the trace is in %s", request->directory);
}

/* `against` may be NULL. */
static int record(const struct options *options, struct against *against)
{
    const struct run_request request = {
        .directory = options->output,
        .command = options->operands,
        .steps = options->steps,
        .replay = options->replay,
        .sketch = option_given(options, OPTION_SKETCH),
        .input = -1,
        .output = -1,
        .should_stop = against ? against_has_diverged : NULL,
        .watcher = against,
    };
    if (!request.directory)
        return usage_error(&command_trace, "trace needs a directory to record into: -o DIR");
    if (options->operand_count == 0)
        return usage_error(&command_trace, "trace needs a command to run");

    if (option_given(options, OPTION_PAUSED))
        setenv(VARIABLE_PAUSED, "1", true);
    struct run_result result;
    struct error error;
    if (!capturing_begin(options, &error) || !recording_begin(options, &error) ||
        (against && !against_can_compare(against, &error)))
        return usage_error(&command_trace, error.message);
    struct guard *guard = guard_open(NULL, NULL);
    enum run_failure failure = guard_run(guard, GUARD_WATCH, &request, &result, &error);
    guard_close(guard);
    if (failure) {
        print_message("%s", error.message);
        return against                         ? EXIT_LAUNCH_FAILED
               : failure == RUN_NOT_FOUND      ? EXIT_NOT_FOUND
               : failure == RUN_CANNOT_EXECUTE ? EXIT_CANNOT_RUN
                                               : EXIT_LAUNCH_FAILED;
    }
    if (against && !result.interruption && result.failure != ENOENT)
        return against_conclude(against, options);
    print_outcome(&request, &result);
    capturing_report(request.directory);
    if (result.ending == ENDING_SIGNAL && (!against || result.interruption))
        launcher_die(result.status);
    return against ? EXIT_LAUNCH_FAILED : result.status;
}

static int record_against(struct options options, const char *earlier)
{
    options.texts[OPTION_AGAINST] = earlier;
    struct against against = {0};
    struct workspace workspace = {0};
    struct error error;
    int status = EXIT_LAUNCH_FAILED;
    if (against_begin(&against, &options, &error) &&
        (options.output || workspace_open(&workspace, NULL, &error))) {
        against.directory = options.output = options.output ? options.output : workspace.path;
        against.temporary = workspace.temporary;
        status = record(&options, &against);
    } else {
        print_message("%s", error.message);
    }
    if (status == EXIT_IDENTICAL)
        workspace_discard(&workspace);
    else if (workspace.temporary)
        rmdir(workspace.path);
    against_free(&against);
    return status;
}

static int run(const struct options *options)
{
    const char *variable = getenv(VARIABLE_AGAINST);
    if (option_given(options, OPTION_AGAINST))
        return record_against(*options, options->texts[OPTION_AGAINST]);
    if (variable && *variable)
        return record_against(*options, variable);
    if (options->given & CAPTURING_RERUN_OPTIONS)
        return usage_error(&command_trace, "--yes, --reset and --max-runs need --against");
    return record(options, NULL);
}

const struct command command_trace = {
    .name = "trace",
    .usage = "-o DIR [OPTION]... -- COMMAND...",
    .summary = "Run a command and record its ops, in every thread, child and rank",
    .details =
        "Exits as the command did; with 125 if it cannot record, 126 if it cannot run the command, and 127\n"
        "if it cannot find it. With --against, -o may be left out, and it exits with 0 if the runs are\n"
        "identical, 1 if they diverge, and 125 if that cannot be told.\n\n"
        "Examples:\n"
        "  ndbisect trace -o run-a --steps 20 -- python train.py\n"
        "  ndbisect trace -o run-a --detail step -- python train.py     # cheap enough for a long run\n"
        "  git bisect run ndbisect trace --against good-run -- python train.py\n"
        "  ndbisect trace -o run-b -- notebook.ipynb batch=32\n"
        "  LD_PRELOAD=$(ndbisect --library-path) " VARIABLE_OUT "=run-a python train.py    # no launcher\n",
    .own_help =
        (const char *const[OPTION_COUNT]){
            [OPTION_YES] = "with --against, let the rerun that captures write over existing files",
            [OPTION_RESET] = "with --against, run the shell command CMD before that rerun",
            [OPTION_MAX_RUNS] = "with --against, 0 makes no such rerun"},
    .options = TAKES(OPTION_AGAINST) | CAPTURING_RERUN_OPTIONS | DETAIL_OPTIONS | WINDOW_OPTIONS |
               TAKES(OPTION_OUTPUT) | TAKES(OPTION_STEPS) | TAKES(OPTION_SKETCH) | TAKES(OPTION_REPLAY) |
               TAKES(OPTION_PIN) | TAKES(OPTION_PAUSED) | TAKES(OPTION_CAPTURE) | TAKES(OPTION_CAPTURE_SIZE),
    .runs_program = true,
    .trouble = EXIT_LAUNCH_FAILED,
    .run = run,
};
