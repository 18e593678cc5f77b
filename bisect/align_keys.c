#include "bisect/align_keys.h"

#include "bisect/fusion.h"
#include "bisect/messages.h"
#include "util/hash.h"

/* Ops pair only within one step of one process and replica. */
static uint64_t lane(const struct event *event)
{
    uint64_t hash =
        hash_mix(hash_mix((uint64_t)event->process->rank, event->role), (uint64_t)event->info->replica);
    return hash_mix(hash_mix(hash, event->op->part), event->background ? UINT64_MAX : event->step);
}

/* Workers that take tasks as they come may each have done any of them, at any step. */
static uint64_t pool_or_lane(const struct event *event)
{
    return event->background || !process_trains(event->process)
               ? hash_mix(hash_mix(1, event->op->part), (uint64_t)event->process->rank)
               : lane(event);
}

static uint64_t contents(uint64_t hash, const struct event *event, bool with_outputs)
{
    FOR_OPERANDS (operand, event)
        if (with_outputs || !operand_written(operand))
            hash = hash_mix(hash, operand_content(operand));
    return hash;
}

static uint64_t shapes(uint64_t hash, const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand->form->role == ROLE_TENSOR)
            hash = hash_pointer(hash, operand->form->shape);
    return hash;
}

static bool has_telling_input(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (!operand_written(operand) && operand->form->role != ROLE_ARGUMENT && !operand_hashed(operand) &&
            !(operand->form->flags & OPERAND_SHAPE_ONLY))
            return false;
    return !event_passive(event) && event->info->kind != OP_COLLECTIVE;
}

/* The program gets these values one after another, so their order matters. */
static uint64_t key_export(const struct event *event)
{
    return event->info->kind == OP_EXPORT && !event->background && event->role == 0
               ? hash_mix(lane(event), event_identity(event))
               : 0;
}

/* Messages on one route keep their order. */
static uint64_t key_message(const struct event *event)
{
    return event->message ? hash_mix(lane(event), message_route(event)) : 0;
}

/* Paired by content, these would hide who came first. */
static uint64_t key_wildcard(const struct event *event)
{
    return event->message && event->message->match ? key_message(event) : 0;
}

static uint64_t key_same(const struct event *event)
{
    return contents(hash_mix(pool_or_lane(event), event_identity(event)), event, true);
}

static uint64_t key_same_inputs(const struct event *event)
{
    return has_telling_input(event)
               ? contents(hash_mix(pool_or_lane(event), event_identity(event)), event, false)
               : 0;
}

static uint64_t key_moved(const struct event *event)
{
    return contents(hash_pointer(pool_or_lane(event), event->info->name), event, true);
}

static uint64_t key_moved_same_inputs(const struct event *event)
{
    return has_telling_input(event)
               ? contents(hash_pointer(pool_or_lane(event), event->info->name), event, false)
               : 0;
}

uint64_t key_lineage(const struct event *event)
{
    return hash_mix(pool_or_lane(event), event->lineage);
}

/* What threads have fetched ahead when a run ends is a matter of chance, and must not be paired by position.
 */
static uint64_t key_identity(const struct event *event)
{
    bool by_chance =
        event->background && (process_trains(event->process) || event->info->phase == PHASE_NONE);
    return by_chance ? 0 : hash_mix(lane(event), event_identity(event));
}

/* But where each run has as many such ops left, the threads did the same work on other values. */
static uint64_t key_background(const struct event *event)
{
    return event->background && event->info->phase != PHASE_NONE
               ? shapes(hash_mix(pool_or_lane(event), event_identity(event)), event)
               : 0;
}

static uint64_t key_identity_and_shapes(const struct event *event)
{
    uint64_t key = key_identity(event);
    return key ? shapes(key, event) : 0;
}

static uint64_t key_kind_and_shapes(const struct event *event)
{
    const struct op_info *info = event->info;
    return event->background
               ? 0
               : shapes(hash_pointer(hash_pointer(lane(event) + info->phase, info->name), info->forward),
                        event);
}

/* One function is called from two lines, perhaps with batches of two sizes. */
static uint64_t key_call(const struct event *event)
{
    const struct op_info *info = event->info;
    uint64_t hash = hash_pointer(hash_pointer(lane(event) + info->phase, info->name), info->forward);
    FOR_OPERANDS (operand, event)
        if (operand->form->flags & OPERAND_WEIGHT)
            hash = hash_pointer(hash, operand->form->shape);
    return event->background || event_is_row(event) ? 0 : hash_pointer(hash, info->site->layer);
}

static uint64_t key_call_and_rows(const struct event *event)
{
    uint64_t key = key_call(event);
    FOR_OPERANDS (operand, event) {
        const struct form *form = operand->form;
        if (key && form->role == ROLE_TENSOR && form->ndim > 1)
            key = hash_mix(hash_mix(key, (uint64_t)form->ndim), (uint64_t)form->shape[form->ndim - 1]);
    }
    return key;
}

static uint64_t key_call_in_function(const struct event *event)
{
    const struct frame *frame = site_location(event->info->site);
    uint64_t key = key_call(event);
    return frame && key ? hash_mix(hash_pointer(key, frame->file), (uint64_t)frame->line) : 0;
}

/* An edit moves lines, but seldom renames functions. */
static uint64_t key_edited(const struct event *event)
{
    const struct frame *frame = site_location(event->info->site);
    uint64_t key = key_kind_and_shapes(event);
    return frame && key ? hash_pointer(key, frame->function) : 0;
}

/* The same tensors into another op, for an output of the same shape. */
static uint64_t key_replaced(const struct event *event)
{
    uint64_t hash = lane(event);
    bool reads = false;
    if (event_is_fused(event))
        return 0;
    FOR_OPERANDS (operand, event) {
        if (operand->form->role != ROLE_TENSOR)
            continue;
        if (operand_written(operand))
            return reads && has_telling_input(event) && !event->background
                       ? hash_pointer(hash, operand->form->shape)
                       : 0;
        hash = hash_mix(hash, operand_content(operand));
        reads = true;
    }
    return 0;
}

static uint64_t key_row(const struct event *event)
{
    return event_is_row(event) ? hash_mix(pool_or_lane(event), event->lineage) : 0;
}

static uint64_t key_row_same(const struct event *event)
{
    return event_is_row(event) ? contents(key_row(event), event, true) : 0;
}

static uint64_t key_row_same_inputs(const struct event *event)
{
    return event_is_row(event) ? contents(key_row(event), event, false) : 0;
}

const struct pass passes_by_token[] = {{key_row_same}, {key_row_same_inputs}, {key_row}, {NULL}};

const struct pass passes_by_content[] = {
    {key_export, .equal_counts = true},
    {key_message, .equal_counts = true},
    {key_wildcard},
    {key_same},
    {key_same_inputs},
    {key_moved},
    {key_moved_same_inputs},
    {NULL},
};

const struct pass passes_by_position[] = {
    {key_identity_and_shapes},
    {key_identity},
    {key_background, .equal_counts = true, .any_thread = true},
    {key_edited, .equal_counts = true, .after_edits = true},
    {key_call_in_function, .equal_counts = true, .of_two_calls = true},
    {key_call_and_rows, .equal_counts = true, .of_two_calls = true},
    {key_call, .equal_counts = true, .of_two_calls = true},
    {key_kind_and_shapes, .tentative = true},
    {key_call, .tentative = true, .of_two_calls = true},
    {key_replaced, .tentative = true},
    {NULL},
};
