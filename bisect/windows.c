#include "bisect/scan.h"

enum {
    /* For writers that a window lacks. Each may read a whole file. */
    MOST_SEARCHES = 12
};

static int higher(int a, int b)
{
    return a > b ? a : b;
}

static struct finding *compare_window(struct scan *scan, struct window *window)
{
    struct trace *traces[SIDES] = {0};
    for (int side = 0; side < SIDES && (side == SIDE_A || traces[SIDE_A]); side++)
        traces[side] = scan->source->read(&scan->source->surveys[side], &scan->wanted[side], scan->error);
    if (!traces[SIDE_B]) {
        trace_free(traces[SIDE_A]);
        return NULL;
    }
    window->counts = (struct op_counts){0};
    if (scan->slide.used)
        slide_cut(scan, traces, window);
    window->agreeing_in_lead = 0;
    window->step_limit = UINT32_MAX;
    window->tier = window->tier_before = window->tier_after = NO_TIER;
    window->lost_count = 0;
    window->unjoined = false;
    struct bisect_options options = *scan->options;
    options.window = window;
    options.progress = NULL;
    options.overview &= !scan->only_counts;
    window->lone = scan->slide.used || scan->sectioning->by_round ? &scan->lone : NULL;
    window->course = &scan->course;
    options.cut_short |= window->core[SIDE_A].end != UINT64_MAX;
    struct finding *finding = bisect(traces[SIDE_A], traces[SIDE_B], &options);
    memcpy(finding->by_name.excerpts, traces, sizeof traces);
    finding->streaming = (struct streaming){true, window->first_step, window->end_step};
    return finding;
}

static bool searched(const struct window *earlier, const struct lost_write *lost)
{
    for (size_t i = 0; i < earlier->lost_count && i < MOST_LOST_WRITES; i++)
        if (earlier->lost[i].side == lost->side && earlier->lost[i].process == lost->process &&
            earlier->lost[i].storage == lost->storage)
            return true;
    return false;
}

/* A differing input may have been written long before. Then the window is read again, with that step or op.
 */
static struct finding *compare_with_writers(struct scan *scan, struct window *window)
{
    for (struct window earlier = {0};; earlier = *window) {
        struct finding *finding = compare_window(scan, window);
        if (!finding || (scan->tier != NO_TIER && window->tier <= scan->tier))
            return finding;
        bool grown = false, unknown = window->lost_count > MOST_LOST_WRITES;
        for (size_t i = 0; i < window->lost_count && i < MOST_LOST_WRITES; i++) {
            const struct lost_write *lost = &window->lost[i];
            if (searched(&earlier, lost))
                continue;
            if (scan->searches++ >= MOST_SEARCHES) {
                unknown = true;
                grown = false;
                break;
            }
            uint64_t found = scan->source->find_write(&scan->source->surveys[lost->side], lost->process,
                                                      lost->storage, window->unbroken[lost->side]);
            struct ranges *own = &scan->wanted[lost->side].positions;
            if (found == UINT64_MAX || ranges_meet(own, range_at(found)))
                continue;
            grown = true;
            /* Once windows slide, the two runs' positions are no longer the same. */
            if (scan->slide.windows > 0)
                ranges_add(own, range_at(found));
            else
                scan_want(scan, range_at(found));
        }
        if (!grown) {
            if (unknown)
                window->tier_before = higher(window->tier_before, higher(window->tier, REACH_NONE));
            return finding;
        }
        finding_free(finding);
    }
}

/* What came in from the system may have done so long before an op reads it. Reading that for every window
 * would take too long, so the one whose origin is to be shown is read again. */
static struct finding *compare_with_sources(struct scan *scan, struct window *window)
{
    struct finding *finding = compare_with_writers(scan, window);
    if (!finding || !finding->origins.count || window->tier <= scan->tier || !window->unbroken[SIDE_A] ||
        finding->origins.items[0].kind == ORIGIN_COMPUTED)
        return finding;
    int tier_before = window->tier_before;
    for (int side = 0; side < SIDES; side++)
        scan->wanted[side].inflows_of_rank = finding->origins.items[0].at.process->rank + 1;
    finding_free(finding);
    finding = compare_window(scan, window);
    for (int side = 0; side < SIDES; side++)
        scan->wanted[side].inflows_of_rank = 0;
    window->tier_before = tier_before;
    return finding;
}

static void take_finding(struct scan *scan, struct finding *finding, const struct window *window)
{
    bool best = scan->tier == NO_TIER || window->tier > scan->tier;
    scan_count(scan, window, best ? finding : NULL);
    scan->unjoined |= best && window->unjoined;
    if (window->needs_all_messages)
        scan->obstacle =
            "some of MPI's messages may be timings or addresses, which takes the whole run to tell";
    scan_gather(scan, finding);
    /* What follows the core will have a window of its own, and is in doubt only if that finds nothing. */
    if (window->tier_after != NO_TIER && scan->late_step == 0)
        scan->late_step = window->end_step;
    if (window->tier_before > higher(scan->tier, scan->unsure_tier)) {
        scan->unsure_tier = window->tier_before;
        scan->unsure_step = window->first_step;
    }
    if (!best) {
        finding_free(finding);
        return;
    }
    if (scan->tier != NO_TIER) {
        const struct streaming *earlier = &scan->best->streaming;
        finding->streaming.outranks = true;
        finding->streaming.outranked_step =
            earlier->outranks ? earlier->outranked_step : scan->best->origins.items[0].at.step;
    }
    finding_free(scan->best);
    scan->best = finding;
    scan->best_adrift = scan->slide.adrift;
    scan->tier = finding->origins.count ? window->tier : NO_TIER;
}

/* Once the weights differ, so does all that follows. Only the last loss is still of interest. */
static bool take_last_loss(struct scan *scan)
{
    struct window window;
    scan->only_counts = true;
    scan_plan_ending(scan, scan->best->steps, &window);
    struct finding *ending = compare_window(scan, &window);
    for (size_t i = 0; ending && i < scan->best->origins.count; i++) {
        struct spread *spread = &scan->best->origins.items[i].spread;
        for (size_t j = 0;
             j < ending->origins.count && spread->reach == REACH_WEIGHTS && spread->loss_step >= 0; j++) {
            const struct spread *later = &ending->origins.items[j].spread;
            if (later->last_loss_step > spread->last_loss_step) {
                spread->last_loss_step = later->last_loss_step;
                memcpy(spread->last_loss, later->last_loss, sizeof spread->last_loss);
            }
        }
    }
    bool read = ending != NULL;
    finding_free(ending);
    return read;
}

static void announce(const struct scan *scan, uint64_t first)
{
    struct arena arena = {0};
    if (scan->options->progress)
        scan->options->progress(arena_format(&arena, "comparing ops: %zu%%",
                                             100 * section_at(scan->sectioning, first) / scan->end));
    arena_free(&arena);
}

/* Whether no later origin could rank first. */
static bool is_settled(const struct scan *scan)
{
    const struct survey *surveys = scan->source->surveys;
    bool has_weights =
        sectioning_has_steps(scan->sectioning) || surveys[SIDE_A].trains || surveys[SIDE_B].trains;
    return higher(scan->tier, scan->unsure_tier) >= (has_weights ? REACH_WEIGHTS : REACH_RESULT);
}

static void forget_harmless(struct scan *scan)
{
    if (scan->tier == NO_TIER) {
        finding_free(scan->best);
        scan->best = NULL;
    }
}

/* Two such ops that lay in different windows would have been paired in the whole traces. */
static bool both_have_lone_ops(const struct map *lone)
{
    for (size_t i = 0; i < lone->capacity; i++)
        if ((uintptr_t)lone->entries[i].value == (1U << SIDES) - 1)
            return true;
    return false;
}

static bool slide_windows(struct scan *scan, struct window window)
{
    struct slide *slide = &scan->slide;
    for (;; slide_on(scan, &window)) {
        forget_harmless(scan);
        announce(scan, slide->starts[SIDE_A]);
        struct finding *finding = compare_with_sources(scan, &window);
        if (!finding)
            return false;
        bool comparable = finding->matched > 0;
        take_finding(scan, finding, &window);
        if (slide->last || !comparable || is_settled(scan)) {
            course_note(&scan->course, slide->last ? scan->stop : window.core[SIDE_A].end, scan->stop,
                        COURSE_UNCOMPARED);
            scan->best->streaming.unpaired_rest = !slide->whole || both_have_lone_ops(&scan->lone);
            return true;
        }
    }
}

/* Once the answer is known, what is left of a section is read only to count its ops. */
static bool count_window(struct scan *scan, struct window *window)
{
    scan->only_counts = true;
    course_note(&scan->course, window->first_step, window->end_step, COURSE_UNCOMPARED);
    struct finding *finding = compare_window(scan, window);
    scan_count(scan, window, NULL);
    finding_free(finding);
    return finding != NULL;
}

/* Where the runs' rounds are not the same, neither are the places of cuts between them. */
static bool cuts_at_same_places(const struct scan *scan, const struct window *window)
{
    const struct ranges *held = &scan->wanted->positions;
    uint64_t end = held->items[held->count - 1].end;
    return end <= scan->rounds_part || (end >= scan->stop && window->unbroken[SIDE_A] <= scan->rounds_part);
}

static void leave_unpaired(struct scan *scan, uint64_t first)
{
    if (!scan->best)
        return;
    struct streaming *streaming = &scan->best->streaming;
    if (!sectioning_has_steps(scan->sectioning))
        streaming->unpaired_rest = true;
    else if (!streaming->unpaired_from)
        streaming->unpaired_from = (uint32_t)first;
}

static bool scan_windows(struct scan *scan)
{
    bool comparable = true;
    for (uint64_t first = section_start(scan->sectioning, scan->start); first < scan->stop || !scan->best;) {
        size_t section = section_at(scan->sectioning, first);
        bool whole =
            first == section_start(scan->sectioning, section) && !(scan->limited && section + 1 == scan->end);
        if (!scan->suspect[section] || !comparable || (is_settled(scan) && whole)) {
            if (scan->suspect[section] && comparable)
                leave_unpaired(scan, first);
            scan_pass(scan, section);
            first = section_start(scan->sectioning, section + 1);
            continue;
        }
        if (is_settled(scan) && scan->sectioning->by_round) {
            leave_unpaired(scan, first);
            course_note(&scan->course, first, scan->stop, COURSE_UNCOMPARED);
            break;
        }
        announce(scan, first);
        struct window window;
        bool slides = scan->sectioning->by_order &&
                      scan_forward(scan, first, scan->source->window_bytes, false) < scan->stop;
        first = scan_plan(scan, first, &window);
        if (is_settled(scan)) {
            if (!count_window(scan, &window))
                return false;
            continue;
        }
        if (!cuts_at_same_places(scan, &window))
            scan->obstacle = "the runs call other collectives of MPI";
        if (scan->obstacle)
            return false;
        forget_harmless(scan);
        if (slides && slide_begin(scan, &window))
            return slide_windows(scan, window);
        struct finding *finding = compare_with_sources(scan, &window);
        if (!finding)
            return false;
        comparable = finding->matched > 0;
        take_finding(scan, finding, &window);
        scan_limit(scan, window.step_limit);
    }
    if (!scan->best)
        return false;
    return scan->tier != REACH_WEIGHTS || scan->best->streaming.end_step >= scan->stop ||
           !sectioning_has_steps(scan->sectioning) || take_last_loss(scan);
}

/* An op whose inputs agree and whose outputs do not is an origin whatever the windows lack. */
static bool may_be_mispaired(const struct scan *scan)
{
    const struct slide *slide = &scan->slide;
    if (scan->tier == NO_TIER)
        return (slide->used && (scan->late_step || !slide->whole)) || both_have_lone_ops(&scan->lone);
    const struct origin *origin = scan->best->origins.items;
    return (origin->in_one_run && both_have_lone_ops(&scan->lone)) ||
           (origin->kind != ORIGIN_COMPUTED && slide->used &&
            (scan->best_adrift || slide_leaves_differences(scan)));
}

static const char *describe_doubt(const struct scan *scan)
{
    struct arena *arena = &scan->best->arena;
    if (scan->unsure_tier != NO_TIER && scan->unsure_tier >= scan->tier)
        return arena_format(arena,
                            "a difference that matters %s began in steps that were not in memory with it",
                            !sectioning_has_steps(scan->sectioning)
                                ? "later"
                                : arena_format(arena, "from step %u on", scan->unsure_step));
    if (may_be_mispaired(scan))
        return "the runs have no steps, and their ops could not all be paired a part at a time";
    if (scan->late_step && scan->tier == NO_TIER)
        return arena_format(arena,
                            "whether a difference after step %u matters depends on how many steps are "
                            "in memory with it",
                            scan->late_step - 1);
    return NULL;
}

/* Whether the answer may owe something to the ops of helpers that no window had. */
static bool needs_whole_helpers(const struct scan *scan, const char *doubt)
{
    return doubt || scan->unjoined || (scan->helpers_cut && scan->tier < REACH_WEIGHTS);
}

static void scan_free(struct scan *scan)
{
    map_free(&scan->lone);
    free(scan->suspect);
    free(scan->spared_bytes);
    for (int side = 0; side < SIDES; side++)
        free(scan->wanted[side].positions.items);
    map_free(&scan->helpers);
    free(scan->gathered.reasons.items);
    free(scan->gathered.warnings.items);
    arena_free(&scan->gathered.arena);
}

static const char *find_mpi_obstacle(const struct survey surveys[SIDES])
{
    if (!survey_is_in_step(&surveys[SIDE_A]) || !survey_is_in_step(&surveys[SIDE_B]))
        return "MPI's messages are under way at the places where the runs would be cut";
    /* Whether a process runs a framework decides what its messages of plain bytes count for. */
    if (surveys->sectioning.by_round && (surveys[SIDE_A].has_framework || surveys[SIDE_B].has_framework))
        return "they have MPI and a framework, but no steps";
    return NULL;
}

/* Whether `best` is the answer. `doubt` is as of bisect_windows. */
static bool scan_all(struct scan *scan, const char **doubt)
{
    const struct survey *surveys = scan->source->surveys;
    if (!scan_windows(scan) || scan->obstacle) {
        *doubt = scan->obstacle;
        return false;
    }
    scan_total(scan);
    scan->best->streaming.unpaired_rest |= scan->helpers_cut && !scan->best->streaming.unpaired_from;
    *doubt = describe_doubt(scan);
    if (!*doubt || !traces_use_mpi(surveys[SIDE_A].trace, surveys[SIDE_B].trace))
        return true;
    *doubt = "a difference in an MPI job matters only long after it began";
    return false;
}

struct finding *bisect_windows(const struct window_source *source, const struct bisect_options *options,
                               const char **doubt, struct error *error)
{
    if ((*doubt = find_mpi_obstacle(source->surveys)))
        return NULL;
    for (bool may_abridge = !source->whole_helpers;; may_abridge = false) {
        struct scan scan = {source, options,         &source->surveys->sectioning,
                            error,  .tier = NO_TIER, .unsure_tier = NO_TIER};
        scan_begin(&scan);
        bool abridged = may_abridge && scan_abridge_helpers(&scan), done = scan_all(&scan, doubt);
        bool again = abridged && needs_whole_helpers(&scan, *doubt);
        scan_free(&scan);
        if (done && !again)
            return scan.best;
        finding_free(scan.best);
        if (!done)
            return NULL;
    }
}
