/* Names a traced op so that a rerun captures it. */
#include "explain/measure.h"
#include "job/selector.h"
#include "util/words.h"

#include <inttypes.h>

enum {
    MOST_OTHER_CALLS = 64,
    MOST_OTHER_BYTES = 64 << 20,
    OVERHEAD_BYTES = 4096
};

static const struct range empty = {UINT64_MAX, 0};

static void widen(struct range *range, uint64_t value)
{
    range->first = value < range->first ? value : range->first;
    range->last = value > range->last ? value : range->last;
}

static const struct form *first_tensor(const struct traced_op *op)
{
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i].form->role == ROLE_TENSOR)
            return op->operands[i].form;
    return NULL;
}

static const char *write_shape(struct arena *arena, const struct form *form)
{
    const char *text = form && form->ndim == 0 ? "scalar" : NULL;
    for (int i = 0; form && i < form->ndim; i++)
        text = words_join(arena, text, "x", arena_format(arena, "%" PRId64, form->shape[i]));
    return text;
}

/* The lines of compiled code are looked up only after the run. */
static const struct frame *script_line(const struct call_site *site)
{
    const struct frame *frame = site_location(site);
    const char *suffix = frame && frame->file && frame->line > 0 ? strrchr(frame->file, '.') : NULL;
    return suffix && strcmp(suffix, ".py") == 0 ? frame : NULL;
}

static const char *usable(const char *text)
{
    enum {
        LONGEST_NAME = 1024
    };
    return text && *text && strlen(text) < LONGEST_NAME ? text : NULL;
}

static struct selector describe_piece(struct arena *arena, const struct piece *piece)
{
    const struct op_info *info = piece->op->info;
    const struct frame *frame = script_line(info->site);
    uint64_t line = frame ? (uint64_t)frame->line : 0;
    return (struct selector){usable(info->name),
                             usable(info->node),
                             usable(info->site->layer),
                             frame ? usable(frame->file) : NULL,
                             write_shape(arena, first_tensor(piece->op)),
                             {line, line},
                             empty,
                             empty,
                             empty,
                             empty};
}

static const char *in_common(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0 ? a : NULL;
}

static void take_in(struct arena *arena, struct selector *selector, struct piece_list pieces)
{
    for (const struct piece *piece = pieces.items; piece && piece < pieces.items + pieces.count; piece++) {
        struct selector own = describe_piece(arena, piece);
        selector->op = in_common(selector->op, own.op);
        selector->node = in_common(selector->node, own.node);
        selector->layer = in_common(selector->layer, own.layer);
        selector->shape = in_common(selector->shape, own.shape);
        selector->file = selector->line.first == own.line.first ? in_common(selector->file, own.file) : NULL;
        widen(&selector->step, piece->op->step);
        widen(&selector->rank, (uint64_t)piece->process->rank);
        /* A spawned worker's rank is known only from its ancestors, after the run. */
        if (!file_note(piece->process, "process.rank"))
            selector->rank = (struct range){0, UINT64_MAX};
    }
}

/* How many of a process's ops fit, as far as `last`; or in all. */
static uint64_t count_fitting(const struct selector *selector, const struct trace_file *process,
                              const struct traced_op *last)
{
    uint64_t count = 0;
    for (size_t i = 0; i < process->ops.count && (!last || &process->ops.items[i] <= last); i++) {
        const struct traced_op *op = &process->ops.items[i];
        const struct form *form = first_tensor(op);
        count += op->operand_count > 0 && range_holds(selector->step, op->step) &&
                 selector_fits_op(selector, op->info) &&
                 (form ? selector_fits_shape(selector, form->ndim, form->shape) : !selector->shape);
    }
    return count;
}

static void number_pieces(struct selector *selector, const struct subject *subject, enum side side)
{
    const struct piece_list lists[] = {subject->pieces[side], subject->peers[side]};
    selector->nth = empty;
    for (int list = 0; list < 2; list++)
        for (uint32_t i = 0; i < lists[list].count; i++)
            widen(&selector->nth,
                  count_fitting(selector, lists[list].items[i].process, lists[list].items[i].op));
}

/* How many calls each process can save. */
static uint64_t affordable_calls(const struct selector *selector, const struct trace *trace,
                                 const struct traced_op *op, uint64_t size)
{
    uint64_t bytes = OVERHEAD_BYTES, processes = 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        bytes += operand_hashed(&op->operands[i]) ? operand_bytes(&op->operands[i]) : 0;
    for (size_t i = 0; i < trace->processes.count; i++)
        processes += range_holds(selector->rank, (uint64_t)trace->processes.items[i].rank) &&
                     count_fitting(selector, &trace->processes.items[i], NULL) > 0;
    uint64_t calls =
        (size < MOST_OTHER_BYTES ? size : MOST_OTHER_BYTES) / (bytes | 1) / (processes ? processes : 1);
    return calls < MOST_OTHER_CALLS ? calls : MOST_OTHER_CALLS;
}

static void take_in_other_calls(struct selector *selector, const struct trace *trace,
                                const struct subject *subject, enum side side, uint64_t size)
{
    struct selector wide = *selector;
    wide.step = wide.rank = (struct range){0, UINT64_MAX};
    number_pieces(&wide, subject, side);
    uint64_t calls = affordable_calls(&wide, trace, subject->pieces[side].items->op, size);
    uint64_t needed = wide.nth.last - wide.nth.first + 1;
    if (calls <= needed)
        return;
    uint64_t before = (calls - needed + 1) / 2;
    wide.nth.first = wide.nth.first > before ? wide.nth.first - before : 1;
    wide.nth.last = wide.nth.first + calls - 1;
    *selector = wide;
}

static const char *escaped(struct arena *arena, const char *text)
{
    char *copy = arena_allocate(arena, strlen(text) + 1, 3), *end = copy;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        end +=
            sprintf(end, *at < ' ' || *at >= 0x7F || strchr(SELECTOR_RESERVED, *at) ? "%%%02X" : "%c", *at);
    return copy;
}

static const char *with_text(struct arena *arena, const char *terms, const char *key, const char *text)
{
    return text ? words_join(arena, terms, ",", arena_format(arena, "%s=%s", key, escaped(arena, text)))
                : terms;
}

static const char *with_range(struct arena *arena, const char *terms, const char *key, struct range range)
{
    if (range.last == UINT64_MAX)
        return terms;
    return with_text(arena, terms, key,
                     range.first == range.last
                         ? arena_format(arena, "%" PRIu64, range.first)
                         : arena_format(arena, "%" PRIu64 "-%" PRIu64, range.first, range.last));
}

const char *subject_selector(struct arena *arena, const struct trace *trace, const struct subject *subject,
                             enum side side, bool wide, uint64_t size)
{
    const struct piece *first = subject->pieces[side].items;
    struct selector selector = describe_piece(arena, first);
    take_in(arena, &selector, subject->pieces[side]);
    take_in(arena, &selector, subject->peers[side]);
    number_pieces(&selector, subject, side);
    if (wide)
        take_in_other_calls(&selector, trace, subject, side, size);

    const char *terms = with_text(arena, NULL, "op", selector.op);
    terms = with_text(arena, terms, "node", selector.node);
    terms = with_text(arena, terms, "layer", selector.layer);
    if (selector.file)
        terms = with_text(arena, terms, "line",
                          arena_format(arena, "%s:%" PRIu64, selector.file, selector.line.first));
    terms = with_text(arena, terms, "shape", selector.shape);
    terms = with_range(arena, terms, "step", selector.step);
    terms = with_range(arena, terms, "rank", selector.rank);
    terms = with_range(arena, terms, "nth", selector.nth);
    uint64_t index = (uint64_t)(first->operand - first->op->operands);
    return with_range(arena, terms, "operand", (struct range){index, index});
}

bool origin_may_move(const struct origin *origin)
{
    switch (origin->cause) {
    case CAUSE_RACE:
    case CAUSE_UNKNOWN:
    case CAUSE_INPUT_DATA:
    case CAUSE_OP_ORDER:
    case CAUSE_UNINITIALIZED:
    case CAUSE_CORRUPTION:
        return true;
    default:
        return origin->in_helper || origin->at.op->thread > 0;
    }
}
