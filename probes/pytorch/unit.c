#include "probes/pytorch/unit.h"

#include "probes/pytorch/cuda.h"
#include "probes/pytorch/graphs.h"
#include "probes/pytorch/sites.h"
#include "probes/pytorch/written.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_HASHED_TABLE = 16 << 20
};

void unit_begin(struct unit *unit, const struct torch_operator *op, const struct call_site *site)
{
    unit->op = op_begin();
    unit->info = (struct op_info){.name = op->name, .kind = op->kind, .site = site};
    unit->output_flags = OPERAND_WRITTEN;
    if (op->traits & TRAIT_UNWRITTEN)
        unit->output_flags |= OPERAND_SHAPE_ONLY;
    if (op->kind == OP_COLLECTIVE)
        unit->output_flags |= OPERAND_PENDING;
    unit->cover = NULL;
    unit->traits = op->traits;
    unit->on_gpu = unit->marked = false;
    unit->gpu = -1;
    unit->draw.generator = unit->philox.state = NULL;
    unit->tensors = unit->inline_tensors;
    unit->tensor_count = 0;
    unit->tensor_capacity = UNIT_INLINE_TENSORS;
}

static void free_tensors(struct unit *unit)
{
    if (unit->tensors != unit->inline_tensors)
        free(unit->tensors);
}

static bool make_room(struct unit *unit)
{
    if (unit->tensor_count < unit->tensor_capacity)
        return true;
    struct unit_tensor *larger = calloc(2 * unit->tensor_capacity, sizeof *larger);
    if (!larger)
        return false;
    memcpy(larger, unit->tensors, unit->tensor_count * sizeof *larger);
    free_tensors(unit);
    unit->tensors = larger;
    unit->tensor_capacity *= 2;
    return true;
}

/* A copy between two GPUs has its input hashed on one, and its output on the other. */
static const char *use_gpu(struct unit *unit, int gpu)
{
    if (gpu < 0 || gpu == unit->gpu)
        return NULL;
    if (unit->gpu >= 0)
        return "tensors on several GPUs";
    const char *gap = cuda_use_stream(unit->op, gpu);
    if (!gap)
        unit->gpu = gpu;
    return gap;
}

static void add(struct unit *unit, const char *name, const struct tensor_impl *tensor, unsigned flags)
{
    if (tensor_on_gpu(tensor) && (flags & OPERAND_WRITTEN || !(flags & OPERAND_NO_DIGEST))) {
        unit->on_gpu = true;
        const char *gap = use_gpu(unit, tensor_gpu(tensor));
        if (gap && !(flags & OPERAND_NO_DIGEST)) {
            flags |= OPERAND_UNCOVERED;
            unit->info.gap = gap;
        }
    }
    /* What leaves or enters PyTorch is hashed as it is. */
    if (unit->info.kind != OP_COMPUTE && probe_detail() == DETAIL_OUTPUTS)
        written_forget(tensor_storage_key(tensor));
    const char *gap = tensor_add(unit->op, name, tensor, flags);
    if (gap)
        unit->info.gap = gap;
}

/* Collectives run in order on their own stream, so one may follow another with no wait. Any other op must
 * have waited. */
static bool is_unsettled(const struct unit *unit, const struct tensor_impl *tensor)
{
    switch (tensor_mark(tensor)) {
    case MARK_SCRATCH:
        return true;
    case MARK_DOWNLOAD:
        return unit->traits & TRAIT_HANDS_ON;
    case MARK_COLLECTIVE:
        if (unit->info.kind == OP_COLLECTIVE)
            return true;
        tensor_set_mark(tensor, MARK_NONE);
        return false;
    default:
        return false;
    }
}

/* Returns the flags that the storage's mark calls for. */
static unsigned update_mark(const struct unit *unit, const struct tensor_impl *tensor, bool fresh)
{
    if (unit->output_flags & OPERAND_PENDING && tensor_on_gpu(tensor))
        tensor_set_mark(tensor, MARK_COLLECTIVE);
    if (unit->output_flags & OPERAND_PENDING || !marks_in_use())
        return 0;
    if (fresh && !unit->marked)
        tensor_set_mark(tensor, MARK_NONE);
    enum mark mark = tensor_mark(tensor);
    return mark == MARK_SCRATCH || (mark == MARK_DOWNLOAD && unit->marked) ? OPERAND_PENDING : 0;
}

static void add_written(struct unit *unit, const char *name, const struct tensor_impl *tensor, bool fresh)
{
    if (fresh && tensor_on_gpu(tensor))
        tensor_trim_block(tensor);
    add(unit, name, tensor,
        unit->output_flags | update_mark(unit, tensor, fresh) | (fresh ? OPERAND_FRESH : 0));
}

void unit_add_input(struct unit *unit, const char *name, struct tensor_impl *tensor, enum use use,
                    unsigned flags)
{
    if (!unit->op || tensor_sort(tensor) == TENSOR_UNDEFINED)
        return;
    if (use == USE_SHAPE)
        flags |= OPERAND_SHAPE_ONLY;
    if (use == USE_LOOKUP && tensor_bytes(tensor) > LARGEST_HASHED_TABLE && !torch.requires_grad(tensor))
        flags |= OPERAND_UNHASHED;
    if (use != USE_SHAPE && marks_in_use() && is_unsettled(unit, tensor))
        flags |= OPERAND_UNHASHED;
    /* A captured copy reads the host's memory anew at each replay. */
    if (unit->traits & TRAIT_TRANSFER && tensor_on_cpu(tensor) && graphs_capturing())
        flags |= OPERAND_UNHASHED;
    unit->on_gpu |= use != USE_SHAPE && tensor_on_gpu(tensor);
    if (use != USE_OVERWRITE)
        add(unit, name, tensor, flags);

    if (!make_room(unit)) {
        unit_add_gap(unit, "a tensor for which there was no memory");
        return;
    }
    /* A boxed call lets go of its arguments before the end callback. */
    bool written = use == USE_UPDATE || use == USE_OVERWRITE;
    if (written)
        tensor_hold(tensor);
    unit->tensors[unit->tensor_count++] = (struct unit_tensor){
        tensor_storage_key(tensor), written ? tensor : NULL, name, tensor_is_weight(tensor)};
}

void unit_run(struct unit *unit)
{
    op_enter(unit->op);
}

void unit_import(struct unit *unit)
{
    unit->info.kind = OP_IMPORT;
    unit->output_flags |= OPERAND_SHAPE_ONLY;
    unit_run(unit);
}

void unit_hide(struct unit *unit)
{
    unit->cover = unit->op;
    unit->op = NULL;
    op_enter(unit->cover);
}

/* copy_(self, src, non_blocking) */
void unit_add_transfer(struct unit *unit, const struct value *arguments)
{
    if (arguments[0].tag == TAG_TENSOR && arguments[1].tag == TAG_TENSOR && arguments[2].boolean &&
        tensor_on_cpu(arguments[0].tensor) && tensor_on_gpu(arguments[1].tensor)) {
        tensor_set_mark(arguments[0].tensor, MARK_DOWNLOAD);
        unit->marked = true;
    }
}

bool unit_writes(const struct unit *unit, const struct tensor_impl *tensor)
{
    for (size_t i = 0; i < unit->tensor_count; i++)
        if (unit->tensors[i].held == tensor)
            return true;
    return false;
}

/* A child's own generator may not outlive the child, so only the default one is followed. */
void unit_add_child(struct unit *unit, const struct torch_operator *child, const struct value *arguments)
{
    if (child->traits & TRAIT_BACKEND && !unit->info.kernel)
        unit->info.kernel = child->name;
    if (child->kind == OP_COLLECTIVE && unit->info.kind == OP_COMPUTE)
        unit->info.kind = OP_COLLECTIVE;
    if (child->traits & TRAIT_TRANSFER)
        unit_add_transfer(unit, arguments);
    if (child->generator >= 0 && !unit->draw.generator &&
        value_tag(&arguments[child->generator]) == TAG_NONE &&
        !(arguments[0].tag == TAG_TENSOR && tensor_on_gpu(arguments[0].tensor)))
        draw_begin(&unit->draw, NULL);
}

/* The op has pointed a tensor at a storage. If PyTorch allocated that, the tensor is just a view, except in
 * unpickling, where the old file format fills the storage only afterwards. */
static void add_imported(struct unit *unit, const struct unit_tensor *argument)
{
    if (tensor_is_foreign(argument->held))
        add(unit, argument->name, argument->held, OPERAND_WRITTEN);
    else if (site_is_in(unit->info.site, UNPICKLING))
        add(unit, argument->name, argument->held, OPERAND_WRITTEN | OPERAND_FRESH | OPERAND_SHAPE_ONLY);
    else
        unit_drop(unit);
}

void unit_add_effects(struct unit *unit)
{
    op_leave(unit->op);
    unit->gpu = -1;
    draw_end(&unit->draw, unit->op);
    if (unit->philox.state)
        philox_add(&unit->philox, unit->op);
    for (size_t i = 0; i < unit->tensor_count && unit->op; i++) {
        const struct unit_tensor *argument = &unit->tensors[i];
        if (!argument->held)
            continue;
        bool reallocated = tensor_storage_key(argument->held) != argument->key;
        if (unit->info.kind == OP_IMPORT)
            add_imported(unit, argument);
        else
            add_written(unit, argument->name, argument->held, reallocated);
    }
}

static const struct unit_tensor *input_sharing(const struct unit *unit, const struct tensor_impl *tensor)
{
    uint64_t key = tensor_storage_key(tensor);
    for (size_t i = 0; key && i < unit->tensor_count; i++)
        if (unit->tensors[i].key == key)
            return &unit->tensors[i];
    return NULL;
}

void unit_add_output(struct unit *unit, const char *name, const struct tensor_impl *tensor)
{
    enum tensor_sort sort = tensor_sort(tensor);
    bool empty_buffer = unit->info.kind == OP_ALLOCATE && tensor_fields(tensor)->count == 0;
    if (sort == TENSOR_FAKE || empty_buffer)
        unit_drop(unit);
    if (!unit->op || sort == TENSOR_UNDEFINED)
        return;
    /* A compiled region hands its weights on to its backward pass, unchanged. */
    const struct unit_tensor *input = input_sharing(unit, tensor);
    if (!input || !input->weight)
        add_written(unit, name, tensor, !input);
    /* Several results can be views of one new block, which is fresh only once. */
    if (!input && tensor_on_gpu(tensor) && make_room(unit))
        unit->tensors[unit->tensor_count++] = (struct unit_tensor){tensor_storage_key(tensor)};
}

void unit_add_scratch(struct unit *unit, const char *name, const struct tensor_impl *tensor)
{
    if (!unit->op || tensor_sort(tensor) != TENSOR_REAL)
        return;
    tensor_set_mark(tensor, MARK_SCRATCH);
    add(unit, name, tensor,
        OPERAND_WRITTEN | OPERAND_PENDING | (input_sharing(unit, tensor) ? 0 : OPERAND_FRESH));
}

void unit_add_gap(struct unit *unit, const char *gap)
{
    static const struct tensor_view unknown = {.dtype = DTYPE_UNKNOWN};
    op_add_tensor(unit->op, "result", &unknown, (struct place){0}, OPERAND_WRITTEN | OPERAND_UNCOVERED);
    unit->info.gap = gap;
}

void unit_drop(struct unit *unit)
{
    op_discard(unit->op);
    unit->op = NULL;
}

void unit_end(struct unit *unit)
{
    op_end(unit->op, &unit->info);
    op_discard(unit->cover);
    unit->op = NULL;
    for (size_t i = 0; i < unit->tensor_count; i++)
        if (unit->tensors[i].held)
            tensor_release(unit->tensors[i].held);
    free_tensors(unit);
}
