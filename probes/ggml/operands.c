/* Hashes what each row of a node reads and writes, in a form that does not depend on the batch around it. */
#include "probes/ggml/nodes.h"
#include "probes/ggml/sharing.h"
#include "probes/ggml/weights.h"
#include "util/hash.h"

static const char unreadable[] = "a tensor whose layout is not known";
static const char no_memory[] = "a tensor that there was no memory to gather";

static struct region region_in(const struct recording *recording, const struct tensor *tensor)
{
    return region_of(recording->plan.ggml, tensor);
}

/* The graph says which node made a source, so each row of each node is a storage of its own. A leaf has none:
 * the program or an earlier graph filled it. */
static struct place place_of(const struct recording *recording, const struct tensor *tensor, int64_t row)
{
    const struct step *maker = plan_step(&recording->plan, behind_views(recording->plan.ggml, tensor));
    if (!maker || (row < 0 && maker->in_rows && maker->rows.count > 1))
        return (struct place){0};
    uint64_t key = hash_mix((uintptr_t)maker->tensor, maker->in_rows && row > 0 ? (uint64_t)row : 0);
    uintptr_t start = (uintptr_t)maker->tensor->data, at = (uintptr_t)tensor->data;
    return (struct place){key | UINT64_C(1) << 63, at > start ? at - start : 0};
}

/* An output's name is the node's. */
static const char *name_of(const struct recording *recording, const struct tensor *tensor)
{
    const struct tensor *root = behind_views(recording->plan.ggml, tensor);
    return root == recording->last->tensor ? NULL : root->name;
}

void add_uncovered(struct recording *recording, const struct tensor *tensor, unsigned flags, const char *gap)
{
    /* Its shape would pass for a difference between two batch sizes. */
    const struct tensor_view view = {.dtype = region_in(recording, tensor).dtype};
    recording->gap = gap;
    for (int64_t i = 0; i < recording->op_count; i++)
        op_add_tensor(recording->ops[i], name_of(recording, tensor), &view,
                      (struct place){place_of(recording, tensor, i).storage},
                      flags | OPERAND_UNCOVERED | (flags & OPERAND_WRITTEN ? OPERAND_FRESH : 0));
}

/* Room for the elements of an operand that do not lie one after another. */
static char *gather(struct recording *recording, size_t bytes, unsigned *flags)
{
    char *room = scratch_reserve(&recording->gathered, bytes);
    if (!room) {
        recording->gap = no_memory;
        *flags |= OPERAND_UNCOVERED;
    }
    return room;
}

/* `known` is NULL, or its digest. */
static void add_dense_row(struct recording *recording, int64_t index, const struct tensor *tensor,
                          struct region row, const struct digest *known, struct place place, unsigned flags)
{
    struct op *op = recording->ops[index];
    region_flatten(&row);
    const struct tensor_view view = region_view(&row);
    if (!op || flags & OPERAND_UNCOVERED) {
        op_add_tensor(op, name_of(recording, tensor), &view, place, flags);
        return;
    }
    op_add_hashed_tensor(op, name_of(recording, tensor), &view, place, flags,
                         known ? *known : sharing_digest(&view, recording->threads));
    op_add_rows(op, &view, flags);
}

/* A row has one dimension, whatever its place in the batch's tensor. With `sight`, only those elements of
 * dimension 0 count. */
static void add_row(struct recording *recording, int64_t op, const struct tensor *tensor, struct region row,
                    const struct sight *sight, struct place place, unsigned flags)
{
    if (sight || !region_is_dense(&row)) {
        char *room = gather(recording, region_bytes(&row), &flags), *end = room;
        if (room && !sight)
            region_copy(&row, room);
        for (size_t i = 0; room && sight && i < sight->span_count; i++) {
            struct region part = row;
            region_narrow(&part, 0, sight->spans[i].first, sight->spans[i].count);
            end = region_copy(&part, end);
        }
        row.data = room;
        row.shape[GGML_DIMS - 1] = sight ? sight->cells : row.shape[GGML_DIMS - 1];
    }
    add_dense_row(recording, op, tensor, row, NULL, place, flags);
}

static const struct sight *read_mask(struct recording *recording, const struct tensor *mask)
{
    if (!mask || !recording->last->in_rows)
        return NULL;
    recording->sights = masks_read(&recording->masks, recording->plan.ggml, mask, recording->op_count);
    recording->mask = recording->sights ? mask : NULL;
    return recording->sights;
}

static void add_rows(struct recording *recording, const struct tensor *tensor, struct rows rows,
                     const struct tensor *mask, unsigned flags)
{
    const struct region whole = region_in(recording, tensor);
    const struct sight *sights =
        mask && mask->sizes[0] == tensor->sizes[0] ? read_mask(recording, mask) : NULL;
    const struct digest *digests =
        sights ? NULL : sharing_rows(&recording->row_digests, whole, rows, recording->threads);
    for (int64_t i = 0; i < recording->op_count; i++) {
        const struct region row = region_row(whole, rows, i);
        const struct place place = place_of(recording, tensor, i);
        if (digests)
            add_dense_row(recording, i, tensor, row, &digests[i], place, flags);
        else
            add_row(recording, i, tensor, row, sights ? &sights[i] : NULL, place, flags);
    }
}

static void add_whole(struct recording *recording, const struct tensor *tensor, unsigned flags)
{
    struct region region = region_in(recording, tensor);
    bool weight = !flags && is_weight(recording->plan.ggml, tensor);
    struct digest digest;
    if (weight && !weight_digest(recording->plan.ggml, tensor, &region, recording->threads, &digest)) {
        add_uncovered(recording, tensor, flags, unreadable);
        return;
    }
    if (!weight && recording->last->in_rows && region_is_dense(&region))
        region_flatten(&region);
    const struct tensor_view view = region_view(&region);
    if (!weight)
        digest = sharing_digest(&view, recording->threads);
    for (int64_t i = 0; i < recording->op_count; i++)
        op_add_hashed_tensor(recording->ops[i], name_of(recording, tensor), &view,
                             place_of(recording, tensor, -1), flags | (weight ? OPERAND_WEIGHT : 0), digest);
}

/* The keys or values that each token attends to, cell by cell. In a prompt each token sees one more than the
 * last, so its digest goes on from that one's. */
static void add_cells(struct recording *recording, const struct tensor *cache, int axis,
                      const struct sight *sights)
{
    struct region whole = region_in(recording, cache), hashed = {0};
    struct digest digest = {0};
    region_lead_with(&whole, axis);
    for (int64_t i = 0; i < recording->op_count; i++) {
        const struct sight *sight = &sights[i];
        struct region stream = whole, seen;
        unsigned flags = 0;
        region_narrow(&stream, AXIS_STREAMS, i * whole.shape[0] / recording->op_count, 1);
        seen = stream;
        region_narrow(&seen, 2, sight->span_count ? sight->spans->first : 0, sight->cells);
        if (sight->span_count > 1) {
            char *room = gather(recording, region_bytes(&seen), &flags), *end = room;
            for (size_t j = 0; room && j < sight->span_count; j++) {
                struct region part = stream;
                region_narrow(&part, 2, sight->spans[j].first, sight->spans[j].count);
                end = region_copy(&part, end);
            }
            const int64_t *shape = seen.shape;
            seen = (struct region){
                room, seen.dtype, {1, shape[1], shape[2], shape[3]}, {0, shape[2] * shape[3], shape[3], 1}};
        }
        bool goes_on = sight->span_count == 1 && seen.data == hashed.data && sight->cells >= hashed.shape[1];
        struct region fresh = seen;
        if (goes_on)
            region_narrow(&fresh, 2, hashed.shape[1], sight->cells - hashed.shape[1]);
        struct tensor_view view = region_view(&fresh);
        if (flags) {
            op_add_tensor(recording->ops[i], name_of(recording, cache), &view, (struct place){0}, flags);
            continue;
        }
        struct digest added = sharing_digest(&view, recording->threads);
        digest = goes_on ? digest_concat(digest, region_bytes(&hashed), added) : added;
        hashed = seen;
        /* Strides would tell of the cache's size, and matter only to a sketch. */
        view = (struct tensor_view){seen.data, seen.dtype, 3, seen.shape + 1,
                                    op_needs_values(recording->ops[i]) ? seen.strides + 1 : NULL};
        op_add_hashed_tensor(recording->ops[i], name_of(recording, cache), &view, (struct place){0}, 0,
                             digest);
    }
}

/* The mask of an attention's source, and the dimension that has the source's cells, or -1 for the mask
 * itself.
 */
static const struct tensor *mask_of_source(const struct recording *recording, const struct step *step,
                                           int index, int *axis)
{
    const struct tensor *node = step->tensor;
    enum op_class class = class_of(recording->plan.ggml, node);
    *axis = -1;
    if (class == CLASS_SOFTMAX)
        return index == 1 ? step->mask : NULL;
    if (class == CLASS_ATTENTION && index >= 1 && index <= 3) {
        *axis = index == 3 ? -1 : 1;
        return node->sources[3];
    }
    if (class != CLASS_PRODUCT || index != 0)
        return NULL;
    const struct step *scores = plan_step(&recording->plan, node->sources[1]);
    *axis = step->mask ? 1 : 0;
    return step->mask ? step->mask : scores ? scores->mask : NULL;
}

static bool add_masked(struct recording *recording, const struct step *step, int index)
{
    const struct tensor *source = step->tensor->sources[index];
    int axis;
    const struct tensor *mask = mask_of_source(recording, step, index, &axis);
    const struct sight *sights = read_mask(recording, mask);
    if (!sights || (axis >= 0 && region_in(recording, source).shape[GGML_DIMS - 1 - axis] != mask->sizes[0]))
        return false;
    if (axis >= 0)
        add_cells(recording, source, axis, sights);
    for (int64_t i = 0; axis < 0 && i < recording->op_count; i++)
        op_add_argument(recording->ops[i], "mask", DTYPE_UINT64, &sights[i].biases, -1);
    return true;
}

/* A lookup of embeddings reads a token. A selection of the batch's rows reads the row, wherever it is. */
static bool add_gathered(struct recording *recording, const struct tensor *node, int index)
{
    const struct plan *plan = &recording->plan;
    const struct tensor *table = node->sources[0], *indexes = node->sources[1], *positions = plan->positions;
    bool embeds = is_weight(plan->ggml, table);
    if (rows_of_source(plan, indexes).count || (embeds && index == 0))
        return false;
    for (int64_t i = 0; i < recording->op_count; i++) {
        int64_t chosen = integer_at(plan->ggml, indexes, i, 0, 0);
        struct region row = region_in(recording, table);
        if (embeds) {
            op_add_argument(recording->ops[i], "token", DTYPE_INT64, &chosen, -1);
            if (positions && i < positions->sizes[0])
                op_add_argument(recording->ops[i], "position", DTYPE_INT64,
                                &(int64_t){integer_at(plan->ggml, positions, i, 0, 0)}, -1);
        } else if (index == 0 && chosen >= 0 && chosen < table->sizes[1]) {
            region_narrow(&row, 1, chosen, 1);
            add_row(recording, i, table, row, NULL, place_of(recording, table, chosen), 0);
        }
    }
    return true;
}

static void add_positions(struct recording *recording, const struct tensor *positions)
{
    int64_t count = recording->op_count;
    for (int64_t i = 0; i < count; i++) {
        struct region row = region_in(recording, positions);
        region_narrow(&row, 0, i, positions->sizes[0] / count);
        row.strides[GGML_DIMS - 1] *= count;
        add_row(recording, i, positions, row, NULL, (struct place){0}, 0);
    }
}

static bool add_in_rows(struct recording *recording, const struct step *step, int index)
{
    const struct tensor *node = step->tensor, *source = node->sources[index];
    enum op_class class = class_of(recording->plan.ggml, node);
    /* Where the cache keeps a token changes nothing. */
    if ((class == CLASS_SCATTER && index == 1) || add_masked(recording, step, index) ||
        (class == CLASS_GATHER && add_gathered(recording, node, index)))
        return true;
    if (class == CLASS_ROPE && index == 1 && source->sizes[0] % recording->op_count == 0) {
        add_positions(recording, source);
        return true;
    }
    struct rows rows = rows_of_source(&recording->plan, source);
    if (!rows.count && class == CLASS_ELEMENTWISE && step->rows.axis != AXIS_FLAT &&
        !is_weight(recording->plan.ggml, source) &&
        source->sizes[step->rows.axis] == node->sizes[step->rows.axis] &&
        source->sizes[AXIS_STREAMS] == node->sizes[AXIS_STREAMS])
        rows = step->rows;
    if (rows.count != recording->op_count || (class == CLASS_PRODUCT && index == 0) ||
        (class == CLASS_ATTENTION && index > 0))
        return false;
    const struct step *maker = plan_step(&recording->plan, source);
    add_rows(recording, source, rows, class != CLASS_PRODUCT ? step->mask : maker ? maker->mask : NULL, 0);
    return true;
}

void add_source(struct recording *recording, const struct step *step, int index)
{
    const struct tensor *source = step->tensor->sources[index];
    if (region_in(recording, source).dtype == DTYPE_UNKNOWN)
        add_uncovered(recording, source, 0, unreadable);
    else if (!recording->last->in_rows || !add_in_rows(recording, step, index))
        add_whole(recording, source, 0);
}

/* Only the rows that the indexes name are written. */
static void add_scattered(struct recording *recording, const struct tensor *node, unsigned flags)
{
    const struct tensor *source = node->sources[0], *indexes = node->sources[1];
    const struct region whole = region_in(recording, node);
    int64_t each = element_count(source) / source->sizes[0] / recording->op_count;
    struct region written = {NULL, whole.dtype, {1, 1, 1, each * whole.shape[GGML_DIMS - 1]}, {0, 0, 0, 1}};
    for (int64_t op = 0; op < recording->op_count; op++) {
        char *end = gather(recording, region_bytes(&written), &flags);
        written.data = end;
        for (int64_t i = op * each; end && i < (op + 1) * each; i++) {
            int64_t matrix = i / source->sizes[1], i2 = matrix % source->sizes[2],
                    i3 = matrix / source->sizes[2];
            struct region row = whole;
            region_narrow(&row, 1,
                          integer_at(recording->plan.ggml, indexes, i % source->sizes[1],
                                     i2 % indexes->sizes[1], i3 % indexes->sizes[2]),
                          1);
            region_narrow(&row, 2, i2, 1);
            region_narrow(&row, 3, i3, 1);
            end = region_copy(&row, end);
        }
        add_row(recording, op, node, written, NULL, place_of(recording, node, op), flags);
    }
}

void add_output(struct recording *recording)
{
    const struct step *step = recording->last;
    unsigned flags = OPERAND_WRITTEN | OPERAND_FRESH;
    if (region_in(recording, step->tensor).dtype == DTYPE_UNKNOWN)
        add_uncovered(recording, step->tensor, flags, unreadable);
    else if (class_of(recording->plan.ggml, step->tensor) == CLASS_SCATTER)
        add_scattered(recording, step->tensor, flags);
    else if (step->in_rows)
        add_rows(recording, step->tensor, step->rows, step->mask, flags);
    else
        add_whole(recording, step->tensor, flags);
}
