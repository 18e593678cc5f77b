#include "probes/tensorflow/tensors.h"

#include "probes/tensorflow/digests.h"
#include "probes/tensorflow/gpu.h"
#include "probes/tensorflow/variants.h"
#include "util/hash.h"

#include <stdalign.h>
#include <stdatomic.h>

struct TensorBuffer {
    const struct buffer_virtuals *_Atomic virtuals;
    int64_t references;
    char *data;
};

struct buffer_virtuals {
    void *destructors[2];
    void *notify_deleted;
    size_t (*size)(struct TensorBuffer *);
    struct TensorBuffer *(*root)(struct TensorBuffer *);
};

enum {
    FORM_SMALL,
    FORM_MEDIUM,
    TF_FLOAT = 1,
    TF_STRING = 7,
    TF_RESOURCE = 20,
    TF_VARIANT = 21,
    TENSOR_ALIGNMENT = 64
};

/* Indexed by TensorFlow's DataType. */
static const enum dtype dtypes[] = {
    [1] = DTYPE_FLOAT32,
    [2] = DTYPE_FLOAT64,
    [3] = DTYPE_INT32,
    [4] = DTYPE_UINT8,
    [5] = DTYPE_INT16,
    [6] = DTYPE_INT8,
    [8] = DTYPE_COMPLEX64,
    [9] = DTYPE_INT64,
    [10] = DTYPE_BOOL,
    [11] = DTYPE_QINT8,
    [12] = DTYPE_QUINT8,
    [13] = DTYPE_QINT32,
    [14] = DTYPE_BFLOAT16,
    [15] = DTYPE_BITS16,
    [16] = DTYPE_BITS16,
    [17] = DTYPE_UINT16,
    [18] = DTYPE_COMPLEX128,
    [19] = DTYPE_FLOAT16,
    [22] = DTYPE_UINT32,
    [23] = DTYPE_UINT64,
    [24] = DTYPE_FLOAT8_E5M2,
    [25] = DTYPE_FLOAT8_E4M3FN,
    [26] = DTYPE_FLOAT8_E4M3FNUZ,
    [27] = DTYPE_BITS8,
    [28] = DTYPE_FLOAT8_E5M2FNUZ,
};

/* Constants, NumPy arrays and dataset elements are filled by no kernel, often at an address where some op's
 * output lay before. So that they are not taken for that output, a buffer that an op writes is marked, with a
 * mark that ends when the buffer does: its virtual table is replaced by an exact copy from this array. */
enum {
    BUFFER_CLASSES = 128,
    WORDS_BEFORE_VIRTUALS = 2,
    WORDS_OF_VIRTUALS = 16
};

static struct marked_class {
    const void *_Atomic original;
    atomic_bool copied;
    const void *words[WORDS_BEFORE_VIRTUALS + WORDS_OF_VIRTUALS];
} marked_classes[BUFFER_CLASSES];

static bool is_marked(const struct TensorBuffer *buffer)
{
    return (uintptr_t)buffer->virtuals - (uintptr_t)marked_classes < sizeof marked_classes;
}

static void mark(struct TensorBuffer *buffer)
{
    const void *virtuals = buffer->virtuals;
    for (size_t i = 0; i < BUFFER_CLASSES && !is_marked(buffer); i++) {
        struct marked_class *class = &marked_classes[i];
        const void *none = NULL;
        if (!class->original && atomic_compare_exchange_strong(&class->original, &none, virtuals)) {
            memcpy(class->words, (void *const *)virtuals - WORDS_BEFORE_VIRTUALS, sizeof class->words);
            class->copied = true;
        }
        if (class->original == virtuals && class->copied)
            buffer->virtuals = (const void *)&class->words[WORDS_BEFORE_VIRTUALS];
    }
}

static struct TensorBuffer *root_of(const Tensor *tensor)
{
    return tensor->buffer ? tensor->buffer->virtuals->root(tensor->buffer) : NULL;
}

static int64_t dimension(const Tensor *tensor, int axis)
{
    if (tensor->form == FORM_SMALL)
        return tensor->small[axis];
    if (tensor->form == FORM_MEDIUM)
        return tensor->medium[axis];
    return ((const int64_t *)inlined_data(tensor->large))[axis];
}

const Tensor *tensor_unwrap(const void *wrapped)
{
    const char *interface = pointer_at(wrapped, 0);
    bool plain = interface && strcmp(class_of(interface), "N10tensorflow15TensorInterfaceE") == 0;
    return plain ? (const Tensor *)(interface + WORD) : NULL;
}

enum content tensor_content(const Tensor *tensor)
{
    if (!tensor || tensor->type == 0 || (tensor->count > 0 && !tensor_data(tensor)))
        return CONTENT_NONE;
    switch (tensor->type) {
    case TF_RESOURCE:
        return tensor->count == 1 ? CONTENT_RESOURCE : CONTENT_OPAQUE;
    case TF_VARIANT:
        return variant_tensors(tensor) ? CONTENT_LIST : CONTENT_OPAQUE;
    case TF_STRING:
        return CONTENT_OPAQUE;
    default:
        return CONTENT_NUMBERS;
    }
}

const void *tensor_data(const Tensor *tensor)
{
    return tensor->buffer && tensor->count > 0 ? tensor->buffer->data : NULL;
}

enum dtype tensor_dtype(const Tensor *tensor)
{
    return tensor->type < COUNT_OF(dtypes) ? dtypes[tensor->type] : DTYPE_UNKNOWN;
}

bool tensor_shares_buffer(const Tensor *a, const Tensor *b)
{
    return a->buffer && root_of(a) == root_of(b);
}

bool tensor_has_writer(const Tensor *tensor)
{
    return tensor->buffer && is_marked(root_of(tensor));
}

void tensor_handed_out(const Tensor *tensor)
{
    if (tensor->buffer)
        digests_forget(root_of(tensor));
}

const Tensor *tensor_parts(const Tensor *tensor, size_t *count)
{
    const struct tensor_vector *parts =
        tensor_content(tensor) == CONTENT_LIST ? variant_tensors(tensor) : NULL;
    *count = parts ? (size_t)(parts->end - parts->begin) : tensor != NULL;
    return parts ? parts->begin : tensor;
}

static struct place place_of(const Tensor *tensor, enum memory memory)
{
    struct TensorBuffer *root = root_of(tensor);
    uintptr_t storage = memory == MEMORY_GPU ? (uintptr_t)root->data : (uintptr_t)root;
    return (struct place){storage, tensor->buffer->data - root->data};
}

static void record_in_buffer(struct op *op, const char *name, const struct tensor_view *view,
                             const Tensor *tensor, enum memory memory, unsigned flags)
{
    struct TensorBuffer *root = root_of(tensor);
    struct place place = place_of(tensor, memory);
    size_t size = tensor->count * dtype_size(view->dtype);
    if (!is_marked(root))
        flags |= OPERAND_FRESH;
    if (flags & OPERAND_WRITTEN) {
        digests_forget(root);
        mark(root);
    }
    if (memory == MEMORY_GPU)
        op_add_device_tensor(op, name, view, place, flags);
    else if (flags & OPERAND_NO_DIGEST || (flags & (OPERAND_FRESH | OPERAND_WRITTEN)) == OPERAND_FRESH)
        op_add_tensor(op, name, view, place, flags);
    else if (op_wants(op, flags)) {
        op_add_hashed_tensor(
            op, name, view, place, flags,
            (flags & OPERAND_WRITTEN ? digest_of_write : digest_of_read)(root, view->data, size));
        op_add_rows(op, view, flags);
    }
}

struct tensor_view tensor_view_of(const Tensor *tensor, int64_t shape[TENSOR_MAX_DIMS])
{
    struct tensor_view view = {tensor_data(tensor), tensor_dtype(tensor), tensor->rank, shape, NULL};
    if (view.ndim > TENSOR_MAX_DIMS) {
        view.ndim = 1;
        shape[0] = tensor->count;
    } else {
        for (int axis = 0; axis < view.ndim; axis++)
            shape[axis] = dimension(tensor, axis);
    }
    return view;
}

const char *tensor_record(struct op *op, const char *name, const Tensor *tensor, unsigned flags)
{
    int64_t shape[TENSOR_MAX_DIMS];
    struct tensor_view view = tensor_view_of(tensor, shape);
    enum memory memory = memory_at(view.data);
    const char *gap = NULL;
    if (view.dtype == DTYPE_UNKNOWN)
        gap = "a tensor of an unknown type";
    else if (memory == MEMORY_UNKNOWN)
        gap = "a tensor that may be on a GPU, where no NVIDIA driver answers";
    if (gap)
        flags |= OPERAND_UNCOVERED;
    if (view.data)
        record_in_buffer(op, name, &view, tensor, memory, flags);
    else
        op_add_tensor(op, name, &view, (struct place){0}, flags);
    return gap;
}

void tensor_record_through(struct op *op, const Tensor *tensor, const Tensor *copy)
{
    int64_t shape[TENSOR_MAX_DIMS];
    struct tensor_view view = tensor_view_of(copy, shape);
    op_add_tensor(op, NULL, &view, place_of(tensor, MEMORY_GPU), 0);
}

static void keep_data(void *data, size_t size, void *unused)
{
    (void)data, (void)size, (void)unused;
}

static bool reads_back(const int64_t *shape, int rank, int64_t count)
{
    static alignas(TENSOR_ALIGNMENT) float data[TENSOR_ALIGNMENT];
    size_t size = count * sizeof *data;
    void *made = tf.TF_NewTensor(TF_FLOAT, shape, rank, data, size, keep_data, NULL);
    if (!made)
        return false;
    const Tensor *tensor = is_instance(pointer_at(made, 0), "TensorInterface") ? tensor_unwrap(made) : NULL;
    bool same = tensor && tensor->type == TF_FLOAT && tensor->rank == rank && tensor->count == count;
    if (same && tensor->form > FORM_MEDIUM)
        same = is_readable(tensor->large, 2 * WORD) && inlined_size(tensor->large) == (size_t)rank;
    for (int axis = 0; same && axis < rank; axis++)
        same = dimension(tensor, axis) == shape[axis];
    if (same && count > 0)
        same = is_instance(tensor->buffer, "Buffer") && tensor_data(tensor) == data &&
               tensor->buffer->virtuals->size(tensor->buffer) == size && root_of(tensor) == tensor->buffer;
    tf.TF_DeleteTensor(made);
    return same;
}

bool tensors_check_layout(void)
{
    static const int64_t small[] = {2, 3, 5}, medium[] = {0, 1 << 20}, large[] = {1, 2, 1, 3, 1, 1, 5};
    if (reads_back(small, COUNT_OF(small), 2 * 3 * 5) && reads_back(medium, COUNT_OF(medium), 0) &&
        reads_back(large, COUNT_OF(large), 2 * 3 * 5))
        return true;
    return tensorflow_unknown_layout("Tensor");
}
