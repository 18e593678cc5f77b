#include "bisect/by_name.h"

#include "bisect/conclusions.h"
#include "bisect/region_pair.h"
#include "bisect/settings.h"
#include "util/text.h"

enum {
    MOST_FINDINGS = 10
};

static bool has_tests(const struct trace *trace)
{
    return trace_count_regions(trace, REGION_OF_TEST) > 0;
}

/* --steps cuts a run short wherever it is, and a comparison of wholes allows for that. */
bool traces_pair_by_name(const struct trace *const traces[SIDES])
{
    const struct trace *a = traces[SIDE_A], *b = traces[SIDE_B];
    if (trace_is_paused(a) || trace_is_paused(b))
        return a->regions->all.count > 0 && b->regions->all.count > 0;
    return has_tests(a) && has_tests(b) && !trace_stopped_at_steps(a) && !trace_stopped_at_steps(b);
}

/* What all pairs come to. */
struct tally {
    struct finding *total;
    LIST(struct finding *) diverged;
    size_t left_out;
    struct by_name counts;
};

static void add_reason(struct finding *finding, const char *reason)
{
    if (!LIST_HAS_TEXT(finding->reasons, reason))
        finding_doubt(finding, "%s", reason);
}

/* What holds for every test is said of the first. */
static bool is_said(const struct finding *total, const char *reason)
{
    for (size_t i = 0; i < total->reasons.count; i++)
        if (strstr(total->reasons.items[i], reason))
            return true;
    return false;
}

static void count_in(struct tally *tally, struct finding *finding)
{
    struct finding *total = tally->total;
    const struct named_region *region = finding->by_name.regions[SIDE_A];
    bool one_is_empty = finding->ops[SIDE_A] == 0 || finding->ops[SIDE_B] == 0;
    /* Whichever test runs first fills a cache, or builds a fixture. */
    bool excused = one_is_empty && (!region || region->kind == REGION_OF_TEST);
    for (int side = 0; side < SIDES; side++) {
        total->ops[side] += finding->ops[side];
        total->unmatched[side] += excused ? finding->ops[side] : finding->unmatched[side];
    }
    total->matched += finding->matched;
    total->agreeing += finding->agreeing;
    total->steps += finding->steps;
    total->has_framework_ops |= finding->has_framework_ops;
    if (finding->largest_distance > total->largest_distance)
        total->largest_distance = finding->largest_distance;
    for (size_t i = 0; !excused && i < finding->reasons.count; i++)
        if (!tally->counts.of_tests || !is_said(total, finding->reasons.items[i]))
            add_reason(total,
                       region ? arena_format(&total->arena, "%s: %s", region->name, finding->reasons.items[i])
                              : finding->reasons.items[i]);
    tally->counts.without_ops += region && excused && finding->verdict != VERDICT_DIVERGED;
    tally->counts.diverged += region && finding->verdict == VERDICT_DIVERGED;
    tally->left_out += finding->verdict == VERDICT_DIVERGED && tally->diverged.count == MOST_FINDINGS;
    if (finding->verdict == VERDICT_DIVERGED && tally->diverged.count < MOST_FINDINGS)
        LIST_ADD(tally->diverged, finding);
    else
        finding_free(finding);
}

/* A test that fails in one run comes first, then one that fails in both. */
static int urgency(const struct named_region *a, const struct named_region *b)
{
    struct arena arena = {0};
    int failures = named_region_failed(&arena, a) + named_region_failed(&arena, b);
    arena_free(&arena);
    return failures == 0 ? 2 : failures - 1;
}

static void compare_all(struct tally *tally, const struct trace *const traces[SIDES],
                        const struct bisect_options *options)
{
    enum region_kind kind = tally->counts.of_tests ? REGION_OF_TEST : REGION_OF_USER;
    const struct named_region **partners = regions_pair(traces, kind, commands_equal(tally->total));
    for (int turn = 0; turn <= 2; turn++) {
        for (size_t i = 0; i < traces[SIDE_A]->regions->all.count; i++) {
            const struct named_region *a = &traces[SIDE_A]->regions->all.items[i];
            const struct named_region *b = partners[i];
            if (!b || urgency(a, b) != turn)
                continue;
            tally->counts.pairs++;
            tally->counts.one_failed |= turn < 2;
            if ((a->open || b->open) && !tally->counts.of_tests)
                add_reason(tally->total,
                           arena_format(&tally->total->arena, "the region %s is still open", a->name));
            count_in(tally, region_pair_compare(&(struct region_pair){traces, {a, b}, options},
                                                tally->diverged.count < MOST_FINDINGS));
        }
    }
    free(partners);
    for (int side = 0; side < SIDES; side++)
        tally->counts.only[side] = trace_count_regions(traces[side], kind) - tally->counts.pairs;
    /* Other tests bring other imports. */
    tally->counts.paused = trace_is_paused(traces[SIDE_A]) || trace_is_paused(traces[SIDE_B]);
    tally->counts.with_rest =
        !tally->counts.paused && tally->counts.only[SIDE_A] + tally->counts.only[SIDE_B] == 0;
    if (tally->counts.with_rest)
        count_in(tally, region_pair_bisect(&(struct region_pair){traces, {0}, options},
                                           ANY_ENDING | ONLY_UNMARKED, false));
}

static struct finding *name_origins(struct finding *finding)
{
    for (size_t i = 0; i < finding->origins.count; i++) {
        struct origin *origin = &finding->origins.items[i];
        const struct named_region *region = finding->by_name.regions[origin->at.side];
        origin->region = region ? region->name : NULL;
    }
    return finding;
}

/* The first divergence speaks for all, and takes the first origin of each other one. */
static struct finding *merge(struct tally *tally)
{
    struct finding *first = name_origins(tally->diverged.items[0]);
    for (size_t i = 1; i < tally->diverged.count; i++) {
        struct finding *other = name_origins(tally->diverged.items[i]);
        LIST_ADD(first->by_name.others, other);
        if (first->origins.count == MOST_FINDINGS) {
            first->origins_left_out++;
            continue;
        }
        LIST_ADD(first->origins, other->origins.items[0]);
        other->origins.items[0] = (struct origin){0};
    }
    first->origins_left_out += tally->left_out;
    finding_free(tally->total);
    return first;
}

static void doubt_total(struct finding *total, const struct by_name *counts)
{
    const char *noun = counts->of_tests ? "test" : "region";
    if (counts->pairs == 0)
        add_reason(total,
                   arena_format(&total->arena,
                                "the traces have no %s of the same name: `ndbisect show` lists them, and "
                                "`ndbisect diff A:NAME B:NAME` compares any two",
                                noun));
    else if (total->matched == 0 && total->reasons.count == 0)
        add_reason(total,
                   arena_format(&total->arena, "no %s that both traces have recorded an op in both", noun));
    total->verdict = total->reasons.count ? VERDICT_INCONCLUSIVE : VERDICT_IDENTICAL;
}

struct finding *bisect_by_name(const struct trace *const traces[SIDES], const struct bisect_options *options)
{
    if (options->steps && !trace_is_paused(traces[SIDE_A]) && !trace_is_paused(traces[SIDE_B]))
        return bisect(traces[SIDE_A], traces[SIDE_B], options);
    struct tally tally = {allocate(1, sizeof *tally.total)};
    struct finding *finding = tally.total;
    *finding = (struct finding){.tolerance = options->tolerance};
    tally.counts.of_tests = has_tests(traces[SIDE_A]) && has_tests(traces[SIDE_B]);
    /* A server's regions are whole however it ends. */
    unsigned extras = WITHOUT_PAUSE | (tally.counts.of_tests ? 0 : ANY_ENDING);
    for (int side = 0; side < SIDES; side++)
        finding->traces[side] = finding->by_name.excerpts[side] = trace_excerpt(traces[side], NULL, extras);
    settings_compare_runs(finding);
    doubt_traces(finding, 0);
    extents_meet(finding);
    compare_all(&tally, traces, options);
    if (tally.diverged.count > 0)
        finding = merge(&tally);
    else
        doubt_total(finding, &tally.counts);
    free(tally.diverged.items);

    memcpy(tally.counts.excerpts, finding->by_name.excerpts, sizeof tally.counts.excerpts);
    memcpy(tally.counts.regions, finding->by_name.regions, sizeof tally.counts.regions);
    tally.counts.others = finding->by_name.others;
    tally.counts.all = true;
    finding->by_name = tally.counts;
    return finding;
}

struct finding *bisect_test_first(const struct trace *const traces[SIDES], const char *test,
                                  const struct bisect_options *options)
{
    struct region_pair pair = {traces, {0}, options};
    for (int side = 0; test && side < SIDES; side++)
        pair.regions[side] = named_region_called(traces[side], test);
    if (test && (!pair.regions[SIDE_A] || !pair.regions[SIDE_B])) {
        struct finding *finding = allocate(1, sizeof *finding);
        *finding =
            (struct finding){.traces = {traces[SIDE_A], traces[SIDE_B]}, .verdict = VERDICT_INCONCLUSIVE};
        return finding;
    }
    struct finding *finding = test ? name_origins(region_pair_compare(&pair, true)) : NULL;
    if (finding && (finding->verdict == VERDICT_DIVERGED || finding->matched == 0))
        return finding;
    finding_free(finding);
    return bisect_by_name(traces, options);
}
