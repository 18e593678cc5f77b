#include "explain/growth.h"

enum {
    SHORT_RUN = 60 /* seconds */
};

static bool lacks_sizes(const struct study *study)
{
    const struct trace *const *traces = study->finding->traces;
    return study->finding == study->lab->finding &&
           !(traces[SIDE_A]->has_sketches && traces[SIDE_B]->has_sketches);
}

static bool is_short(const struct study *study)
{
    const struct lab_options *options = &study->lab->options;
    for (int side = 0; side < SIDES; side++) {
        double seconds = study->recipes[side]->seconds;
        /* The proof needs the time more. */
        if (seconds <= 0 || seconds > SHORT_RUN ||
            (options->seconds && 10 * seconds > (double)options->seconds))
            return false;
    }
    return true;
}

bool growth_wants_whole_runs(const struct study *study)
{
    return lacks_sizes(study) && is_short(study);
}

/* Of a racy program, any two reruns are a sample of how its runs part. */
static const struct finding *compare_sketched(const struct study *study, bool *any_pair)
{
    struct lab *lab = study->lab;
    for (size_t i = 0; i < lab->reruns.count; i++) {
        for (size_t j = 0; j < lab->reruns.count; j++) {
            const struct rerun *a = lab->reruns.items[i], *b = lab->reruns.items[j];
            if (i == j || a->recipe != study->recipes[SIDE_A] || b->recipe != study->recipes[SIDE_B] ||
                !a->trace || !b->trace || !a->trace->has_sketches || !b->trace->has_sketches ||
                a->steps != b->steps || !rerun_succeeded(a) || !rerun_succeeded(b))
                continue;
            *any_pair = true;
            const struct finding *finding = lab_compare(lab, a->trace, b->trace);
            if (origin_find(finding, study->origin) &&
                !origin_earlier(finding, study->origin, study->finding))
                return finding;
        }
    }
    return NULL;
}

/* When it reaches the weights and the loss stays as the traces have it: reruns may stop sooner. */
static void carry_spread(struct spread *to, const struct spread *from)
{
    to->path.count = to->by_step.count = 0;
    for (size_t i = 0; i < from->path.count; i++)
        LIST_ADD(to->path, from->path.items[i]);
    for (size_t i = 0; i < from->by_step.count; i++)
        LIST_ADD(to->by_step, from->by_step.items[i]);
    to->path_length = from->path_length;
    to->amplifier = from->amplifier;
    to->amplification = from->amplification;
    to->amplifies_values = from->amplifies_values;
    to->from_reruns = true;
}

static void carry_sums(struct sharding *to, const struct sharding *from)
{
    for (struct split_sum *sum = to->sums.items; sum && sum < to->sums.items + to->sums.count; sum++)
        for (size_t i = 0; i < from->sums.count; i++)
            if (from->sums.items[i].computed.op->info == sum->computed.op->info &&
                from->sums.items[i].form->count == sum->form->count)
                sum->distance = from->sums.items[i].distance;
}

void growth_measure(struct study *study)
{
    struct lab *lab = study->lab;
    if (!lacks_sizes(study))
        return;
    bool any_pair = false;
    const struct finding *finding = compare_sketched(study, &any_pair);
    if (!any_pair && is_short(study) && lab->finding->explanation.reruns + SIDES <= lab->options.most_runs) {
        for (int side = 0; side < SIDES; side++)
            lab_rerun(lab, &(struct rerun_request){study->recipes[side], "measuring how the difference grows",
                                                   .sketch = true});
        finding = compare_sketched(study, &any_pair);
    }
    if (!finding)
        return;
    const struct origin *origin = origin_find(finding, study->origin);
    carry_spread(&study->origin->spread, &origin->spread);
    study->origin->spread.cut_short = finding->steps < study->finding->steps;
    if (study->origin->distance < 0)
        study->origin->distance = origin->distance;
    carry_sums(&lab->finding->sharding, &finding->sharding);
}
