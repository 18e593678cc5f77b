#include "cmd/showing.h"

#include "bisect/windows.h"
#include "cmd/streaming.h"
#include "lines/lines.h"
#include "report/listing.h"
#include "trace/coverage.h"
#include "trace/named_regions.h"

struct choice {
    const struct op_filter *filter;
    struct map modes;
};

static bool is_shown(void *context, const struct trace_file *process, const struct traced_op *op)
{
    struct choice *choice = context;
    if (op_uncovered(op))
        return true;
    return choice->filter ? filter_passes(choice->filter, process, op)
                          : op->info->mode && !map_increment(&choice->modes, (uintptr_t)op->info->mode);
}

static struct trace *select_ops(const struct survey *survey, const struct op_filter *filter,
                                struct error *error)
{
    const struct sectioning *sectioning = &survey->sectioning;
    struct choice choice = {filter};
    struct selection selection = {.keeps = is_shown, .context = &choice};
    for (size_t i = 0; i < sectioning->count; i++)
        if (survey->sections[i].uncovered ||
            (filter ? filter->step < 0 || !sectioning_has_steps(sectioning) ||
                          section_at(sectioning, (uint64_t)filter->step) == i
                    : survey->sections[i].new_mode))
            ranges_add(&selection.positions, section_range(sectioning, i));
    struct trace *trace = survey_window(survey, &selection, error);
    free(selection.positions.items);
    map_free(&choice.modes);
    if (!trace)
        return NULL;
    lines_apply(trace);
    trace->op_count = survey->trace->op_count;
    trace->region_count = survey->trace->region_count;
    for (size_t i = 0; i < trace->processes.count; i++)
        trace->processes.items[i].ops_left_out =
            survey->trace->processes.items[i].ops_left_out - trace->processes.items[i].ops.count;
    return trace;
}

bool showing_read(struct showing *showing, const char *directory, bool whole, const struct op_filter *filter,
                  struct error *error)
{
    double limit;
    if (!streaming_limit(&limit, error) ||
        !(showing->notes = trace_read_part(directory, &showing->pool, READ_NOTES, error)))
        return false;
    struct trace *notes = showing->notes;
    if (whole || (double)trace_weight(notes) <= limit || notes->attempts.count > 0 ||
        notes->regions->all.count > 0) {
        trace_free(notes);
        showing->notes = NULL;
        showing->trace = read_with_progress(directory, &showing->pool, error);
        return showing->trace != NULL;
    }
    struct survey survey = {notes, windows_sectioning((const struct trace *[]){notes, notes},
                                                      &(struct bisect_options){0}, limit)};
    if (surveys_take(&survey, 1, NULL, error))
        showing->trace = select_ops(&survey, filter, error);
    survey_free(&survey);
    return showing->trace != NULL;
}

void showing_free(struct showing *showing)
{
    trace_free(showing->trace);
    trace_free(showing->notes);
    pool_free(&showing->pool);
}
