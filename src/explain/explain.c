#include "explain/explain.h"

#include "explain/changes.h"
#include "explain/growth.h"
#include "explain/measure.h"
#include "explain/narrow.h"
#include "explain/prove.h"
#include "explain/solo.h"
#include "report/terminal.h"
#include "trace/named_regions.h"

#include <sched.h>

static bool load_recipes(struct lab *lab)
{
    struct error error;
    for (int side = 0; side < SIDES; side++) {
        lab->recipes[side] = recipe_load(lab->arena, lab->finding->traces[side], &error);
        if (!lab->recipes[side]) {
            lab_caution(lab, "nothing was rerun: %s", error.message);
            plan_captures(lab->finding, lab->options.capture_size);
            return false;
        }
    }
    return true;
}

/* No mark or request from outside would reach a rerun. */
static bool can_rerun(struct lab *lab)
{
    const struct by_name *by_name = &lab->finding->by_name;
    const struct named_region *a = by_name->regions[SIDE_A], *b = by_name->regions[SIDE_B];
    lab->by_test = by_name->of_tests && by_name->with_rest && lab->finding->extent.detail == DETAIL_OP &&
                   (!a || a->name == b->name);
    enum side side;
    if (finding_resumed(lab->finding, &side))
        lab_caution(lab,
                    "nothing was rerun: experiments need runs that begin in the same step, and run %s "
                    "resumed from a checkpoint",
                    side_name(side));
    else if (!lab->by_test && (by_name->all || a || b))
        lab_caution(lab, "nothing was rerun: experiments need whole runs%s",
                    by_name->of_tests ? " of the same tests, at --detail op"
                                      : ", and these are named regions");
    else if (lab->finding->origins.items[0].of_outcome)
        lab_caution(lab, "nothing was rerun: no op differs that an experiment could examine");
    else
        return load_recipes(lab);
    return false;
}

static void check_cpus(struct lab *lab)
{
    cpu_set_t cpus;
    for (int side = 0; side < SIDES && sched_getaffinity(0, sizeof cpus, &cpus) == 0; side++)
        if (lab->recipes[side]->cpus > CPU_COUNT(&cpus))
            lab_caution(lab, "run %s had %d CPUs and its reruns only %d, so they may compute otherwise",
                        side_name(side), lab->recipes[side]->cpus, CPU_COUNT(&cpus));
}

static void announce(struct lab *lab)
{
    const char *runs[SIDES];
    for (int side = 0; side < SIDES; side++)
        runs[side] = arena_format(lab->arena, "`%s` in %s", recipe_command(lab->arena, lab->recipes[side]),
                                  lab->recipes[side]->directory);
    bool one = strcmp(runs[SIDE_A], runs[SIDE_B]) == 0;
    if (narrow_is_enough(lab))
        print_message("the runs diverge; to name the op, this will rerun %s%s%s as far as step %u",
                      runs[SIDE_A], one ? "" : " and ", one ? "" : runs[SIDE_B],
                      lab->finding->origins.items[0].at.step + 1);
    else
        print_message(
            "the runs diverge; to find out why, this will rerun %s%s%s, up to %ld times (--max-runs)",
            runs[SIDE_A], one ? "" : " and ", one ? "" : runs[SIDE_B], lab->options.most_runs);
    print_message("each rerun's changes to files are undone, and experiment trackers are put offline");
}

static void study_origin(struct study *study)
{
    struct captured_pair pair;
    if (measure_origin(study, &pair))
        solo_run(study, &pair);
    growth_measure(study);
}

/* Each fix that holds stays in force, and what the runs then still show is studied next. */
static void study_origins(struct lab *lab)
{
    struct changes changes = {lab};
    struct study study = {
        lab, lab->finding, lab->finding->origins.items, {lab->recipes[SIDE_A], lab->recipes[SIDE_B]}};
    for (;;) {
        study.origin->proof.studied = true;
        lab->test = study.origin->region;
        /* A capture counts ops from the start of its process, and a test's place among them may vary. */
        if (!lab->by_test)
            study_origin(&study);
        const struct attempt attempt = prove_origin(&study);
        changes_add(&changes, &study, &attempt);
        if (attempt.outcome != FIX_VERIFIED || !attempt.behind || attempt.behind->origins.items[0].of_outcome)
            break;
        study = (struct study){lab,
                               attempt.behind,
                               attempt.behind->origins.items,
                               {attempt.recipes[SIDE_A], attempt.recipes[SIDE_B]},
                               lab->reruns.count};
    }
    changes_conclude(&changes);
}

void explain(struct lab *lab)
{
    struct finding *finding = lab->finding;
    if (finding->verdict != VERDICT_DIVERGED || lab->options.most_runs == 0 || !can_rerun(lab))
        return;
    if (finding->origins.items[0].inherited) {
        lab_caution(lab, "no experiment was made: the origin may lie in what was not recorded");
        return;
    }
    if (!lab_may_rerun(lab))
        return;

    check_cpus(lab);
    announce(lab);
    if (narrow(lab))
        study_origins(lab);
    if (lab_has_stopped(lab))
        lab_caution(lab, "%s", lab->stopped);
}
