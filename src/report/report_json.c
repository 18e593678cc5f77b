/* A finding as JSON; docs/json.md lists the keys. */
#include "report/jobs.h"
#include "report/json.h"
#include "report/report.h"
#include "report/report_measurement.h"
#include "report/report_shake.h"
#include "report/streaming.h"
#include "trace/describe.h"
#include "trace/kernels.h"

#include <math.h>

static json_t *json_distance(double distance)
{
    return distance >= 0 ? json_finite(distance) : json_null();
}

static json_t *json_step(int64_t step)
{
    return step >= 0 ? json_integer(step) : json_null();
}

static json_t *json_kernel(const struct op_ref *at)
{
    return at->child && at->child->kind != CHILD_CALL ? json_child_name(at->child)
                                                      : json_text(at->op->info->kernel);
}

static json_t *json_place(const struct finding *finding, const struct op_ref *at)
{
    if (!at->op)
        return json_null();
    const struct op_info *info = at->op->info;
    return json_pack("{so so so so so so so si si ss so so}", "op", json_text(info->name), "kernel",
                     json_kernel(at), "node", json_text(info->node), "forward", json_text(info->forward),
                     "layer", json_text(at->layer), "phase", json_text(phase_name(info->phase)), "step",
                     json_step(finding_has_steps(finding) ? (int64_t)at->step : -1), "rank",
                     at->process->rank, "replica", info->replica, "run", at->side == SIDE_A ? "a" : "b",
                     "location", json_location(ref_site(at)), "address", json_address(info->site));
}

static json_t *with_keys(json_t *object, json_t *more)
{
    json_object_update_new(object, more);
    return object;
}

static json_t *json_growth(struct arena *arena, const struct finding *finding, const struct growth *growth)
{
    return with_keys(json_place(finding, &growth->at),
                     json_pack("{ss so so}", "tensor", describe_shape(arena, growth->form), "distance",
                               json_distance(growth->distance), "absolute", json_distance(growth->absolute)));
}

static json_t *json_spread(struct arena *arena, const struct finding *finding, const struct spread *spread)
{
    json_t *path = json_array(), *by_step = json_array(), *amplifier = json_null(), *loss = json_null();
    for (size_t i = 0; i < spread->path.count; i++)
        json_array_append_new(path, json_growth(arena, finding, &spread->path.items[i]));
    for (size_t i = 0; i < spread->by_step.count; i++)
        json_array_append_new(by_step, json_growth(arena, finding, &spread->by_step.items[i]));
    if (spread->amplifier.at.op)
        amplifier = with_keys(json_growth(arena, finding, &spread->amplifier),
                              json_pack("{so ss}", "factor", json_finite(spread->amplification), "measure",
                                        spread->amplifies_values ? "absolute" : "distance"));
    if (spread->last_loss_step >= 0)
        loss = json_pack("{so so so}", "step", json_step(spread->last_loss_step), "a",
                         json_finite(spread->last_loss[SIDE_A]), "b", json_finite(spread->last_loss[SIDE_B]));
    return json_pack("{sb ss so so so so sI so so}", "from_reruns", spread->from_reruns, "reach",
                     reach_name(spread->reach), "weights_step", json_step(spread->weights_step), "loss_step",
                     json_step(spread->loss_step), "last_loss", loss, "path", path, "path_length",
                     (json_int_t)spread->path_length, "by_step", by_step, "amplifier", amplifier);
}

static json_t *json_replay(struct arena *arena, const struct finding *finding, const struct inside *inside)
{
    if (inside->outcome == INSIDE_UNKNOWN)
        return json_null();
    return json_pack("{sb so sI sb sb so}", "inferred", true, "first", json_place(finding, &inside->at),
                     "further", (json_int_t)inside->further, "reproduces", inside->reproduces, "exact",
                     inside->exact, "text", json_text(describe_replay(arena, inside)));
}

static json_t *json_fused(const struct finding *finding, const struct fused *fused)
{
    if (!fused->narrowed)
        return json_null();
    json_t *ops = json_array();
    for (size_t i = 0; i < fused->ops.count; i++)
        json_array_append_new(ops, json_place(finding, &fused->ops.items[i]));
    return json_pack("{so sb sI so}", "eager", ops, "inferred", fused->inferred, "uncompared",
                     (json_int_t)fused->uncompared, "earlier_kernel", json_text(fused->earlier));
}

static json_t *json_entries(const struct origin *origin)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < origin->entries.count; i++) {
        const struct entry *entry = &origin->entries.items[i];
        const struct inflow *a = entry->inflows[SIDE_A], *b = entry->inflows[SIDE_B];
        json_array_append_new(
            entries,
            json_pack("{ss so so so so so si sb s{so so} so}", "kind", entry_kind_name(entry->kind), "call",
                      json_text(a->call), "location", json_location(a->site), "stack", json_stack(a->site),
                      "made_at", json_location(a->made), "step", json_step(a->step), "rank",
                      entry->process->rank, "other_process", entry->elsewhere, "paths", "a",
                      json_text(a->path), "b", json_text(b->path), "text", json_text(entry->text)));
    }
    return entries;
}

static json_t *json_origin(struct arena *arena, const struct finding *finding, const struct origin *origin)
{
    json_t *evidence = json_texts(origin->evidence.items, origin->evidence.count);
    const struct child *call = origin->at.child ? child_call(origin->at.child) : NULL;
    json_t *inside =
        json_pack("{so so so so}", "backend", json_text(origin->at.op->info->kernel), "call",
                  json_text(call ? call->name : NULL), "children", json_children(origin->at.op->info),
                  "stream", json_stream(origin->at.op->place));
    json_t *first = with_keys(
        with_keys(json_place(finding, &origin->at), inside),
        json_pack("{ss so so sb so so so sI sI}", "kind", origin_kind_name(origin->kind), "stack",
                  json_stack(ref_site(&origin->at)), "counterpart", json_place(finding, &origin->counterpart),
                  "in_worker", origin->in_helper, "inputs", json_text(origin->inputs), "output",
                  json_text(origin->output), "distance", json_distance(origin->distance), "agreeing_before",
                  (json_int_t)origin->agreeing_before, "recurrences", (json_int_t)origin->recurrences));
    json_object_set_new(first, "last_agreed", json_place(finding, &origin->last_agreed));
    json_object_set_new(first, "measurement", json_measurement(arena, origin));
    json_object_set_new(first, "compiled", json_fused(finding, &origin->fused));
    json_add_solo(first, &origin->solo);
    json_object_set_new(first, "replay", json_replay(arena, finding, &origin->inside));
    return json_pack("{so s{ss ss so so so} so so sb sb}", "first", first, "cause", "kind",
                     cause_name(origin->cause), "confidence", confidence_name(origin), "evidence", evidence,
                     "entries", json_entries(origin), "settings", json_deciding_settings(&origin->proof),
                     "fix", json_fix(origin), "spread", json_spread(arena, finding, &origin->spread),
                     "behind", origin->proof.behind, "vanished", origin->proof.vanished);
}

static json_t *json_sharding(struct arena *arena, const struct finding *finding)
{
    const struct sharding *sharding = &finding->sharding;
    if (!sharding->present)
        return json_null();
    json_t *sums = json_array();
    for (size_t i = 0; i < sharding->sums.count; i++) {
        const struct split_sum *sum = &sharding->sums.items[i];
        json_array_append_new(
            sums, json_pack("{so so so so ss s{sI sI} so}", "computed", json_place(finding, &sum->computed),
                            "combined", json_place(finding, &sum->combined), "update",
                            json_place(finding, &sum->update), "weight", json_text(sum->weight), "tensor",
                            describe_shape(arena, sum->form), "parts", "a", (json_int_t)sum->parts[SIDE_A],
                            "b", (json_int_t)sum->parts[SIDE_B], "distance", json_distance(sum->distance)));
    }
    json_t *equal = json_array();
    for (size_t i = 0; i < sharding->equal_ops.count; i++)
        json_array_append_new(equal, json_place(finding, &sharding->equal_ops.items[i]));
    return json_pack("{ss sI sI so sI sI so}", "division", sharding->description, "step",
                     (json_int_t)sharding->step, "equal", (json_int_t)sharding->equal, "equal_ops", equal,
                     "incomparable", (json_int_t)sharding->incomparable, "values_not_compared",
                     (json_int_t)sharding->numbers, "sums", sums);
}

static json_t *json_circumstances(const struct finding *finding)
{
    json_t *reasons = json_texts(finding->reasons.items, finding->reasons.count), *settings = json_array(),
           *warnings = json_array();
    for (size_t i = 0; i < finding->differences.count; i++) {
        const struct setting_difference *difference = &finding->differences.items[i];
        json_array_append_new(settings, json_pack("{so so so}", "key", json_text(difference->key), "a",
                                                  json_text(difference->values[SIDE_A]), "b",
                                                  json_text(difference->values[SIDE_B])));
    }
    for (size_t i = 0; i < finding->warnings.count; i++) {
        const struct warning *warning = &finding->warnings.items[i];
        json_array_append_new(warnings, json_pack("{ss so so}", "kind",
                                                  warning->kind == WARNING_REPLICAS    ? "replicas"
                                                  : warning->kind == WARNING_SET_ASIDE ? "set-aside"
                                                                                       : "not-finite",
                                                  "text", json_text(warning->text), "at",
                                                  json_place(finding, &warning->at)));
    }
    return json_pack("{so so so}", "reasons", reasons, "settings", settings, "warnings", warnings);
}

void report_print_json(const struct finding *finding, const struct check_summary *check)
{
    struct arena arena = {0};
    size_t uncovered = finding->coverage[SIDE_A].uncovered > finding->coverage[SIDE_B].uncovered
                           ? finding->coverage[SIDE_A].uncovered
                           : finding->coverage[SIDE_B].uncovered;
    json_t *report =
        json_pack("{si ss s{sI sI sI sI sI sI sI} sn sn sn sn}", "schema", JSON_SCHEMA, "verdict",
                  verdict_name(finding->verdict), "ops", "a", (json_int_t)finding->ops[SIDE_A], "b",
                  (json_int_t)finding->ops[SIDE_B], "matched", (json_int_t)finding->matched, "uncovered",
                  (json_int_t)uncovered, "agreeing", (json_int_t)finding->agreeing, "only_a",
                  (json_int_t)finding->unmatched[SIDE_A], "only_b", (json_int_t)finding->unmatched[SIDE_B],
                  "first", "cause", "fix", "spread");
    json_t *others = json_array();
    for (size_t i = 0; i < finding->origins.count; i++) {
        json_t *origin = json_origin(&arena, finding, &finding->origins.items[i]);
        if (i == 0)
            with_keys(report, origin);
        else
            json_array_append_new(others, origin);
    }
    bool tolerant = finding->tolerance > 0;
    with_keys(report, json_pack("{so sI sI so so so}", "others", others, "others_left_out",
                                (json_int_t)finding->origins_left_out, "steps", (json_int_t)finding->steps,
                                "tolerance", json_distance(tolerant ? finding->tolerance : NO_DISTANCE),
                                "largest_tolerated",
                                json_distance(tolerant ? finding->largest_distance : NO_DISTANCE), "shards",
                                json_sharding(&arena, finding)));
    with_keys(report, json_circumstances(finding));
    with_keys(report, json_explanation(&finding->explanation));
    with_keys(report, json_job_keys(finding));
    with_keys(report, json_files(&finding->explanation));
    bool kept = !check || check->directory;
    with_keys(report, json_pack("{so}", "traces",
                                kept ? json_pack("{so so}", "a", json_text(finding->traces[SIDE_A]->path),
                                                 "b", json_text(finding->traces[SIDE_B]->path))
                                     : json_null()));
    json_object_set_new(report, "shake", json_shake(&arena, finding, json_origin));
    json_add_regions(&arena, report, finding);
    json_object_set_new(report, "extent", json_extent(&finding->extent));
    json_object_set_new(report, "compared", json_text(describe_recorded(&arena, finding)));
    json_object_set_new(report, "resumed", json_resumed(finding));
    json_object_set_new(report, "streamed", json_streaming(finding));
    if (check)
        json_object_set_new(report, "runs", json_integer(check->runs));
    json_object_set_new(report, "plan", json_plan(&finding->plan));
    json_print(report);
    arena_free(&arena);
}
