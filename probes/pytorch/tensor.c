#include "probes/pytorch/tensor.h"

#include "probes/pytorch/cuda.h"
#include "probes/pytorch/written.h"
#include "util/hash.h"

#include <stdatomic.h>
#include <string.h>

enum {
    WRAPPED_NUMBER = 1 << 7, /* in the first byte of flags */
    /* Among the members that the subclasses add. */
    SPARSE_PARTS = 16,
    COMPRESSED_PARTS = 0,
    QUANTIZER_PARAMETERS = 24,
    STORAGE_KEY_BITS = 48
};

/* By c10::ScalarType, whose numbers are part of PyTorch's file format. The packed quantized types stay
 * unknown. */
static const enum dtype dtypes[] = {
    [0] = DTYPE_UINT8,
    [1] = DTYPE_INT8,
    [2] = DTYPE_INT16,
    [3] = DTYPE_INT32,
    [4] = DTYPE_INT64,
    [5] = DTYPE_FLOAT16,
    [6] = DTYPE_FLOAT32,
    [7] = DTYPE_FLOAT64,
    [8] = DTYPE_COMPLEX32,
    [9] = DTYPE_COMPLEX64,
    [10] = DTYPE_COMPLEX128,
    [11] = DTYPE_BOOL,
    [12] = DTYPE_QINT8,
    [13] = DTYPE_QUINT8,
    [14] = DTYPE_QINT32,
    [15] = DTYPE_BFLOAT16,
    [18 ... 21] = DTYPE_BITS8,
    [22] = DTYPE_BITS16,
    [23] = DTYPE_FLOAT8_E5M2,
    [24] = DTYPE_FLOAT8_E4M3FN,
    [25] = DTYPE_FLOAT8_E5M2FNUZ,
    [26] = DTYPE_FLOAT8_E4M3FNUZ,
    [27] = DTYPE_UINT16,
    [28] = DTYPE_UINT32,
    [29] = DTYPE_UINT64,
    [30 ... 43] = DTYPE_BITS8,
    [44] = DTYPE_FLOAT8_E8M0FNU,
    [45] = DTYPE_BITS8,
};

enum dtype dtype_from_torch(int scalar_type)
{
    return (size_t)scalar_type < COUNT_OF(dtypes) ? dtypes[scalar_type] : DTYPE_UNKNOWN;
}

static const void *storage_of(const struct tensor_impl *tensor)
{
    return FIELD(void *, tensor, TENSOR_STORAGE);
}

static const char *storage_data(const struct tensor_impl *tensor)
{
    return storage_of(tensor) ? FIELD(char *, storage_of(tensor), STORAGE_DATA) : NULL;
}

static const void *subclass_members(const struct tensor_impl *tensor)
{
    return tensor_fields(tensor) + 1;
}

enum tensor_sort tensor_sort(const struct tensor_impl *tensor)
{
    const struct tensor_fields *fields = tensor_fields(tensor);
    if (!fields->has_device)
        return TENSOR_UNDEFINED;
    if (fields->device_type == DEVICE_META)
        return TENSOR_FAKE;
    if (fields->keys & layout.transform_keys || (fields->keys & layout.python_keys && !storage_data(tensor)))
        return TENSOR_WRAPPER;
    return TENSOR_REAL;
}

/* Inside a transform, an op on plain tensors returns a wrapper. Its first member is the value. */
static const struct tensor_impl *unwrapped(const struct tensor_impl *tensor)
{
    while (tensor_fields(tensor)->keys & layout.transform_keys && !is_instance(tensor, CLASS_TENSOR))
        tensor = FIELD(struct tensor_impl *, subclass_members(tensor), 0);
    return tensor;
}

bool tensor_on_cpu(const struct tensor_impl *tensor)
{
    return tensor_fields(tensor)->has_device && tensor_fields(tensor)->device_type == DEVICE_CPU;
}

bool tensor_on_gpu(const struct tensor_impl *tensor)
{
    return tensor_fields(tensor)->has_device && tensor_fields(tensor)->device_type == DEVICE_CUDA;
}

int tensor_gpu(const struct tensor_impl *tensor)
{
    const struct tensor_fields *fields = tensor_fields(tensor);
    bool holds = tensor_on_gpu(tensor) && fields->count > 0 && tensor_sort(unwrapped(tensor)) == TENSOR_REAL;
    return holds ? fields->device_index : -1;
}

enum mark tensor_mark(const struct tensor_impl *tensor)
{
    return mark_get((uintptr_t)storage_data(tensor), storage_of(tensor));
}

void tensor_set_mark(const struct tensor_impl *tensor, enum mark mark)
{
    mark_set((uintptr_t)storage_data(tensor), storage_of(tensor), mark);
}

void tensor_trim_block(const struct tensor_impl *tensor)
{
    if (storage_of(tensor) && !tensor_is_foreign(tensor))
        cuda_trim_block(storage_data(tensor), FIELD(uint64_t, storage_of(tensor), STORAGE_SIZE));
}

static uint64_t key_of(const void *owner, const void *data)
{
    return hash_pointer(hash_pointer(0, owner), data) >> (64 - STORAGE_KEY_BITS) | 1;
}

/* A storage can be given other memory, and memory another storage. On a GPU the key is the block's address,
 * as for the kernels that run outside any op. */
uint64_t tensor_storage_key(const struct tensor_impl *tensor)
{
    if (tensor_on_gpu(tensor))
        return (uintptr_t)storage_data(tensor);
    return storage_data(tensor) ? key_of(storage_of(tensor), storage_data(tensor)) : 0;
}

bool tensor_is_foreign(const struct tensor_impl *tensor)
{
    return storage_of(tensor) && !FIELD(bool, storage_of(tensor), STORAGE_RESIZABLE);
}

/* An AutogradMeta holds its name, its gradient, then the node that made the tensor. */
bool tensor_is_weight(const struct tensor_impl *tensor)
{
    const void *autograd = FIELD(void *, tensor, TENSOR_AUTOGRAD);
    return autograd && !FIELD(void *, autograd, 2 * sizeof(void *) + torch.string_size) &&
           torch.requires_grad(tensor);
}

size_t tensor_bytes(const struct tensor_impl *tensor)
{
    const struct tensor_fields *fields = tensor_fields(tensor);
    return fields->count * dtype_size(dtype_from_torch(fields->scalar_type));
}

static struct tensor_view shape_of(const struct tensor_impl *tensor)
{
    const struct tensor_fields *fields = tensor_fields(tensor);
    struct tensor_view view = {.dtype = dtype_from_torch(fields->scalar_type)};
    if (fields->ndim > TENSOR_MAX_DIMS)
        return view;
    bool is_inline = fields->ndim <= INLINE_DIMS;
    view.ndim = (int)fields->ndim;
    view.shape = is_inline ? fields->inline_extents : fields->extents;
    view.strides = view.shape + (is_inline ? INLINE_DIMS : view.ndim);
    return view;
}

/* A storage can be shrunk under its tensors, as FSDP does to the weights that it is not using. */
static bool lies_in_storage(const struct tensor_impl *tensor, const struct tensor_view *view)
{
    int64_t last = tensor_fields(tensor)->offset, reach;
    if (last < 0 || !storage_data(tensor))
        return false;
    for (int i = 0; i < view->ndim; i++)
        if (__builtin_mul_overflow(view->shape[i] - 1, view->strides[i], &reach) || reach < 0 ||
            __builtin_add_overflow(last, reach, &last))
            return false;
    int64_t size = FIELD(int64_t, storage_of(tensor), STORAGE_SIZE);
    return !__builtin_mul_overflow(last, dtype_size(view->dtype), &last) &&
           last <= size - (int64_t)dtype_size(view->dtype);
}

static const char *why_unreadable(const struct tensor_impl *tensor, const struct tensor_view *view)
{
    const struct tensor_fields *fields = tensor_fields(tensor);
    if (!tensor_on_cpu(tensor) && !(tensor_on_gpu(tensor) && fields->device_index >= 0))
        return "a tensor on an unsupported device";
    if (tensor_sort(tensor) == TENSOR_WRAPPER)
        return "a tensor subclass";
    if (fields->keys & layout.nested_keys)
        return "a nested tensor";
    if (!is_instance(tensor, CLASS_TENSOR) && !is_instance(tensor, CLASS_QUANTIZED))
        return "a tensor in an opaque layout";
    if (view->dtype == DTYPE_UNKNOWN)
        return "a tensor of a packed or unknown type";
    if (fields->ndim > TENSOR_MAX_DIMS)
        return "a tensor of too many dimensions";
    if (fields->count > 0 && !lies_in_storage(tensor, view))
        return "a tensor whose storage was freed";
    return NULL;
}

static const char *add_strided(struct op *op, const char *name, const struct tensor_impl *tensor,
                               unsigned flags)
{
    const struct tensor_fields *fields = tensor_fields(tensor);
    struct tensor_view view = shape_of(tensor);
    struct place place = {tensor_storage_key(tensor), fields->offset * dtype_size(view.dtype)};
    if (fields->keys & layout.zero_keys)
        flags |= OPERAND_SHAPE_ONLY;
    const char *gap = flags & OPERAND_SHAPE_ONLY ? NULL : why_unreadable(tensor, &view);
    if (gap)
        flags = (flags & ~OPERAND_NO_DIGEST) | OPERAND_UNCOVERED;
    if (!(flags & OPERAND_NO_DIGEST) && place.storage)
        view.data = storage_data(tensor) + place.offset;

    /* A Python number is passed as a tensor, which no op has written. */
    bool is_number = view.data && view.ndim == 0 && fields->flags[0] & WRAPPED_NUMBER;
    if (view.data && tensor_on_gpu(tensor))
        op_add_device_tensor(op, name, &view, place, flags);
    else if (is_number && !(flags & OPERAND_WRITTEN))
        op_add_argument(op, name, view.dtype, view.data, -1);
    else if (probe_detail() == DETAIL_OUTPUTS)
        written_add(op, name, &view, place, flags, tensor_is_foreign(tensor));
    else
        op_add_tensor(op, name, &view, place, flags);

    /* The digest is that of the stored values, to which these are yet to be applied. */
    if (fields->keys & layout.conjugate_keys)
        op_add_argument(op, "conjugated", DTYPE_TEXT, name, (int64_t)strlen(name));
    if (fields->keys & layout.negative_keys)
        op_add_argument(op, "negated", DTYPE_TEXT, name, (int64_t)strlen(name));
    return gap;
}

/* Adds the dense tensors that are members of `owner`, one for each name. */
static const char *add_parts(struct op *op, const char *const *names, const void *owner, size_t offset,
                             unsigned flags)
{
    const struct tensor_impl *const *parts = &FIELD(const struct tensor_impl *, owner, offset);
    const char *gap = NULL;
    for (int i = 0; names[i]; i++) {
        const char *part_gap = add_strided(op, names[i], parts[i], flags);
        gap = gap ? gap : part_gap;
    }
    return gap;
}

static const char *add_quantizer(struct op *op, const struct tensor_impl *tensor, unsigned flags)
{
    const void *quantizer = FIELD(void *, subclass_members(tensor), 0);
    if (is_instance(quantizer, CLASS_PER_CHANNEL))
        return add_parts(op, (const char *[]){"scales", "zero_points", NULL}, quantizer, QUANTIZER_PARAMETERS,
                         flags & ~OPERAND_FRESH);
    static const int64_t words = 2;
    struct tensor_view view = {(const char *)quantizer + QUANTIZER_PARAMETERS, DTYPE_UINT64, 1, &words, NULL};
    bool known = is_instance(quantizer, CLASS_PER_TENSOR);
    op_add_tensor(op, "scale_and_zero_point", &view, (struct place){key_of(quantizer, NULL), 0},
                  known ? flags : flags | OPERAND_UNCOVERED);
    return known ? NULL : "a tensor of an unknown quantization scheme";
}

const char *tensor_add(struct op *op, const char *name, const struct tensor_impl *tensor, unsigned flags)
{
    if (tensor_is_weight(tensor))
        flags |= OPERAND_WEIGHT;
    tensor = unwrapped(tensor);
    /* Sparse tensors share their indices freely, so those are never taken for a new allocation. */
    if (is_instance(tensor, CLASS_SPARSE))
        return add_parts(op, (const char *[]){"indices", "values", NULL}, subclass_members(tensor),
                         SPARSE_PARTS, flags & ~OPERAND_FRESH);
    if (is_instance(tensor, CLASS_COMPRESSED))
        return add_parts(op, (const char *[]){"compressed_indices", "indices", "values", NULL},
                         subclass_members(tensor), COMPRESSED_PARTS, flags & ~OPERAND_FRESH);
    const char *gap = add_strided(op, name, tensor, flags);
    if (!gap && is_instance(tensor, CLASS_QUANTIZED) && !(flags & OPERAND_NO_DIGEST))
        return add_quantizer(op, tensor, flags);
    return gap;
}

void tensor_add_object(struct op *op, const char *name, const void *object, unsigned flags)
{
    static const struct tensor_view handle = {.dtype = DTYPE_BITS8};
    op_add_tensor(op, name, &handle, (struct place){key_of(object, NULL), 0}, flags | OPERAND_UNHASHED);
}

void tensor_note(struct call_note *note, const struct tensor_impl *tensor, enum tensor_values values)
{
    const struct tensor_fields *fields = tensor_fields(tensor);
    if (!fields->has_device) {
        fputs("null", note->json);
        return;
    }
    struct tensor_view view = shape_of(tensor);
    const char *obstacle = tensor_on_gpu(tensor)                ? "a tensor on a GPU"
                           : !is_instance(tensor, CLASS_TENSOR) ? "a sparse, quantized or opaque tensor"
                                                                : why_unreadable(tensor, &view);
    if (obstacle) {
        call_note_obstacle(note, obstacle);
        return;
    }
    if (fields->count > 0)
        view.data = storage_data(tensor) + fields->offset * dtype_size(view.dtype);
    bool is_number = view.ndim == 0 && fields->flags[0] & WRAPPED_NUMBER;
    char traits[sizeof "number conjugated negated"];
    snprintf(traits, sizeof traits, "%s%s%s", is_number ? "number" : "",
             fields->keys & layout.conjugate_keys ? " conjugated" : "",
             fields->keys & layout.negative_keys ? " negated" : "");
    call_note_tensor(note, &view, is_number ? VALUES_INLINE : values, traits);
}

static _Atomic uint32_t *references(struct tensor_impl *tensor)
{
    return (_Atomic uint32_t *)((char *)tensor + OBJECT_REFERENCES);
}

void tensor_hold(struct tensor_impl *tensor)
{
    atomic_fetch_add(references(tensor), 1);
}

/* Libtorch must drop the last reference, and the last but that of the tensor's Python object. */
void tensor_release(struct tensor_impl *tensor)
{
    uint32_t count = atomic_load(references(tensor));
    while (count > 2)
        if (atomic_compare_exchange_weak(references(tensor), &count, count - 1))
            return;
    const char nothrow = 0;
    struct tensor_impl **handle = torch.new_or_null(sizeof *handle, &nothrow);
    if (handle) {
        *handle = tensor;
        torch.delete_tensor(handle);
    }
}
