#include "trace/ceilings.h"
#include "trace/cursor.h"
#include "trace/decode.h"
#include "trace/format.h"

#include <limits.h>
#include <string.h>

/* Spans and counts stay below this, so that sums of a few of them cannot overflow. */
#define EXTENT_LIMIT (INT64_C(1) << 56)

struct defined {
    enum record_type type;
    const void *value;
};

struct decoder {
    struct trace *trace;
    struct trace_file *file;
    LIST(struct defined) definitions;
    uint64_t last_order;
};

static const struct call_site nowhere;

/* A value of an enum, to which later writers may add. Theirs are read as 0. */
static unsigned take_known(struct decoder *decoder, struct cursor *cursor, unsigned count)
{
    uint64_t number = take_number(cursor);
    decoder->file->state.unfamiliar |= number >= count;
    return number < count ? (unsigned)number : 0;
}

static inline const void *take_defined(struct decoder *decoder, struct cursor *cursor, enum record_type type)
{
    uint64_t id = take_below(cursor, decoder->definitions.count + 1);
    if (id == 0 || !decoder->definitions.items)
        return NULL;
    const struct defined *defined = &decoder->definitions.items[id - 1];
    cursor->bad |= defined->type != type;
    return cursor->bad ? NULL : defined->value;
}

/* Yields whether `count` is past its limit. */
static inline bool refuse(struct decoder *decoder, size_t count, int limit, const char *what)
{
    struct trace *trace = decoder->trace;
    if (count > (size_t)limit && !trace->transient)
        trace->refusal = arena_format(&trace->arena, "has over %d %s, which is the limit", limit, what);
    return count > (size_t)limit;
}

static const char *intern_text(struct decoder *decoder, struct cursor text, size_t longest)
{
    size_t size = remaining(&text) < longest ? remaining(&text) : longest;
    return pool_intern(decoder->trace->pool, text.at, strnlen((const char *)text.at, size));
}

static void decode_addresses(struct decoder *decoder, struct cursor *fields, struct call_site *site)
{
    struct code_address addresses[CALL_SITE_MAX_ADDRESSES];
    uint64_t count = take_number(fields);
    site->address_count = count < CALL_SITE_MAX_ADDRESSES ? (int)count : CALL_SITE_MAX_ADDRESSES;
    for (int i = 0; i < site->address_count; i++) {
        addresses[i].module = take_defined(decoder, fields, RECORD_TEXT);
        addresses[i].build = take_defined(decoder, fields, RECORD_TEXT);
        addresses[i].offset = take_number(fields);
        fields->bad |= !addresses[i].module || !addresses[i].build;
    }
    if (count > 0)
        site->addresses =
            pool_intern(decoder->trace->pool, addresses, (size_t)site->address_count * sizeof *addresses);
}

static const void *decode_stack(struct decoder *decoder, struct cursor *fields)
{
    struct call_site site;
    memset(&site, 0, sizeof site);
    site.layer = take_defined(decoder, fields, RECORD_TEXT);
    uint64_t frames = take_number(fields);
    site.frame_count = frames < CALL_SITE_MAX_FRAMES ? (int)frames : CALL_SITE_MAX_FRAMES;
    for (int i = 0; i < site.frame_count; i++) {
        struct frame *frame = &site.frames[i];
        const char *file = take_defined(decoder, fields, RECORD_TEXT);
        frame->file = file ? file : "?";
        frame->function = take_defined(decoder, fields, RECORD_TEXT);
        uint64_t line = take_below(fields, UINT64_C(2) * INT_MAX + 2);
        frame->line = (int)(line >> 1);
        frame->user = line & 1;
    }
    if (frames == 0 && remaining(fields) > 0)
        decode_addresses(decoder, fields, &site);
    struct trace *trace = decoder->trace;
    const struct call_site *interned = pool_intern(trace->pool, &site, sizeof site);
    if (site.address_count > 0 && !fields->bad && !map_increment(&trace->seen_sites, (uintptr_t)interned))
        LIST_ADD(trace->native_sites, interned);
    return interned;
}

static const struct call_site *take_stack(struct decoder *decoder, struct cursor *fields)
{
    const struct call_site *site = take_defined(decoder, fields, RECORD_STACK);
    return site ? site : &nowhere;
}

static void decode_children(struct decoder *decoder, struct cursor *fields, struct op_info *info)
{
    struct child children[OP_MAX_CHILDREN];
    memset(children, 0, sizeof children);
    uint64_t count = take_number(fields);
    info->child_count = count < OP_MAX_CHILDREN ? (int)count : OP_MAX_CHILDREN;
    for (int i = 0; i < info->child_count; i++) {
        children[i].kind = take_known(decoder, fields, CHILD_KIND_COUNT);
        children[i].name = take_defined(decoder, fields, RECORD_TEXT);
        children[i].settings = take_defined(decoder, fields, RECORD_TEXT);
        fields->bad |= !children[i].name;
    }
    if (children[0].kind == CHILD_CALL_KERNEL)
        children[0].kind = CHILD_KERNEL;
    if (count > 0)
        info->children =
            pool_intern(decoder->trace->pool, children, (size_t)info->child_count * sizeof *children);
}

static const void *decode_site(struct decoder *decoder, struct cursor *fields)
{
    struct op_info info;
    memset(&info, 0, sizeof info);
    const char **texts[] = {&info.name, &info.kernel, &info.node, &info.forward, &info.mode, &info.gap};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        *texts[i] = take_defined(decoder, fields, RECORD_TEXT);
    info.site = take_stack(decoder, fields);
    info.kind = take_known(decoder, fields, OP_KIND_COUNT);
    info.phase = take_known(decoder, fields, PHASE_COUNT);
    info.replica = (int)take_below(fields, 1 << 16);
    if (remaining(fields) > 0)
        decode_children(decoder, fields, &info);
    fields->bad |= !info.name;
    return pool_intern(decoder->trace->pool, &info, sizeof info);
}

static bool multiply(int64_t a, int64_t b, int64_t *product)
{
    return !__builtin_mul_overflow(a, b, product) && -EXTENT_LIMIT < *product && *product < EXTENT_LIMIT;
}

/* Works out the count and the span, and the strides of a row-major tensor. */
static bool measure_form(struct form *form, const int64_t *shape, int64_t *strides, bool strided)
{
    int64_t count = 1, low = 0, high = 0, size = (int64_t)dtype_size(form->dtype);
    for (int i = 0; i < form->ndim; i++)
        if (shape[i] == 0)
            return true;
    bool broadcast = false;
    for (int i = form->ndim - 1; i >= 0; i--) {
        int64_t reach;
        if (!strided)
            strides[i] = count;
        if (!multiply(count, shape[i], &count) || !multiply(shape[i] - 1, strides[i], &reach))
            return false;
        *(reach < 0 ? &low : &high) += reach;
        broadcast |= shape[i] > 1 && strides[i] == 0;
    }
    form->count = (uint64_t)count;
    form->dense = !broadcast && high - low + 1 == count;
    return multiply(low, size, &form->low) && multiply(high + 1, size, &form->high);
}

static const void *decode_form(struct decoder *decoder, struct cursor *fields)
{
    int64_t shape[TENSOR_MAX_DIMS], strides[TENSOR_MAX_DIMS] = {0};
    struct form form;
    memset(&form, 0, sizeof form);
    form.role = take_known(decoder, fields, ROLE_COUNT);
    form.flags = (unsigned)(take_number(fields) & OPERAND_FLAGS);
    form.dtype = take_known(decoder, fields, DTYPE_COUNT);
    uint64_t layout = take_below(fields, 2 * (TENSOR_MAX_DIMS + 1));
    form.ndim = (int)(layout >> 1);
    for (int i = 0; i < form.ndim; i++)
        shape[i] = (int64_t)take_below(fields, INT64_MAX);
    for (int i = 0; layout & 1 && i < form.ndim; i++)
        strides[i] = unzigzag(take_number(fields));
    form.name = intern_text(decoder, take_bytes(fields, take_number(fields)), LONGEST_TEXT);
    /* A sparse or meta tensor may have a shape that no memory could hold. It then spans nothing. */
    if (!measure_form(&form, shape, strides, layout & 1)) {
        fields->bad |= !(form.flags & OPERAND_NO_DIGEST);
        form.count = 0;
        form.low = form.high = 0;
    }
    form.shape = pool_intern(decoder->trace->pool, shape, (size_t)form.ndim * sizeof *shape);
    form.strides = pool_intern(decoder->trace->pool, strides, (size_t)form.ndim * sizeof *strides);
    return pool_intern(decoder->trace->pool, &form, sizeof form);
}

/* For what is seldom the same twice. */
static const void *keep(struct trace *trace, const void *data, size_t size)
{
    return trace->transient ? arena_copy(&trace->arena, data, size) : pool_intern(trace->pool, data, size);
}

static const void *decode_sketch(struct decoder *decoder, struct cursor *fields)
{
    struct sketch sketch = {0};
    take_struct(fields, &sketch, sizeof sketch);
    decoder->trace->has_sketches = true;
    return keep(decoder->trace, &sketch, sizeof sketch);
}

static void decode_note(struct decoder *decoder, struct cursor *fields)
{
    const char *key = intern_text(decoder, *fields, LONGEST_NOTE_KEY);
    take_bytes(fields, strnlen((const char *)fields->at, remaining(fields)) + 1);
    struct trace_note note = {key, intern_text(decoder, *fields, LONGEST_NOTE_VALUE)};
    if (!fields->bad && !decode_mark(decoder->trace->pool, decoder->file, note))
        LIST_ADD(decoder->file->notes, note);
    fields->bad |= refuse(decoder, decoder->file->notes.count, MOST_NOTES, "notes");
}

static const struct stream_place *decode_place(struct decoder *decoder, struct cursor *fields)
{
    struct stream_place place;
    memset(&place, 0, sizeof place);
    place.stream = (uint32_t)take_below(fields, UINT32_MAX);
    place.device = (uint32_t)take_below(fields, UINT32_MAX);
    uint64_t count = take_number(fields);
    place.unordered_count = count < STREAM_MAX_UNORDERED ? (uint32_t)count : STREAM_MAX_UNORDERED;
    for (uint32_t i = 0; i < place.unordered_count; i++) {
        place.unordered[i].stream = (uint32_t)take_below(fields, UINT32_MAX);
        place.unordered[i].since = take_number(fields);
    }
    return place.stream ? keep(decoder->trace, &place, sizeof place) : NULL;
}

/* Nearly all the time of reading is spent here; a cursor of its own can stay in registers. */
__attribute__((flatten)) static void decode_op(struct decoder *decoder, struct cursor *record)
{
    struct cursor own = *record, *fields = &own;
    struct traced_op op = {.info = take_defined(decoder, fields, RECORD_SITE)};
    op.order = decoder->last_order += take_number(fields);
    op.step = (uint32_t)take_below(fields, UINT32_MAX);
    op.thread = (uint32_t)take_below(fields, UINT32_MAX);
    op.operand_count = (uint32_t)take_below(fields, remaining(fields) / 4 + 1);
    if (refuse(decoder, op.operand_count, MOST_OPERANDS, "operands in one op")) {
        record->bad = true;
        return;
    }
    op.operands = arena_allocate(&decoder->trace->arena, op.operand_count, sizeof *op.operands);
    fields->bad |= !op.info;
    for (uint32_t i = 0; i < op.operand_count && !fields->bad; i++) {
        struct operand *operand = &op.operands[i];
        operand->form = take_defined(decoder, fields, RECORD_FORM);
        operand->sketch = take_defined(decoder, fields, RECORD_SKETCH);
        operand->storage = take_number(fields);
        operand->offset = take_below(fields, EXTENT_LIMIT);
        fields->bad |= !operand->form;
        if (operand->form && operand_hashed(operand))
            take_struct(fields, &operand->digest, sizeof operand->digest);
    }
    if (!fields->bad && remaining(fields) > 0)
        op.place = decode_place(decoder, fields);
    if (!fields->bad)
        LIST_ADD(decoder->file->ops, op);
    record->bad = own.bad;
}

static void decode_inflow(struct decoder *decoder, struct cursor *fields)
{
    uint64_t kind = take_number(fields);
    struct inflow inflow = {.flags = (unsigned)take_number(fields)};
    inflow.order = take_number(fields);
    inflow.step = (uint32_t)take_below(fields, UINT32_MAX);
    inflow.size = take_number(fields);
    inflow.value = take_number(fields);
    inflow.sequence = take_number(fields);
    inflow.call = take_defined(decoder, fields, RECORD_TEXT);
    inflow.path = take_defined(decoder, fields, RECORD_TEXT);
    inflow.site = take_stack(decoder, fields);
    inflow.made = take_stack(decoder, fields);
    inflow.marks = remaining(fields) > 0 ? (uint32_t)take_below(fields, UINT32_MAX) : 0;
    fields->bad |= !inflow.call;
    if (fields->bad || kind >= INFLOW_KIND_COUNT)
        return;
    inflow.kind = (enum inflow_kind)kind;
    LIST_ADD(decoder->file->inflows, inflow);
}

static void decode_rows(struct decoder *decoder, struct cursor *fields)
{
    struct row_hashes rows = {take_number(fields)};
    rows.operand = (uint32_t)take_below(fields, UINT32_MAX);
    rows.count = (uint32_t)(remaining(fields) / sizeof *rows.hashes);
    rows.hashes = arena_copy(&decoder->trace->arena, fields->at, rows.count * sizeof *rows.hashes);
    if (!fields->bad)
        LIST_ADD(decoder->file->rows, rows);
}

static void decode_record(struct decoder *decoder, uint64_t type, struct cursor *fields)
{
    const void *value = NULL;
    switch (type) {
    case RECORD_TEXT:
        value = intern_text(decoder, *fields, LONGEST_TEXT);
        break;
    case RECORD_STACK:
        value = decode_stack(decoder, fields);
        break;
    case RECORD_SITE:
        value = decode_site(decoder, fields);
        break;
    case RECORD_FORM:
        value = decode_form(decoder, fields);
        break;
    case RECORD_SKETCH:
        value = decode_sketch(decoder, fields);
        break;
    case RECORD_NOTE:
        decode_note(decoder, fields);
        break;
    case RECORD_INFLOW:
        decode_inflow(decoder, fields);
        break;
    case RECORD_ROWS:
        decode_rows(decoder, fields);
        break;
    case RECORD_OP:
        if (decoder->trace->depth == READ_ALL)
            decode_op(decoder, fields);
        break;
    default:
        break;
    }
    if (value)
        LIST_ADD(decoder->definitions, (struct defined){type, value});
}

bool decode_position(const unsigned char *records, size_t size, struct block_position *position)
{
    struct cursor cursor = {records, records + size};
    if (take_number(&cursor) != RECORD_BEGIN)
        return false;
    struct cursor fields = take_bytes(&cursor, take_number(&cursor));
    position->slot = take_number(&fields);
    position->sequence = take_number(&fields);
    return !fields.bad;
}

bool decode_records(struct trace *trace, struct trace_file *file, const unsigned char *records, size_t size)
{
    struct decoder decoder = {trace, file};
    struct cursor cursor = {records, records + size};
    for (size_t count = 1; remaining(&cursor) > 0 && !cursor.bad; count++) {
        uint64_t type = take_number(&cursor);
        struct cursor fields = take_bytes(&cursor, take_number(&cursor));
        fields.bad |= refuse(&decoder, count, MOST_BLOCK_RECORDS, "records in one block");
        if (!fields.bad)
            decode_record(&decoder, type, &fields);
        cursor.bad |= fields.bad;
    }
    free(decoder.definitions.items);
    return !cursor.bad;
}
