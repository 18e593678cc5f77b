#include "bisect/region_pair.h"

struct finding *region_pair_bisect(const struct region_pair *pair, unsigned extras, bool with_outcomes)
{
    struct trace *excerpts[SIDES];
    struct bisect_options options = *pair->options;
    options.cut_short = pair->outcomes_differ;
    for (int side = 0; side < SIDES; side++)
        excerpts[side] = trace_excerpt(pair->traces[side], pair->regions[side], extras);
    if (with_outcomes)
        outcomes_add_ops(excerpts);
    struct finding *finding = bisect(excerpts[SIDE_A], excerpts[SIDE_B], &options);
    for (int side = 0; side < SIDES; side++) {
        finding->by_name.excerpts[side] = excerpts[side];
        finding->by_name.regions[side] = pair->regions[side];
        finding->ops[side] -= with_outcomes && finding->ops[side] > 0;
    }
    finding->matched -= with_outcomes && finding->matched > 0;
    for (size_t i = 0; with_outcomes && i < finding->origins.count; i++)
        outcomes_describe(finding, &finding->origins.items[i]);
    return finding;
}

static struct finding *prefer_divergence(struct finding *plain, struct finding *wider)
{
    bool better = wider->verdict == VERDICT_DIVERGED;
    finding_free(better ? plain : wider);
    return better ? wider : plain;
}

/* What two regions of one run find in memory is that run's history, and not two of them to compare. */
static bool have_own_histories(const struct region_pair *pair)
{
    return pair->traces[SIDE_A] != pair->traces[SIDE_B] && pair->regions[SIDE_A] && pair->regions[SIDE_B] &&
           pair->regions[SIDE_A]->name == pair->regions[SIDE_B]->name;
}

/* With two seeds every draw differs, and earlier ones are no more to blame than this one. */
static bool draws_with_one_seed(const struct origin *origin)
{
    const struct traced_op *a = origin->at.op, *b = origin->counterpart.op;
    for (uint32_t i = 0; b && i < a->operand_count && i < b->operand_count; i++)
        if (a->operands[i].form->role == ROLE_GENERATOR)
            return a->operands[i].digest.high == b->operands[i].digest.high;
    return false;
}

struct finding *region_pair_compare(struct region_pair *pair, bool in_depth)
{
    struct arena arena = {0};
    const char *a = region_outcome(&arena, pair->regions[SIDE_A]),
               *b = region_outcome(&arena, pair->regions[SIDE_B]);
    pair->outcomes_differ |= a && b && strcmp(a, b) != 0;
    arena_free(&arena);

    unsigned extras = have_own_histories(pair) ? WITH_EARLIER_INFLOWS : 0;
    struct finding *finding = region_pair_bisect(pair, extras, false);
    /* The first op to read a value from before the region is only its messenger. */
    if (in_depth && extras && finding->origins.count && finding->origins.items[0].kind != ORIGIN_COMPUTED &&
        !trace_is_paused(pair->traces[SIDE_A]) && !trace_is_paused(pair->traces[SIDE_B])) {
        finding = prefer_divergence(finding, region_pair_bisect(pair, extras | WITH_ANCESTORS, false));
        if (draws_with_one_seed(finding->origins.items))
            finding = prefer_divergence(
                finding, region_pair_bisect(pair, extras | WITH_ANCESTORS | WITH_EARLIER_DRAWS, false));
    }
    if (pair->outcomes_differ && finding->verdict != VERDICT_DIVERGED)
        finding = prefer_divergence(finding, region_pair_bisect(pair, extras, true));
    for (size_t i = 0; in_depth && i < finding->origins.count; i++)
        blame_earlier_tests(finding, &finding->origins.items[i]);
    return finding;
}

struct finding *bisect_regions(const struct trace *const traces[SIDES],
                               const struct named_region *const regions[SIDES],
                               const struct bisect_options *options)
{
    const struct named_region *a = regions[SIDE_A], *b = regions[SIDE_B];
    struct finding *finding = region_pair_compare(&(struct region_pair){traces, {a, b}, options}, true);
    if (finding->verdict == VERDICT_DIVERGED)
        return finding;
    if (a && b && a != b && named_regions_share_ops(a, b)) {
        finding_doubt(finding,
                      "the regions were open at the same time, so some ops are in both and equal themselves: "
                      "mark them one after the other");
        finding->verdict = VERDICT_INCONCLUSIVE;
    }
    if ((a && a->older_worker) || (b && b->older_worker))
        LIST_ADD(finding->explanation.cautions,
                 "a worker process was started before the regions, so its ops are in "
                 "neither: pass what it returns to ndbisect.record");
    return finding;
}

struct finding *bisect_outcomes(const struct trace *const traces[SIDES], const struct bisect_options *options)
{
    const struct region_pair pair = {traces, {0}, options, true};
    struct finding *finding = region_pair_bisect(&pair, ANY_ENDING, false);
    if (finding->verdict != VERDICT_DIVERGED)
        finding = prefer_divergence(finding, region_pair_bisect(&pair, ANY_ENDING, true));
    finding->by_name.one_failed = true;
    if (finding->verdict == VERDICT_IDENTICAL) {
        finding_doubt(finding, "one run failed and the other did not, though no recorded op differs");
        finding->verdict = VERDICT_INCONCLUSIVE;
    }
    return finding;
}
