/* ndbisect diff */
#include "cmd/streaming.h"

static int run(const struct options *options)
{
    if (options->operand_count != 2)
        return usage_error(&command_diff, "diff takes two trace directories");
    struct comparison comparison = {.purpose.may_have_resumed = true};
    struct error error;
    int status = comparison_stream(&comparison, options->operands[0], options->operands[1], options, &error)
                     ? comparison_report(&comparison, options, NULL)
                     : report_trouble(options, error.message);
    comparison_free(&comparison);
    return status;
}

const struct command command_diff = {
    .name = "diff",
    .usage = "[OPTION]... A B",
    .summary = "Compare two traces, and name the op where they part",
    .details =
        "Runs nothing, and needs no framework. Exits with 0 if the runs are identical, 1 if they "
        "diverge, and 2\n"
        "if that cannot be told. A trace is a directory, or a .tar.gz of one.\n\n"
        "Examples:\n"
        "  ndbisect diff run-a run-b\n"
        "  ndbisect diff server:cold server:warm                 # two named regions; see `ndbisect mark`\n"
        "  ndbisect diff job-a job-b --steps 500                 # both were cut off later\n"
        "  ndbisect diff one-rank two-ranks --tolerance 1e-4     # traced with --sketch\n",
    .options = TAKES(OPTION_RESUMED) | TAKES(OPTION_RESUMED_AT) | TAKES(OPTION_TOLERANCE) |
               TAKES(OPTION_FIRST_STEPS) | TAKES(OPTION_ATTEMPT) | TAKES(OPTION_HTML) | TAKES(OPTION_JSON),
    .trouble = EXIT_TROUBLE,
    .run = run,
};
