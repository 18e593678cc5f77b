/* The rows of the text report that show one origin in full. */
#include "report/listing.h"
#include "report/report.h"
#include "report/report_measurement.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "trace/kernels.h"
#include "util/words.h"

#include <string.h>

static const char *describe_what(struct arena *arena, const struct origin *origin)
{
    const struct op_info *info = origin->at.op->info;
    const char *text = info->name;
    if (info->kernel && info->kernel != info->name && !origin->fused.narrowed)
        text = arena_format(arena, "%s (%s)", text, info->kernel);
    if (info->forward && !origin->fused.narrowed)
        text = arena_format(arena, "%s, backward of %s", text, info->forward);
    else if (info->phase == PHASE_BACKWARD)
        text = arena_format(arena, "%s, in the backward pass", text);
    else if (info->phase == PHASE_OPTIMIZER)
        text = arena_format(arena, "%s, in the optimizer", text);
    if (origin->in_one_run && origin->kind == ORIGIN_STRUCTURE)
        text = arena_format(arena, "%s, only in run %s", text, side_name(origin->at.side));
    return text;
}

const char *describe_place(struct arena *arena, const struct op_ref *at)
{
    const struct op_info *info = at->op->info;
    const char *text = info->name, *location = describe_location(arena, ref_site(at));
    if (at->layer)
        text = arena_format(arena, "%s in %s", text, at->layer);
    if (info->phase > PHASE_FORWARD)
        text = arena_format(arena, "%s (%s)", text, phase_name(info->phase));
    return location ? arena_format(arena, "%s at %s", text, location) : text;
}

static void print_source(struct arena *arena, const struct op_ref *at)
{
    const struct call_site *site = ref_site(at);
    const struct frame *frame = site_location(site);
    if (!frame)
        return;
    const char *line = source_line(arena, at->process, frame);
    print_row(
        stdout, "source", STYLE_PLAIN,
        arena_format(arena, "%s%s%s", describe_frame(arena, frame), line ? "    " : "", line ? line : ""));
    const char *callers = NULL;
    for (const struct frame *caller = frame + 1; caller < site->frames + site->frame_count; caller++)
        if (caller->file != caller[-1].file || caller->line != caller[-1].line ||
            caller->offset != caller[-1].offset)
            callers = words_join(arena, callers, ", from ", describe_frame(arena, caller));
    if (callers)
        print_row(stdout, "", STYLE_DIM, arena_format(arena, "called from %s", callers));
    if (source_was_built_elsewhere(arena, at->process, frame))
        print_row(stdout, "", STYLE_DIM,
                  "the file is no longer where it was compiled; to see the line, compile with "
                  "-ffile-prefix-map=$PWD=. and run in that folder");
}

/* After an edit or an upgrade, the other run may have the op under another name, or on another line. */
static void print_counterpart(struct arena *arena, const struct origin *origin)
{
    const struct op_ref *other = &origin->counterpart;
    if (!other->op || origin->fused.narrowed)
        return;
    struct op_ref own = origin->at;
    own.layer = own.op->info->site->layer;
    const char *place = describe_place(arena, other);
    if (strcmp(place, describe_place(arena, &own)) == 0)
        return;
    const struct frame *frame = site_location(ref_site(other)), *own_frame = site_location(ref_site(&own));
    bool moved = frame && (!own_frame || frame->file != own_frame->file || frame->line != own_frame->line);
    const char *line = moved ? source_line(arena, other->process, frame) : NULL;
    print_row(stdout, arena_format(arena, "in %s", side_name(other->side)), STYLE_PLAIN,
              line ? arena_format(arena, "%s    %s", place, line) : place);
}

static const char *describe_process(struct arena *arena, const struct finding *finding,
                                    const struct origin *origin)
{
    const char *text = NULL;
    if (finding->coverage[origin->at.side].ranks > 1 && !finding->sharding.present)
        text = arena_format(arena, "rank %d", origin->at.process->rank);
    if (origin->at.op->info->replica > 0)
        text = words_join(arena, text, ", ", arena_format(arena, "replica %d", origin->at.op->info->replica));
    return origin->in_helper ? words_join(arena, text, ", ", "a worker, such as a data loader's") : text;
}

static void print_child(struct arena *arena, const char *label, const struct child *child)
{
    print_row(stdout, label, STYLE_PLAIN, listing_child(arena, child));
}

static void print_inside(struct arena *arena, const struct op_ref *at)
{
    const struct child *call = at->child ? child_call(at->child) : NULL;
    if (call && (call->settings || call->name != at->op->info->name))
        print_child(arena, "call", call);
    if (at->child && at->child != call)
        print_child(arena, "kernel", at->child);
    const struct stream_place *place = at->op->place;
    if (place && (place->stream > 1 || place->device > 0 || place->unordered_count > 0))
        print_row(stdout, "stream", STYLE_PLAIN,
                  arena_format(arena, "%u, on GPU %u", place->stream, place->device));
}

void print_cause(struct arena *arena, const struct origin *origin, bool with_fix)
{
    const char *evidence = NULL;
    for (size_t i = 0; i < origin->evidence.count; i++)
        evidence = words_join(arena, evidence, "; ", origin->evidence.items[i]);
    print_row(stdout, "cause", STYLE_PLAIN,
              arena_format(
                  arena, "%s%s: %s", cause_name(origin->cause),
                  origin->cause == CAUSE_UNKNOWN ? "" : arena_format(arena, " (%s)", confidence_name(origin)),
                  evidence ? evidence : ""));
    if (with_fix)
        print_row(stdout,
                  origin->cause == CAUSE_UNKNOWN && origin->proof.fix != FIX_VERIFIED ? "next" : "fix",
                  STYLE_BOLD, origin->fix);
    print_row(stdout, "window", STYLE_PLAIN, origin->window);
    print_proof(arena, origin);
}

void print_origin(struct arena *arena, const struct finding *finding, const struct origin *origin)
{
    const struct op_info *info = origin->at.op->info;
    print_row(stdout, "op", STYLE_BOLD, describe_what(arena, origin));
    print_inside(arena, &origin->at);
    print_row(stdout, "node", STYLE_PLAIN, info->node);
    print_row(stdout, "layer", STYLE_PLAIN, origin->at.layer);
    print_row(stdout, "process", STYLE_PLAIN, describe_process(arena, finding, origin));
    print_source(arena, &origin->at);
    if (!finding->sharding.present)
        print_counterpart(arena, origin);
    print_fused(arena, origin);
    print_operands(arena, origin);
    print_solo(arena, &origin->solo);
    if (origin->inside.outcome != INSIDE_UNKNOWN)
        print_row(stdout, "inside", STYLE_PLAIN, describe_replay(arena, &origin->inside));
    print_row(stdout, "arose", STYLE_PLAIN, origin->interval);
    if (origin->recurrences > 0)
        print_row(stdout, "again", STYLE_PLAIN,
                  arena_format(arena, "a new difference begins at this op %s more",
                               words_count(arena, origin->recurrences, "time")));
    print_spread(arena, origin);
    if (finding->sharding.present)
        print_sharding(arena, finding);

    putchar('\n');
    print_cause(arena, origin, true);
}
