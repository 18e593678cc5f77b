#include "report/jobs.h"
#include "report/json.h"
#include "report/listing.h"
#include "report/report.h"
#include "trace/describe.h"

#include <string.h>

static json_t *json_notes(const struct trace_file *file)
{
    json_t *notes = json_object();
    for (size_t i = 0; i < file->notes.count; i++) {
        json_t *key = json_text(file->notes.items[i].key);
        if (strcmp(json_string_value(key), "launch.word") != 0)
            json_object_set_new(notes, json_string_value(key), json_text(file->notes.items[i].value));
        json_decref(key);
    }
    return notes;
}

static json_t *json_file(const struct trace_file *file)
{
    static const char *const endings[ENDING_COUNT] = {NULL,   "exit",         "signal",
                                                      "exec", "ended-by-job", "steps"};
    bool has_status = file->state.ending == ENDING_EXIT || file->state.ending == ENDING_SIGNAL;
    return json_pack("{so so so so}", "file", json_text(file->name), "ending",
                     json_text(endings[file->state.ending]), "status",
                     has_status ? json_integer(file->state.status) : json_null(), "notes", json_notes(file));
}

static json_t *json_launch(const struct trace_file *launch)
{
    json_t *object = json_file(launch), *command = json_array();
    for (size_t i = 0; i < launch->notes.count; i++)
        if (strcmp(launch->notes.items[i].key, "launch.word") == 0)
            json_array_append_new(command, json_text(launch->notes.items[i].value));
    json_object_set_new(object, "command", command);
    return object;
}

static json_t *json_process(const struct trace_file *process)
{
    json_t *object = json_file(process);
    json_object_update_new(object,
                           json_pack("{si sI sI}", "rank", process->rank, "ops",
                                     (json_int_t)process->ops.count + (json_int_t)process->ops_left_out,
                                     "steps", (json_int_t)process_steps(process)));
    return object;
}

static json_t *json_op(const struct trace_file *process, size_t index, const struct traced_op *op)
{
    const struct op_info *info = op->info;
    json_t *inputs = json_array(), *outputs = json_array();
    for (uint32_t i = 0; i < op->operand_count; i++)
        json_array_append_new(operand_written(&op->operands[i]) ? outputs : inputs,
                              json_operand(&op->operands[i]));
    return json_pack(
        "{sI si si sI sI so ss so so so so so so so so so so so so sI so so}", "process", (json_int_t)index,
        "rank", process->rank, "replica", info->replica, "thread", (json_int_t)op->thread, "step",
        (json_int_t)op->step, "phase", json_text(phase_name(info->phase)), "kind", kind_name(info->kind),
        "op", json_text(info->name), "kernel", json_text(info->kernel), "node", json_text(info->node),
        "forward", json_text(info->forward), "layer", json_text(info->site->layer), "location",
        json_location(info->site), "address", json_address(info->site), "stack", json_stack(info->site),
        "mode", json_text(info->mode), "gap", json_text(info->gap), "inputs", inputs, "outputs", outputs,
        "order", (json_int_t)op->order, "children", json_children(info), "stream", json_stream(op->place));
}

static json_t *json_summary(const struct trace *trace)
{
    struct arena arena = {0};
    struct coverage coverage;
    coverage_measure(trace, &arena, &coverage);
    json_t *launches = json_array(), *processes = json_array(), *gaps = json_array(),
           *problems = json_texts(coverage.problems.items, coverage.problems.count);
    for (size_t i = 0; i < trace->launches.count; i++)
        json_array_append_new(launches, json_launch(&trace->launches.items[i]));
    for (size_t i = 0; i < trace->processes.count; i++)
        json_array_append_new(processes, json_process(&trace->processes.items[i]));
    for (size_t i = 0; i < coverage.gaps.count; i++) {
        const struct gap *gap = &coverage.gaps.items[i];
        json_array_append_new(gaps, json_pack("{so so sI}", "op", json_text(gap->op), "reason",
                                              json_text(gap->reason), "count", (json_int_t)gap->count));
    }
    json_t *summary =
        json_pack("{si sI sI si sI sb so so so so}", "schema", JSON_SCHEMA, "ops",
                  (json_int_t)trace->op_count, "steps", (json_int_t)coverage.steps, "ranks", coverage.ranks,
                  "uncovered", (json_int_t)coverage.uncovered, "sketches", trace->has_sketches, "gaps", gaps,
                  "problems", problems, "launches", launches, "processes", processes);
    json_object_set_new(summary, "regions", json_named_regions(trace));
    json_object_set_new(summary, "extent", json_extent(&coverage.extent));
    json_object_set_new(summary, "attempts", json_attempts(trace));
    coverage_free(&coverage);
    arena_free(&arena);
    return summary;
}

/* Ops are printed one at a time: as one tree, those of a long run would not fit in memory. */
static void print_records(const struct trace *trace, const struct op_filter *filter)
{
    const char *separator = "\n";
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->ops.count; j++) {
            if (!filter_passes(filter, process, &process->ops.items[j]))
                continue;
            json_t *record = json_op(process, i, &process->ops.items[j]);
            fputs(separator, stdout);
            json_dumpf(record, stdout, JSON_ENSURE_ASCII);
            json_decref(record);
            separator = ",\n";
        }
    }
}

void listing_print_json(const struct trace *trace, const struct op_filter *filter)
{
    json_t *summary = json_summary(trace);
    if (!filter) {
        json_print(summary);
        return;
    }
    putchar('{');
    json_dumpf(summary, stdout, JSON_EMBED | JSON_ENSURE_ASCII);
    json_decref(summary);
    fputs(", \"records\": [", stdout);
    print_records(trace, filter);
    fputs("\n]}\n", stdout);
}
