#include "cmd/against.h"

#include "bisect/by_name.h"
#include "cmd/experiments.h"
#include "cmd/streaming.h"
#include "cmd/workspace.h"
#include "explain/measure.h"
#include "explain/narrow.h"
#include "job/variables.h"
#include "report/terminal.h"
#include "trace/captures.h"
#include "util/text.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

/* Each look reads the whole trace, so the pauses grow with it. */
static const double shortest_pause = 0.2, pause_for_each_second = 4;

bool against_begin(struct against *against, struct options *options, struct error *error)
{
    struct comparison *comparison = &against->comparison;
    const struct trace *earlier = comparison->traces[SIDE_A] =
        trace_read_part(options->texts[OPTION_AGAINST], &comparison->pool, READ_NOTES, error);
    if (!earlier)
        return false;
    if (earlier->processes.count == 0)
        return FAIL(error, "%s holds no ops to compare with", earlier->path);
    struct extent extent;
    trace_extent(earlier, &extent);
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        if (extent.texts[i])
            setenv(extent_names[i].variable, extent.texts[i], false);
    long long steps = earlier->launches.count ? file_number(earlier->launches.items, "launch.steps", 0) : 0;
    if (!options->steps && steps > 0 && steps <= INT_MAX)
        options->steps = (long)steps;
    return true;
}

bool against_can_compare(const struct against *against, struct error *error)
{
    const struct trace *earlier = against->comparison.traces[SIDE_A];
    struct extent stored, own;
    trace_extent(earlier, &stored);
    if (!extent_from_environment(&own, error))
        return false;
    bool alike = (stored.detail == DETAIL_STEP) == (own.detail == DETAIL_STEP) &&
                 stored.first_step <= own.last_step && own.first_step <= stored.last_step;
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        alike &= i == EXTENT_DETAIL || i == EXTENT_WINDOW || texts_equal(stored.texts[i], own.texts[i]);
    const char *pins = trace_note(earlier, "env." VARIABLE_PIN), *own_pins = getenv(VARIABLE_PIN);
    if (alike && pins && *pins && !(own_pins && *own_pins))
        print_message("%s was recorded with --pin %s, and this run has no pins", earlier->path, pins);
    struct arena arena = {0};
    if (!alike)
        error_set(error, "a run with %s cannot be compared with %s, which was recorded with %s",
                  describe_extent_options(&arena, &own), earlier->path,
                  describe_extent_options(&arena, &stored));
    arena_free(&arena);
    return alike;
}

static bool matters(const struct finding *finding)
{
    const struct origin *first = finding->origins.items;
    return finding->verdict == VERDICT_DIVERGED && first->spread.reach >= REACH_RESULT;
}

/* Only finished steps are compared. Without steps, an op may still await its counterpart, so it takes two
 * looks. */
static bool look(struct against *against, const struct trace *live)
{
    const struct trace *earlier = against->comparison.traces[SIDE_A];
    uint32_t most = trace_finished_steps(earlier), steps = trace_finished_steps(live);
    if ((most > 0 && steps == 0) || traces_pair_by_name((const struct trace *[]){earlier, live}))
        return false;
    steps = steps < most ? steps : most;
    struct comparison comparison = {.purpose.still_running = true};
    struct options settings = {.given = TAKES(OPTION_FIRST_STEPS), .numbers[OPTION_FIRST_STEPS] = steps};
    struct error ignored;
    bool parted = comparison_stream(&comparison, earlier->path, live->path, &settings, &ignored) &&
                  matters(comparison.finding);
    against->stopped = parted && (steps > 0 || against->suspected);
    against->suspected = parted;
    against->steps = against->stopped ? steps : 0;
    comparison_free(&comparison);
    return against->stopped;
}

bool against_has_diverged(void *context)
{
    struct against *against = context;
    struct error error;
    double started = launcher_clock();
    if (started < against->next_look)
        return false;
    struct trace *live = trace_read_part(against->directory, &against->comparison.pool, READ_NOTES, &error);
    bool diverged = live && look(against, live);
    trace_free(live);
    double now = launcher_clock();
    against->next_look = now + fmax(shortest_pause, pause_for_each_second * (now - started));
    return diverged;
}

static void capture_in(struct lab *lab)
{
    const struct finding *finding = lab->finding;
    const struct origin *origin = finding->origins.items;
    const struct trace *trace = lab->traces[SIDE_A] = finding->traces[SIDE_B];
    struct error error;
    const struct recipe *recipe = lab->recipes[SIDE_A] = lab->recipes[SIDE_B] =
        recipe_load(lab->arena, trace, &error);
    if (!recipe)
        lab_caution(lab, "nothing was captured: %s", error.message);
    if (!recipe || !lab_may_rerun(lab))
        return;
    if (finding->streaming.used)
        recipe = recipe_with_window(lab->arena, recipe, origin->at.step - (origin->at.step > 0),
                                    origin->at.step + 1);
    uint64_t size = lab->options.capture_size;
    const char *const variables[] = {
        arena_format(lab->arena, VARIABLE_CAPTURE "=%s",
                     subject_selector(lab->arena, trace, &origin->subject, SIDE_B, false, size)),
        arena_format(lab->arena, VARIABLE_CAPTURE_SIZE "=%" PRIu64, size), NULL};
    const struct rerun *rerun =
        lab_rerun(lab, &(struct rerun_request){recipe, "capturing the origin", (long)origin->at.step + 2,
                                               .observing = variables});
    if (rerun && lab_reproduces(lab, trace, rerun, origin) && captures_exist(rerun->trace))
        lab_caution(lab,
                    "a rerun captured the op's tensors in %s/" CAPTURE_FOLDER "; that is your program's data",
                    rerun->directory);
}

/* Standard output is the command's. */
static int report(const struct against *against, const struct options *options)
{
    dup2(STDERR_FILENO, STDOUT_FILENO);
    bool kept = !against->temporary || against->comparison.finding->verdict != VERDICT_IDENTICAL;
    int status = comparison_report(&against->comparison, options,
                                   &(struct check_summary){2, kept ? against->directory : NULL});
    fflush(stdout);
    return status == EXIT_TROUBLE ? EXIT_LAUNCH_FAILED : status;
}

static int capture_and_report(struct against *against, const struct options *options)
{
    struct workspace workspace;
    struct error error;
    struct lab lab;
    if (!workspace_open(&workspace, NULL, &error)) {
        print_message("%s", error.message);
        return report(against, options);
    }
    const struct lab_options lab_options = experiment_options(options, workspace.path);
    lab_open(&lab, against->comparison.finding, &against->comparison.pool, &lab_options);
    capture_in(&lab);
    rmdir(workspace.path);
    int status = report(against, options);
    experiments_end(&lab);
    return status;
}

int against_conclude(struct against *against, const struct options *options)
{
    struct options settings = *options;
    struct error error;
    if (against->steps) {
        settings.given |= TAKES(OPTION_FIRST_STEPS);
        settings.numbers[OPTION_FIRST_STEPS] = against->steps;
    }
    if (against->stopped)
        print_message("stopped the command, which has parted from %s", options->texts[OPTION_AGAINST]);
    against_free(against);
    against->comparison.purpose =
        (struct purpose){.for_experiments = true, .may_have_resumed = true, .is_gate = true};
    if (!comparison_stream(&against->comparison, options->texts[OPTION_AGAINST], against->directory,
                           &settings, &error)) {
        print_message("%s", error.message);
        return EXIT_LAUNCH_FAILED;
    }
    struct finding *finding = against->comparison.finding;
    /* What it would have done later is not known. */
    if (against->stopped && finding->verdict == VERDICT_IDENTICAL) {
        finding->verdict = VERDICT_INCONCLUSIVE;
        LIST_ADD(finding->reasons,
                 "the command was stopped for a difference that its finished trace does not show");
    }
    /* A rerun can be stopped only at a step. */
    bool capturable = finding->verdict == VERDICT_DIVERGED && !finding->origins.items[0].subject.obstacle &&
                      !finding->traces[SIDE_B]->whole && (!against->stopped || against->steps > 0);
    return capturable && option_number(options, OPTION_MAX_RUNS, 1) > 0 ? capture_and_report(against, options)
                                                                        : report(against, options);
}

void against_free(struct against *against)
{
    comparison_free(&against->comparison);
}
