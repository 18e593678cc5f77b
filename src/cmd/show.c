/* ndbisect show */
#include "cmd/compare.h"
#include "cmd/operand.h"
#include "cmd/showing.h"
#include "report/terminal.h"

static bool file_whole(const struct trace_file *file, bool tell)
{
    if (file->damage && tell)
        print_message("the file %s %s", file->name, file->damage);
    return !file->damage;
}

static bool trace_whole(const struct trace *trace, bool tell)
{
    bool whole = true;
    for (size_t i = 0; i < trace->launches.count; i++)
        whole &= file_whole(&trace->launches.items[i], tell);
    for (size_t i = 0; i < trace->processes.count; i++)
        whole &= file_whole(&trace->processes.items[i], tell);
    return whole;
}

/* What other threads finished while one was writing its last op is listed, though never compared. */
static void take_ops_beyond(struct trace *trace)
{
    for (size_t i = 0; i < trace->processes.count; i++) {
        struct trace_file *process = &trace->processes.items[i];
        for (; process->ops_beyond > 0; process->ops_beyond--) {
            bool region = op_is_region(&process->ops.items[process->ops.count++]);
            process->region_count += region;
            trace->region_count += region;
            trace->op_count += !region;
        }
    }
}

static int run(const struct options *options)
{
    const uint64_t listing =
        TAKES(OPTION_OPS) | TAKES(OPTION_STEP) | TAKES(OPTION_OP) | TAKES(OPTION_LAYER) | TAKES(OPTION_RANK);
    if (options->operand_count != 1)
        return usage_error(&command_show, "show takes one trace directory");

    struct showing showing = {0};
    struct error error;
    struct trace_operand operand = operand_split(&showing.pool, options->operands[0]);
    const struct op_filter *filter = options->given & listing ? &options->filter : NULL;
    showing_read(&showing, operand.directory, operand.region != NULL, filter, &error);
    struct trace *whole = showing.trace, *trace = whole;
    if (whole && operand.region) {
        const struct named_region *region = operand_region(whole, operand.region, &error);
        trace = region ? trace_excerpt(whole, region, 0) : NULL;
    }
    if (trace && trace == whole)
        take_ops_beyond(trace);
    int status = 0;
    if (!trace || !take_attempt(trace, options->attempts[0], &error))
        status = report_trouble(options, error.message);
    else if (option_given(options, OPTION_JSON))
        listing_print_json(trace, filter);
    else
        listing_print_text(trace, filter);
    /* The summary names any damage, but a list of ops would just end early. */
    if (trace && !trace_whole(trace, filter != NULL))
        status = EXIT_TROUBLE;
    if (trace != whole)
        trace_free(trace);
    showing_free(&showing);
    return status;
}

const struct command command_show = {
    .name = "show",
    .usage = "[OPTION]... DIR[:REGION]",
    .summary = "Show what a trace holds: the run, its coverage, or its ops",
    .details = "Exits with 0, or with 2 if the trace cannot be read, or only in part.\n\n"
               "Examples:\n"
               "  ndbisect show run-a\n"
               "  ndbisect show run-a --step 3 --layer blocks.0.attn\n",
    .options = TAKES(OPTION_OPS) | TAKES(OPTION_STEP) | TAKES(OPTION_OP) | TAKES(OPTION_LAYER) |
               TAKES(OPTION_RANK) | TAKES(OPTION_ATTEMPT) | TAKES(OPTION_JSON),
    .trouble = EXIT_TROUBLE,
    .run = run,
};
