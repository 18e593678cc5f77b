/* ndbisect explain */
#include "explain/explain.h"
#include "cmd/experiments.h"
#include "cmd/streaming.h"
#include "cmd/workspace.h"
#include "explain/measure.h"

#include <unistd.h>

static int experiment(struct comparison *comparison, const struct options *options)
{
    struct workspace workspace;
    struct error error;
    if (option_given(options, OPTION_PLAN)) {
        plan_captures(comparison->finding, experiment_options(options, NULL).capture_size);
        return comparison_report(comparison, options, NULL);
    }
    if (!workspace_open(&workspace, options->output, &error))
        return report_trouble(options, error.message);
    struct lab lab;
    const struct lab_options lab_options = experiment_options(options, workspace.path);
    lab_open(&lab, comparison->finding, &comparison->pool, &lab_options);
    explain(&lab);
    if (workspace.temporary) {
        lab_tidy(&lab);
        rmdir(workspace.path);
    }
    int status = comparison_report(comparison, options, NULL);
    experiments_end(&lab);
    return status;
}

static int run(const struct options *options)
{
    if (options->operand_count != 2)
        return usage_error(&command_explain, "explain takes two trace directories");
    struct comparison comparison = {.purpose = {.for_experiments = true, .may_have_resumed = true}};
    struct error error;
    int status = comparison_stream(&comparison, options->operands[0], options->operands[1], options, &error)
                     ? experiment(&comparison, options)
                     : report_trouble(options, error.message);
    comparison_free(&comparison);
    return status;
}

const struct command command_explain = {
    .name = "explain",
    .usage = "[OPTION]... A B",
    .summary = "Compare two traces, then rerun their commands to prove the cause and try the fix",
    .details =
        "Reruns only commands that you traced on this machine. Exits with 0 if the runs are identical, 1 if\n"
        "they diverge, and 2 if that cannot be told. Each rerun's changes to files are undone; one that\n"
        "would write over existing files still needs consent.\n\n"
        "Examples:\n"
        "  ndbisect explain run-a run-b\n"
        "  ndbisect explain run-a run-b --plan     # for a job that you submit yourself\n"
        "  ndbisect explain run-a run-b --timeout 600 --reset 'rm -rf checkpoints'\n",
    .options = TAKES(OPTION_OUTPUT) | TAKES(OPTION_PLAN) | TAKES(OPTION_CAPTURE_SIZE) |
               TAKES(OPTION_RESUMED) | TAKES(OPTION_RESUMED_AT) | TAKES(OPTION_TOLERANCE) |
               TAKES(OPTION_ATTEMPT) | RERUN_OPTIONS | TAKES(OPTION_HTML) | TAKES(OPTION_JSON),
    .trouble = EXIT_TROUBLE,
    .run = run,
};
