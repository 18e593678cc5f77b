#include "noise/student.h"
#include "report/json.h"
#include "report/noise.h"

#include <math.h>

static json_t *json_side(const struct noise_report *report, enum side side)
{
    if ((int)side >= report->design->command_count)
        return json_null();
    const struct variation *variation = &report->noise->variations[side];
    json_t *runs = json_array();
    for (size_t i = 0; i < report->noise->samples.count; i++) {
        const struct sample *sample = &report->noise->samples.items[i];
        if (sample->side == side)
            json_array_append_new(runs, json_pack("{sI sf}", "seed",
                                                  (json_int_t)report->design->seeds[sample->seed], "value",
                                                  sample->value));
    }
    return json_pack("{so so so so so so}", "command", json_text(report->commands[side]), "mean",
                     json_finite(variation->mean), "run_to_run", json_finite(variation->run_to_run),
                     "seed_to_seed", json_finite(variation->seed_to_seed), "seed_alone",
                     json_finite(variation->seed_alone), "runs", runs);
}

static json_t *json_test(const struct gap_test *test)
{
    if (test->method == TEST_NONE)
        return json_null();
    return json_pack("{ss so s[oo] sf so so so}", "method", test->method == TEST_PAIRED ? "paired" : "welch",
                     "value", json_finite(test->gap), "interval", json_finite(test->low),
                     json_finite(test->high), "confidence", 1 - SIGNIFICANCE, "t", json_finite(test->t), "df",
                     json_finite(test->freedom), "p", json_finite(test->p));
}

static json_t *json_needed(const struct noise_report *report)
{
    const struct noise *noise = report->noise;
    bool by_seed = report->design->seed_count > 1;
    if (noise->needed == 0)
        return json_null();
    return json_pack("{sf sI sI sI}", "gap", noise->target, "seeds", by_seed ? (json_int_t)noise->needed : 1,
                     "repeats", by_seed ? (json_int_t)report->design->repeats : (json_int_t)noise->needed,
                     "runs", (json_int_t)noise_runs_needed(report));
}

void noise_print_json(const struct noise_report *report)
{
    static const char *const verdicts[] = {[NOISE_MEASURED] = "measured",
                                           [NOISE_WITHIN] = "within-noise",
                                           [NOISE_NEGLIGIBLE] = "negligible",
                                           [NOISE_DIFFERENT] = "different",
                                           [NOISE_INCONCLUSIVE] = "inconclusive"};
    const struct noise *noise = report->noise;
    const struct explanation *explanation = report->explanation;
    json_t *notes = json_texts(explanation->cautions.items, explanation->cautions.count);
    json_print(json_pack("{si ss so so so so so so so sI so so so}", "schema", JSON_SCHEMA, "verdict",
                         verdicts[noise->verdict], "error", json_text(noise->reason), "a",
                         json_side(report, SIDE_A), "b", json_side(report, SIDE_B), "difference",
                         json_test(&noise->test), "unpaired", json_test(&noise->unpaired), "detectable",
                         json_finite(noise->detectable), "needed", json_needed(report), "runs",
                         (json_int_t)noise->samples.count, "stopped", json_text(report->stopped), "notes",
                         notes, "output", json_text(report->directory)));
}
