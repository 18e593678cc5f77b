/* Recognises an origin in other comparisons of the same program. */
#include "explain/lab.h"
#include "trace/describe.h"

static bool same_op(const struct op_ref *a, const struct op_ref *b)
{
    if (!a->op || !b->op)
        return false;
    const struct op_info *left = a->op->info, *right = b->op->info;
    const struct frame *places[] = {site_location(left->site), site_location(right->site)};
    bool same_line = places[0] && places[1]
                         ? places[0]->file == places[1]->file && places[0]->line == places[1]->line &&
                               places[0]->offset == places[1]->offset
                         : places[0] == places[1];
    return left->name == right->name && left->phase == right->phase && left->node == right->node && same_line;
}

bool origins_same(const struct origin *a, const struct origin *b)
{
    return a->region == b->region &&
           (same_op(&a->at, &b->at) || same_op(&a->at, &b->counterpart) || same_op(&a->counterpart, &b->at));
}

const struct origin *origin_find(const struct finding *finding, const struct origin *origin)
{
    for (size_t i = 0; i < finding->origins.count; i++)
        if (origins_same(&finding->origins.items[i], origin))
            return &finding->origins.items[i];
    return NULL;
}

static bool both_race(const struct origin *a, const struct origin *b)
{
    return a->cause == CAUSE_RACE && b->cause == CAUSE_RACE && a->region == b->region;
}

bool origin_recurs(const struct finding *finding, const struct origin *origin)
{
    for (size_t i = 0; i < finding->origins.count; i++)
        if (origins_same(&finding->origins.items[i], origin) || both_race(&finding->origins.items[i], origin))
            return true;
    return false;
}

/* A value that enters a framework is found whatever an earlier op has made of the others. */
static bool can_hide(const struct origin *earlier, const struct origin *origin)
{
    return earlier->region == origin->region && earlier->spread.reach >= REACH_RESULT &&
           !origins_same(earlier, origin) && !both_race(earlier, origin) &&
           (earlier->cause != CAUSE_RACE || origin->kind != ORIGIN_ENTERED || op_is_native(origin->at.op));
}

static bool comes_before(const struct origin *a, const struct origin *b)
{
    if (a->at.step != b->at.step)
        return a->at.step < b->at.step;
    /* A graph's ops run in no fixed order, and none that is upstream of a later origin can be told apart. */
    return !a->at.op->info->node && a->agreeing_before < b->agreeing_before;
}

const struct origin *origin_earlier(const struct finding *finding, const struct origin *origin,
                                    const struct finding *known)
{
    for (size_t i = 0; i < finding->origins.count; i++) {
        const struct origin *other = &finding->origins.items[i];
        const struct origin *twin = origin_find(known, other);
        if (can_hide(other, origin) && comes_before(other, origin) && !(twin && comes_before(twin, origin)))
            return other;
    }
    return NULL;
}

static bool has_op(const struct trace *trace, const struct op_ref *at)
{
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = process->ops.count; j-- > 0;)
            if (process->ops.items[j].step >= at->op->step &&
                same_op(at, &(struct op_ref){&process->ops.items[j]}))
                return true;
    }
    return false;
}

bool rerun_succeeded(const struct rerun *rerun)
{
    return rerun->result.ending == ENDING_STEPS ||
           (rerun->result.ending == ENDING_EXIT && rerun->result.status == 0);
}

bool rerun_reaches(const struct rerun *rerun, const struct origin *origin)
{
    return rerun->trace->op_count > 0 && (rerun_succeeded(rerun) || has_op(rerun->trace, &origin->at));
}

/* A change may rename the op or do its work another way, so its absence alone says nothing. */
bool rerun_falls_short(const struct rerun *rerun, const struct origin *origin)
{
    const struct trace *trace = rerun->trace;
    if (rerun->result.timed_out || !rerun_reaches(rerun, origin))
        return true;
    if (origin->kind == ORIGIN_STRUCTURE || origin->fused.narrowed || has_op(trace, &origin->at) ||
        (origin->counterpart.op && has_op(trace, &origin->counterpart)))
        return false;
    uint32_t last_step = 0;
    for (size_t i = 0; i < trace->processes.count; i++)
        for (size_t j = 0; j < trace->processes.items[i].ops.count; j++)
            if (trace->processes.items[i].ops.items[j].step > last_step)
                last_step = trace->processes.items[i].ops.items[j].step;
    return last_step < origin->at.op->step ||
           (last_step == origin->at.op->step && trace->op_count <= origin->agreeing_before);
}

const char *rerun_describe_ending(struct arena *arena, const struct rerun *rerun)
{
    if (rerun->result.timed_out)
        return arena_format(arena, "seemed to hang, and was ended after %.0f s", rerun->seconds);
    const struct file_state state = {.ending = rerun->result.ending, .status = rerun->result.status};
    return rerun_succeeded(rerun) ? "ended early" : describe_ending(arena, &state);
}

static const struct finding *finding_of(const struct lab *lab, const struct origin *origin)
{
    for (size_t i = 0; i < lab->findings.count; i++) {
        const struct finding *finding = lab->findings.items[i];
        for (size_t j = 0; j < finding->origins.count; j++)
            if (&finding->origins.items[j] == origin)
                return finding;
    }
    return lab->finding;
}

bool lab_reproduces(struct lab *lab, const struct trace *trace, const struct rerun *rerun,
                    const struct origin *origin)
{
    if (rerun_falls_short(rerun, origin)) {
        lab_caution(lab, "a rerun %s before it reached the origin; its output is in %s",
                    rerun_describe_ending(lab->arena, rerun), rerun->log);
        return false;
    }
    const struct finding *finding = lab_compare(lab, trace, rerun->trace);
    if (!lab_same_program(lab, finding))
        return false;
    const struct origin *earlier = origin_earlier(finding, origin, finding_of(lab, origin));
    if (earlier)
        lab_caution(lab, "a rerun parts from %s before the origin, at %s in step %u, so it does not count",
                    trace->path, describe_op(lab->arena, earlier->at.op), earlier->at.step);
    else if (finding->matched == 0)
        lab_caution(lab, "a rerun has no op in common with %s, so it does not count", trace->path);
    return !earlier && finding->matched > 0;
}

/* Some origins show only where the next step reads the weights. */
long origin_steps(const struct finding *finding, const struct origin *origin)
{
    return !finding->by_name.all && !origin->region && origin->at.step + 2 < finding->steps
               ? (long)origin->at.step + 2
               : 0;
}
