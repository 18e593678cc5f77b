/* A test or a command that passes in one run and fails in the other, though no recorded op differs. */
#include "bisect/by_name.h"
#include "trace/coverage.h"
#include "trace/describe.h"
#include "util/hash.h"

static const char outcome_op[] = "outcome";

static const struct other_outcome {
    const char *name, *evidence, *next;
} other_outcomes[] = {
    {"unfinished", "the test's process ended before the test did, in only",
     "read that run's output for a crash, an exit or a time limit; `ndbisect show DIR:TEST` lists the ops "
     "that it finished"},
    {"skipped", "the test was skipped in only",
     "give both runs what the test needs; `pytest -rs` prints the reason"},
};

const char *region_outcome(struct arena *arena, const struct named_region *region)
{
    if (!region || region->kind != REGION_OF_TEST)
        return NULL;
    if (region->open)
        return region->marker->state.ending == ENDING_BY_JOB ? NULL : "unfinished";
    return named_region_fact(arena, region, AT_END, REGION_OUTCOME);
}

/* Of the failure, or else of the test. */
static const struct call_site *find_site(struct trace *const excerpts[SIDES])
{
    struct trace *keeper = excerpts[SIDE_A];
    struct call_site *site = arena_allocate(&keeper->arena, 1, sizeof *site);
    const char *place = NULL;
    for (int i = 0; i < 2 * SIDES && !place; i++)
        if (excerpts[i % SIDES]->region)
            place = named_region_fact(&keeper->arena, excerpts[i % SIDES]->region,
                                      i < SIDES ? AT_END : AT_BEGINNING,
                                      i < SIDES ? REGION_FAILED_AT : REGION_TEST);
    const char *colon = place ? strrchr(place, ':') : NULL;
    if (colon)
        site->frames[site->frame_count++] =
            (struct frame){pool_intern(keeper->pool, place, (size_t)(colon - place)), "",
                           (int)strtol(colon + 1, NULL, 10), true};
    return site;
}

/* The process that marked the test; of a command, the last one that failed. */
static size_t find_process(struct trace *const excerpts[SIDES], enum side side)
{
    size_t found = 0;
    for (size_t i = 0; i < excerpts[side]->processes.count; i++) {
        if (excerpts[side]->region) {
            found =
                excerpts[side]->processes.items[i].name == excerpts[side]->region->marker->name ? i : found;
            continue;
        }
        for (int other = 0; other < SIDES; other++)
            if (i < excerpts[other]->whole->processes.count &&
                excerpts[other]->whole->processes.items[i].state.status)
                found = i;
    }
    return found;
}

void outcomes_add_ops(struct trace *const excerpts[SIDES])
{
    static const int64_t no_shape[1];
    static const struct form form = {"outcome",           no_shape,     no_shape, 1, 0, 1, ROLE_TENSOR,
                                     .dtype = DTYPE_BOOL, .dense = true};
    const struct op_info info = {outcome_op, .site = find_site(excerpts), .kind = OP_EXPORT,
                                 .phase = PHASE_FORWARD};
    const struct op_info *shared = arena_copy(&excerpts[SIDE_A]->arena, &info, sizeof info);
    if (excerpts[SIDE_A]->processes.count == 0 || excerpts[SIDE_B]->processes.count == 0)
        return;
    struct trace_file *processes[SIDES];
    uint32_t step = UINT32_MAX;
    for (int side = 0; side < SIDES; side++) {
        processes[side] = &excerpts[side]->processes.items[find_process(excerpts, side)];
        step = process_steps(processes[side]) < step ? process_steps(processes[side]) : step;
    }
    for (int side = 0; side < SIDES; side++) {
        struct trace_file *process = processes[side];
        const struct operand operand = {&form, .digest = {(uint64_t)side}};
        uint32_t thread = process->ops.count ? process->ops.items[0].thread : 0;
        LIST_ADD(process->ops,
                 (struct traced_op){shared, arena_copy(&excerpts[side]->arena, &operand, sizeof operand),
                                    NULL, UINT64_MAX, 1, step, thread});
        excerpts[side]->op_count++;
    }
}

/* With no op to name, the call that let the difference in is where the runs part. */
static void move_to_entry(struct finding *finding, struct origin *origin, const struct inflow *inflow)
{
    struct op_info info = *origin->at.op->info;
    struct traced_op op = *origin->at.op;
    info.name = inflow->call;
    info.site = inflow->site;
    op.info = arena_copy(&finding->arena, &info, sizeof info);
    origin->at.op = origin->counterpart.op = arena_copy(&finding->arena, &op, sizeof op);
}

bool origin_has_entry(const struct origin *origin)
{
    for (size_t i = 0; origin->entries.count > 0 && i < origin->evidence.count; i++)
        if (strcmp(origin->evidence.items[i], origin->entries.items[0].text) == 0)
            return true;
    return false;
}

void outcomes_describe(struct finding *finding, struct origin *origin)
{
    if (origin->at.op->info->name != outcome_op)
        return;
    origin->of_outcome = true;
    origin->inputs = origin->output = NULL;
    const char *quiet = finding->matched > 0 ? "no recorded op differs" : "no op was recorded";
    if (origin_has_entry(origin)) {
        const struct entry *entry = origin->entries.items;
        origin->evidence.items[0] = strcmp(origin->evidence.items[0], entry->text) == 0 ? entry->text : quiet;
        if (site_location(entry->inflows[SIDE_A]->site))
            move_to_entry(finding, origin, entry->inflows[SIDE_A]);
        return;
    }
    origin->evidence.count = 0;
    origin->cause = CAUSE_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(other_outcomes) * SIDES; i++) {
        const struct other_outcome *row = &other_outcomes[i / SIDES];
        const char *outcome = region_outcome(&finding->arena, finding->by_name.regions[i % SIDES]);
        if (outcome && strcmp(outcome, row->name) == 0) {
            LIST_ADD(origin->evidence,
                     arena_format(&finding->arena, "%s run %s", row->evidence, side_name(i % SIDES)));
            origin->fix = row->next;
            return;
        }
    }
    LIST_ADD(
        origin->evidence,
        arena_format(&finding->arena, "%s, and no generator, file or listing explains the failure", quiet));
    origin->fix =
        "pass the values that the failing check rests on to ndbisect.record, and compare again; look "
        "for the clock, threads, the network and state outside the process";
}
