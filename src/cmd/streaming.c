#include "cmd/streaming.h"

#include "bisect/windows.h"
#include "cmd/operand.h"
#include "cmd/resuming.h"
#include "lines/lines.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <malloc.h>
#include <math.h>
#include <unistd.h>

#define VARIABLE_MEMORY "NDBISECT_DIFF_MEMORY"

enum {
    MIB = 1 << 20,
    DEFAULT_LIMIT_MIB = 160,
    /* Experiments can do more with whole traces. */
    EXPERIMENTS_LIMIT_MIB = 512,
    /* The page of whole traces maps every step. */
    PAGE_LIMIT_MIB = 1024,
    QUIET_WEIGHT = 1024 * MIB, /* that is read whole without a word */
    LARGEST_WINDOW = 64 * MIB,
    /* Unless the user set a limit, traces in doubt are read whole if this part of the machine holds them. */
    MACHINE_SHARE = 4,
    LOOK_SHARE = 4
};

static bool find_limit(double *limit, int default_mib, struct error *error)
{
    const char *text = getenv(VARIABLE_MEMORY);
    char *end = NULL;
    *limit = MIB * (text && *text ? strtod(text, &end) : default_mib);
    if ((end && (end == text || *end)) || !isfinite(*limit) || *limit < 0)
        return FAIL(error, VARIABLE_MEMORY " must be a number of MiB, such as 4096, and is '%s'", text);
    return true;
}

bool streaming_limit(double *limit, struct error *error)
{
    return find_limit(limit, DEFAULT_LIMIT_MIB, error);
}

static void show_survey(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    progress_show("reading the traces: %" PRIu64 " of %" PRIu64 " files done", done, total);
}

static struct trace *read_window(const struct survey *survey, const struct selection *selection,
                                 struct error *error)
{
    struct trace *window = survey_window(survey, selection, error);
    if (window)
        lines_apply(window);
    return window;
}

static bool stream(struct comparison *comparison, const struct options *options, double limit,
                   const char **doubt, struct error *error)
{
    bool quiet = comparison->purpose.still_running;
    const struct bisect_options settings = {options->tolerance, quiet ? NULL : progress_stage,
                                            option_given(options, OPTION_HTML), quiet,
                                            .steps = (uint32_t)option_number(options, OPTION_FIRST_STEPS, 0)};
    struct trace *const *traces = comparison->traces;
    struct sectioning sectioning =
        windows_sectioning((const struct trace *[]){traces[SIDE_A], traces[SIDE_B]}, &settings, limit);
    struct shared_sites shared = {0};
    shared_sites_find(&shared, traces[SIDE_A], traces[SIDE_B]);
    uint32_t steps = quiet ? settings.steps : 0;
    struct survey surveys[SIDES] = {{traces[SIDE_A], sectioning, &shared, steps},
                                    {traces[SIDE_B], sectioning, &shared, steps}};
    /* The window with the first origin is kept while another is compared. */
    const struct window_source source = {surveys,
                                         (uint64_t)fmin(limit / 2, LARGEST_WINDOW),
                                         quiet || comparison->purpose.for_experiments,
                                         read_window,
                                         survey_find_write,
                                         survey_keys};
    /* Each block and window needs the memory that the last one freed, which is dear to get from the kernel.
     */
    mallopt(M_MMAP_THRESHOLD, LARGEST_WINDOW / 2);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_WINDOW);
    if (surveys_take(surveys, SIDES, quiet ? NULL : &(struct read_progress){show_survey}, error))
        comparison->finding = bisect_windows(&source, &settings, doubt, error);
    progress_clear();
    for (int side = 0; side < SIDES; side++)
        survey_free(&surveys[side]);
    map_free(&shared.keys);
    return comparison->finding || *doubt;
}

static bool limit_is_set(void)
{
    const char *limit = getenv(VARIABLE_MEMORY);
    return limit && *limit;
}

static bool may_read_whole(uint64_t bytes)
{
    return !limit_is_set() &&
           bytes / (uint64_t)sysconf(_SC_PAGESIZE) <= (uint64_t)sysconf(_SC_PHYS_PAGES) / MACHINE_SHARE;
}

static void add_doubt(struct finding *finding, const char *doubt, uint64_t mib)
{
    LIST_ADD(finding->reasons,
             arena_format(&finding->arena,
                          "%s; to compare the traces whole, set " VARIABLE_MEMORY "=%" PRIu64, doubt, mib));
    if (finding->verdict == VERDICT_IDENTICAL)
        finding->verdict = VERDICT_INCONCLUSIVE;
}

/* A rerun is recorded and checked in the steps around the origin. */
static bool suits_experiments(const struct finding *finding)
{
    return finding->verdict != VERDICT_DIVERGED ||
           (finding->steps > 0 && !finding->origins.items[0].in_helper &&
            (finding->extent.detail == DETAIL_STEP ||
             !(extent_filters_ops(&finding->extent) || finding->extent.texts[EXTENT_RANKS])));
}

/* Leaves the finding NULL if the traces are to be read whole. */
static bool try_windows(struct comparison *comparison, const char *const paths[SIDES],
                        const struct options *options, double limit, struct error *error)
{
    const char *obstacle = NULL;
    uint64_t weight = 0;
    for (int side = 0; side < SIDES; side++) {
        struct trace_operand operand = operand_split(&comparison->pool, paths[side]);
        obstacle = operand.region ? "a region is cut from its whole trace" : obstacle;
        comparison->traces[side] = trace_read_part(operand.directory, &comparison->pool, READ_NOTES, error);
        if (!comparison->traces[side])
            return false;
        weight += trace_weight(comparison->traces[side]);
    }
    /* A stored trace would be read again for each look at a running one. */
    if ((double)weight <= (comparison->purpose.still_running ? limit / LOOK_SHARE : limit))
        return true;
    if (!obstacle)
        obstacle = windows_obstacle(
            (const struct trace *[]){comparison->traces[SIDE_A], comparison->traces[SIDE_B]});
    if (!obstacle &&
        !(resuming_align(comparison, options, error) && stream(comparison, options, limit, &obstacle, error)))
        return false;
    if (comparison->finding && comparison->purpose.still_running)
        return true;
    if (!obstacle && comparison->purpose.for_experiments && option_number(options, OPTION_MAX_RUNS, 1) > 0 &&
        !suits_experiments(comparison->finding)) {
        obstacle = "experiments on this origin need all the ops before it";
        finding_free(comparison->finding);
        comparison->finding = NULL;
    }
    if (obstacle && (!comparison->finding || may_read_whole(weight))) {
        if ((weight > QUIET_WEIGHT || limit_is_set()) && !comparison->purpose.still_running)
            print_message("reading the traces whole, into about %" PRIu64 " MiB: %s", weight / MIB + 1,
                          obstacle);
        finding_free(comparison->finding);
        comparison->finding = NULL;
        return true;
    }
    if (obstacle)
        add_doubt(comparison->finding, obstacle, weight / MIB + 1);
    comparison_examine(comparison);
    return true;
}

bool comparison_stream(struct comparison *comparison, const char *a, const char *b,
                       const struct options *options, struct error *error)
{
    double limit;
    int default_mib = option_given(options, OPTION_HTML)    ? PAGE_LIMIT_MIB
                      : comparison->purpose.for_experiments ? EXPERIMENTS_LIMIT_MIB
                                                            : DEFAULT_LIMIT_MIB;
    if (!find_limit(&limit, default_mib, error) ||
        !try_windows(comparison, (const char *[]){a, b}, options, limit, error))
        return false;
    if (comparison->finding)
        return true;
    comparison_free(comparison);
    return comparison_run(comparison, a, b, options, error);
}
