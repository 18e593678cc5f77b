/* Narrows an origin at a compiled region to a kernel and its source line, and says why it differs. */
#include "bisect/fusion.h"
#include "bisect/inquiry.h"
#include "bisect/settings.h"
#include "trace/describe.h"
#include "util/words.h"

static const char *call_name(const struct call *call)
{
    return !call ? NULL : op_is_generated(call->op) ? call->op->info->kernel : call->op->info->name;
}

static void name_kernel(struct inquiry *inquiry, const char *name)
{
    struct origin *origin = inquiry->origin;
    origin->fused.kernel = name;
    if (name)
        origin->at.child =
            arena_copy(inquiry->arena, &(struct child){name, NULL, CHILD_KERNEL}, sizeof(struct child));
}

/* Where the kernels were not recorded, as on a GPU, Inductor still names each after the ops in it. */
static void infer_kernel(struct inquiry *inquiry, const struct event *eager)
{
    const struct op_info *info = inquiry->claim->at->info;
    const char *name = strrchr(eager->info->name, ':');
    name = name ? name + strspn(name, ":_") : eager->info->name;
    inquiry->origin->at.child = NULL;
    for (int i = 0; i < info->child_count && !inquiry->origin->fused.kernel; i++) {
        if (info->children[i].kind == CHILD_KERNEL && strstr(info->children[i].name, name)) {
            inquiry->origin->at.child = &info->children[i];
            inquiry->origin->fused.kernel = info->children[i].name;
            inquiry->origin->fused.inferred = true;
        }
    }
}

static void place(struct inquiry *inquiry, const struct buffer *buffer, const struct event *eager)
{
    struct op_ref *at = &inquiry->origin->at;
    if (buffer && buffer->call) {
        name_kernel(inquiry, call_name(buffer->call));
        at->site = buffer->op->info->site;
    } else if (eager) {
        infer_kernel(inquiry, eager);
    }
    if (eager) {
        at->site = eager->info->site;
        at->layer = eager->info->site->layer;
    }
}

static void describe_buffer(struct inquiry *inquiry, const struct buffer *buffer, const struct operand *other)
{
    const struct operand *own = buffer->seen_as ? buffer->seen_as : buffer->written;
    struct arena *arena = inquiry->arena;
    const char *text = describe_shape(arena, buffer->written->form);
    if (buffer->call && op_is_generated(buffer->call->op))
        text = arena_format(arena, "%s (%s)", text, buffer->written->form->name);
    struct graph scratch = {0};
    double distance = other ? compare_operands(&scratch, own, other).distance : NO_DISTANCE;
    inquiry->origin->distance = distance;
    inquiry->origin->output =
        distance > 0 ? arena_format(arena, "%s differs, by about %.1e of its norm", text, distance)
        : other      ? arena_format(arena, "%s differs", text)
                     : arena_format(arena, "%s matches nothing that run %s computes", text,
                                    side_name(!inquiry->claim->at->side));
}

static void describe_reads(struct inquiry *inquiry, struct graph *graph, const struct buffer *buffer)
{
    struct fused *fused = &inquiry->origin->fused;
    const struct event *region = inquiry->claim->at;
    const struct traced_op *op = buffer->call ? buffer->call->op : region->op;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        const struct operand *read = &op->operands[i];
        const struct buffer *source = buffer->call ? buffer->call->sources[i] : NULL;
        if (operand_written(read) || !operand_is_data(read) || value_shared(graph, region, read) ||
            (source ? source->standing == BUFFER_AGREES : input_agrees(graph, region, read, false)))
            continue;
        fused->uncompared++;
        if (source && !fused->earlier)
            fused->earlier = call_name(source->call);
    }
    inquiry->origin->inputs =
        fused->uncompared == 0
            ? "identical"
            : arena_format(
                  inquiry->arena,
                  "identical, but for %s that run %s has nothing to compare with: the difference may "
                  "have begun in %s",
                  words_count(inquiry->arena, fused->uncompared, "buffer"), side_name(!region->side),
                  fused->earlier ? fused->earlier : "what wrote them");
}

/* A generated kernel must come from the op's line too: many only put a weight or an input in another order.
 */
static bool may_stand_for(const struct event *region, const struct buffer *buffer, const struct event *event)
{
    bool generated = op_is_generated(buffer->op);
    if (generated && (buffer->op->info->site == region->info->site || !on_line_of(event, buffer, region)))
        return false;
    FOR_OPERANDS (operand, event)
        if (operand_written(operand) && operand_is_data(operand) && !op_has_fact(event->info, FACT_EXACT) &&
            size_key(region, operand) == size_key(region, buffer->written))
            return true;
    return false;
}

/* An earlier call that feeds this one may make what an op of the slice makes, as when the compiler replaces
 * the ops of attention by one. The slice then ends there. */
static const struct buffer *earlier_suspect(const struct event *region, const struct buffer *buffer,
                                            struct slice *slice)
{
    for (uint32_t i = 0; buffer->call && i < buffer->call->op->operand_count; i++) {
        const struct buffer *source = buffer->call->sources[i];
        for (size_t at = slice->events.count; source && source->standing != BUFFER_AGREES && at-- > 0;) {
            if (may_stand_for(region, source, slice->events.items[at])) {
                slice->events.count = at + 1;
                slice->counterpart = NULL;
                return source;
            }
        }
    }
    return NULL;
}

/* An op that copies or selects cannot round, and one that is a single operation seldom rounds otherwise. */
static const struct event *likeliest_op(const struct slice *slice)
{
    const struct event *best = NULL;
    int best_rank = -1;
    for (size_t i = 0; i < slice->events.count; i++) {
        const struct event *event = slice->events.items[i];
        int rank = event_draws(event) || op_has_fact(event->info, FACT_EXACT | FACT_FILLS) ? 0
                   : op_has_fact(event->info, FACT_ELEMENTARY)                             ? 1
                                                                                           : 2;
        if (rank > best_rank) {
            best = event;
            best_rank = rank;
        }
    }
    return best;
}

static const struct form *narrow_intermediate(const struct slice *slice)
{
    for (size_t i = 0; i + 1 < slice->events.count; i++)
        FOR_OPERANDS (operand, slice->events.items[i])
            if (operand_written(operand) && operand_is_data(operand) &&
                dtype_epsilon(operand->form->dtype) > dtype_epsilon(DTYPE_FLOAT32))
                return operand->form;
    return NULL;
}

static const char *name_place(struct inquiry *inquiry, const char *what, const struct call_site *site)
{
    const char *location = describe_location(inquiry->arena, site);
    return location ? arena_format(inquiry->arena, "%s at %s", what, location) : what;
}

static bool blame_arithmetic(struct inquiry *inquiry, struct graph *graph, const struct buffer *buffer)
{
    const struct event *region = inquiry->claim->at;
    const char *own = side_name(region->side), *other = side_name(!region->side);
    struct slice slice = slice_find(graph, region, buffer);
    for (const struct buffer *earlier; (earlier = earlier_suspect(region, buffer, &slice));)
        buffer = earlier;
    const struct event *eager = likeliest_op(&slice);
    const struct form *narrow = narrow_intermediate(&slice);
    place(inquiry, buffer, eager);
    describe_buffer(inquiry, buffer, slice.counterpart);
    describe_reads(inquiry, graph, buffer);
    for (size_t i = 0; i < slice.events.count; i++)
        LIST_ADD(inquiry->origin->fused.ops, event_ref(slice.events.items[i]));
    free(slice.events.items);

    if (eager && (eager->info->mode != region->info->mode))
        settings_compare_modes(inquiry->arena, (region->side == SIDE_A ? region : eager)->info,
                               (region->side == SIDE_A ? eager : region)->info, &inquiry->settings);
    if (buffer->call && !op_is_generated(buffer->call->op) && buffer->witness == buffer->call->op) {
        add_evidence(inquiry,
                     "both runs call %s on equal values, but the compiled code of run %s may lay them "
                     "out otherwise in memory",
                     call_name(buffer->call), own);
        return blame_setting(inquiry, CAUSE_REDUCTION_ORDER) ||
               decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_COMPILED_LAYOUT);
    }
    if (buffer->call && !op_is_generated(buffer->op) && !buffer->witness) {
        add_evidence(inquiry, "the compiler has put %s in the place of the ops that run %s has",
                     call_name(buffer->call), other);
        return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_COMPILED_ARITHMETIC);
    }
    if (narrow) {
        add_evidence(inquiry, "run %s rounds to %s after each op, and the kernel of run %s only at its end",
                     other, dtype_name(narrow->dtype), own);
        return decide_remedy(inquiry, CAUSE_PRECISION, REMEDY_COMPILED_CASTS);
    }
    add_evidence(inquiry,
                 "the arithmetic differs, not the random numbers: run %s computes this in generated code, "
                 "and run %s %s",
                 own, other,
                 eager ? arena_format(inquiry->arena, "with %s", eager->info->name) : "in another way");
    return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_COMPILED_ARITHMETIC);
}

/* Inductor draws seeds, of which a kernel then makes the numbers. */
static const struct buffer *user_of_draw(const struct interior *interior, const struct traced_op *draw)
{
    const struct buffer *own = NULL;
    for (size_t i = 0; i < interior->buffers.count; i++) {
        const struct buffer *buffer = interior->buffers.items[i];
        own = !own && buffer->call && buffer->op == draw ? buffer : own;
        for (uint32_t j = 0; own && buffer->call && j < buffer->call->op->operand_count; j++)
            if (buffer->call->sources[j] == own && op_is_generated(buffer->call->op))
                return buffer;
    }
    return own;
}

/* Other random numbers outweigh any rounding, so they are the origin even if that comes first. */
static bool blame_draw(struct inquiry *inquiry, struct graph *graph, const struct interior *interior,
                       const struct traced_op *draw)
{
    const struct event *region = inquiry->claim->at, *eager = draw_find(graph, region, draw);
    const struct buffer *buffer = user_of_draw(interior, draw), *first = first_differing(interior);
    place(inquiry, buffer, eager);
    if (eager)
        LIST_ADD(inquiry->origin->fused.ops, event_ref(eager));
    const struct operand *before = draw->operands;
    while (before->form->role != ROLE_GENERATOR)
        before++;
    if (!value_shared(graph, region, before)) {
        inquiry->origin->kind = ORIGIN_ENTERED;
        inquiry->origin->inputs = "the random generator's state differs";
        add_evidence(inquiry, "the region finds the generator in a state that run %s never has",
                     side_name(!region->side));
        return decide_remedy(inquiry, CAUSE_RNG, REMEDY_SEED);
    }
    inquiry->origin->inputs = "the random generator's state is identical";
    inquiry->origin->output = "other random numbers";
    add_evidence(inquiry, "the compiled code of run %s draws its random numbers in another way than %s",
                 side_name(region->side), eager ? name_event(inquiry, eager) : "the other run");
    if (first && first->call && buffer && first->call->op < buffer->call->op)
        add_evidence(inquiry, "before that, the arithmetic of %s already differs",
                     name_place(inquiry, call_name(first->call), first->op->info->site));
    return decide_remedy(inquiry, CAUSE_RNG, REMEDY_COMPILED_RANDOM);
}

bool rule_fused(struct inquiry *inquiry)
{
    if (inquiry->claim->clue != CLUE_FUSED)
        return false;
    struct graph *graph = inquiry->graph;
    const struct event *region = inquiry->claim->at;
    struct interior interior;
    interior_read(&interior, graph, region);
    const struct traced_op *draw = stray_draw(graph, region);
    const struct buffer *buffer = first_differing(&interior);
    if (draw) {
        blame_draw(inquiry, graph, &interior, draw);
    } else if (buffer) {
        blame_arithmetic(inquiry, graph, buffer);
    } else {
        add_evidence(inquiry, "none of the region's results is among those of run %s",
                     side_name(!region->side));
        if (!blame_setting(inquiry, CAUSE_CODE_CHANGE))
            decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_COMPILED_ARITHMETIC);
    }
    inquiry->origin->fused.narrowed = true;
    interior_free(&interior);
    return true;
}

static bool has_kernel(const struct event *region, const char *name)
{
    for (const struct traced_op *op = first_record(region); op < region->op; op++)
        if (is_record_of(op, region) && (op->info->kernel == name || op->info->name == name))
            return true;
    return false;
}

void narrow_regions(struct inquiry *inquiry)
{
    const struct event *region = inquiry->claim->at;
    if (inquiry->claim->clue != CLUE_OUTPUT || !node_is_pair(inquiry->claim->node) || !event_is_fused(region))
        return;
    const struct event *other = inquiry->events[!region->side];
    if (first_record(region) == region->op || first_record(other) == other->op)
        return;
    struct graph *graph = inquiry->graph;
    fusion_index(graph);
    struct interior interior;
    interior_read(&interior, graph, region);
    for (size_t i = 0; i < interior.buffers.count && !inquiry->origin->fused.narrowed; i++) {
        struct buffer *buffer = interior.buffers.items[i];
        if (!buffer->live || !buffer->call || buffer->standing == BUFFER_AGREES)
            continue;
        buffer->seen_as = NULL;
        place(inquiry, buffer, NULL);
        describe_buffer(inquiry, buffer, NULL);
        inquiry->origin->fused.narrowed = true;
        if (!has_kernel(other, call_name(buffer->call)))
            add_evidence(inquiry, "the region of run %s has no such kernel", side_name(other->side));
    }
    interior_free(&interior);
}
