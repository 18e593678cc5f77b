/* What can be said of an array that the program recorded, and that differs with nothing differing before it.
 */
#include "bisect/inquiry.h"
#include "trace/describe.h"

#include <string.h>

static const char *recorded_name(const struct event *event)
{
    return op_is_record(event->op) ? event->op->operands[0].form->name : NULL;
}

/* The last op of the same thread that agrees; with a `name`, the last record of that array. */
static const struct event *last_agreement(const struct event *at, const char *name)
{
    for (uint32_t back = 1; back <= at->position; back++) {
        const struct event *event = at - back;
        const char *other = recorded_name(event);
        if (event->agrees && (name ? other && strcmp(other, name) == 0
                                   : event->op->thread == at->op->thread && !event_passive(event) &&
                                         event->op->operand_count > 0))
            return event;
    }
    return NULL;
}

/* Where one function records for all its callers, it takes the caller to tell two points apart. */
static const char *describe_point(struct arena *arena, const struct event *event, const struct event *other)
{
    const struct call_site *site = event->info->site, *other_site = other ? other->info->site : site;
    const char *name = recorded_name(event), *location = describe_location(arena, site);
    const char *text = name && *name ? arena_format(arena, "'%s'", name) : event->info->name;
    if (location)
        text = arena_format(arena, "%s at %s", text, location);
    for (int i = 0; i < site->frame_count && i < other_site->frame_count; i++) {
        const struct frame *frame = &site->frames[i], *rival = &other_site->frames[i];
        if (!frame->user ||
            (frame->file == rival->file && frame->line == rival->line && frame->offset == rival->offset))
            continue;
        if (frame != site_location(site))
            text = arena_format(arena, "%s from %s", text, describe_frame(arena, frame));
        break;
    }
    return other && other->step != event->step ? arena_format(arena, "%s (step %u)", text, event->step)
                                               : text;
}

void note_interval(struct inquiry *inquiry)
{
    const struct event *at = inquiry->claim->at;
    const char *name = recorded_name(at);
    if (!name || inquiry->origin->kind != ORIGIN_ENTERED)
        return;
    struct arena *arena = inquiry->arena;
    const struct event *same = last_agreement(at, name), *any = last_agreement(at, NULL),
                       *since = same ? same : any;
    const char *here = describe_point(arena, at, since);
    const char *text = since ? arena_format(arena, "between %s, which agrees, and %s",
                                            describe_point(arena, since, at), here)
                             : arena_format(arena, "between the start of the program and %s", here);
    if (same && any && any > same)
        text = arena_format(arena, "%s; %s, on the way, still agrees", text, describe_point(arena, any, at));
    inquiry->origin->last_agreed = event_ref(since);
    inquiry->origin->interval = text;
}

bool rule_recorded(struct inquiry *inquiry)
{
    if (!recorded_name(inquiry->claim->at) || inquiry->claim->clue != CLUE_FOREIGN)
        return false;
    add_evidence(inquiry, "nothing that was recorded differs before it, so code that no probe sees made the "
                          "difference");
    if (blame_setting(inquiry, CAUSE_CODE_CHANGE) || blame_setting(inquiry, CAUSE_REDUCTION_ORDER) ||
        blame_setting(inquiry, CAUSE_ALGORITHM_CHOICE) || blame_setting(inquiry, CAUSE_INPUT_DATA) ||
        blame_commit(inquiry))
        return true;
    if (note_commands(inquiry))
        return decide(inquiry, CAUSE_INPUT_DATA,
                      "give both runs the same options, or see which of them sets this value");
    return decide(
        inquiry, CAUSE_UNKNOWN,
        "record what the code between the two points reads, and its values on the way; look there for "
        "threads that add in order of arrival, a seed from the clock, or memory that is never initialised");
}
