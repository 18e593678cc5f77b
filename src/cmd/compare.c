#include "cmd/compare.h"

#include "bisect/bisect.h"
#include "explain/measure.h"
#include "lines/lines.h"
#include "report/page.h"
#include "report/terminal.h"

static void show_reading(void *path, uint64_t done, uint64_t total)
{
    progress_show("reading %s: %.0f%%", (const char *)path, total ? 100.0 * (double)done / (double)total : 0);
}

struct trace *read_with_progress(const char *path, struct pool *pool, struct error *error)
{
    struct trace *trace = trace_read(path, pool, &(struct read_progress){show_reading, (void *)path}, error);
    if (trace)
        lines_apply(trace);
    progress_clear();
    return trace;
}

static void show_stage(const char *stage)
{
    progress_show("%s", stage);
}

bool comparison_run(struct comparison *comparison, const char *a, const char *b,
                    const struct options *options, struct error *error)
{
    for (int side = 0; side < SIDES; side++)
        if (!(comparison->traces[side] =
                  read_with_progress(side == SIDE_A ? a : b, &comparison->pool, error)))
            return false;
    comparison->finding =
        bisect(comparison->traces[SIDE_A], comparison->traces[SIDE_B],
               &(struct bisect_options){options->tolerance, show_stage, option_given(options, OPTION_HTML)});
    measure_finding(comparison->finding);
    progress_clear();
    return true;
}

int comparison_report(const struct comparison *comparison, const struct options *options,
                      const struct check_summary *check)
{
    static const int statuses[] = {[VERDICT_IDENTICAL] = EXIT_IDENTICAL,
                                   [VERDICT_DIVERGED] = EXIT_DIVERGED,
                                   [VERDICT_INCONCLUSIVE] = EXIT_TROUBLE};
    (option_given(options, OPTION_JSON) ? report_print_json : report_print_text)(comparison->finding, check);
    struct error error;
    if (option_given(options, OPTION_HTML) &&
        !page_write(options->texts[OPTION_HTML], comparison->finding, check, &error)) {
        print_message("%s", error.message);
        return EXIT_TROUBLE;
    }
    return statuses[comparison->finding->verdict];
}

void comparison_free(struct comparison *comparison)
{
    finding_free(comparison->finding);
    for (int side = 0; side < SIDES; side++)
        trace_free(comparison->traces[side]);
    pool_free(&comparison->pool);
    *comparison = (struct comparison){0};
}
