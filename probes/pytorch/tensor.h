/* Reads a TensorImpl without calling the dispatcher, and adds it to an op. */
#pragma once

#include "probes/pytorch/layout.h"
#include "probes/pytorch/marks.h"
#include "runtime/call_note.h"
#include "runtime/device.h"

enum tensor_sort {
    TENSOR_UNDEFINED,
    TENSOR_REAL,
    TENSOR_WRAPPER, /* of a Python subclass or a functorch transform: other tensors hold its values */
    TENSOR_FAKE     /* a meta or fake tensor: it has no values */
};

enum tensor_sort tensor_sort(const struct tensor_impl *tensor);

bool tensor_on_cpu(const struct tensor_impl *tensor);
bool tensor_on_gpu(const struct tensor_impl *tensor);

/* The number of the GPU that holds its elements; -1 if it is elsewhere, or has none. */
int tensor_gpu(const struct tensor_impl *tensor);

/* Of its storage. */
enum mark tensor_mark(const struct tensor_impl *tensor);
void tensor_set_mark(const struct tensor_impl *tensor, enum mark mark);

/* Says that an op has just allocated its storage, on a GPU. */
void tensor_trim_block(const struct tensor_impl *tensor);

enum dtype dtype_from_torch(int scalar_type);

/* The key of its storage for struct place; 0 if it has none. */
uint64_t tensor_storage_key(const struct tensor_impl *tensor);

/* Whether its memory came from outside PyTorch's allocator: from a file, or from another process. */
bool tensor_is_foreign(const struct tensor_impl *tensor);

/* A leaf that requires a gradient. */
bool tensor_is_weight(const struct tensor_impl *tensor);

size_t tensor_bytes(const struct tensor_impl *tensor);

/* Adds one operand, or several for a sparse or quantized tensor. Returns why it is uncovered, or NULL. One on
 * a GPU is hashed on the op's stream. */
const char *tensor_add(struct op *op, const char *name, const struct tensor_impl *tensor, unsigned flags);

/* Adds a C++ object that holds tensors in a form of its own, such as a packed weight. It has no digest, but
 * joins the op that made it to those that use it. */
void tensor_add_object(struct op *op, const char *name, const void *object, unsigned flags);

/* Describes it as an argument of a captured op. */
void tensor_note(struct call_note *note, const struct tensor_impl *tensor, enum tensor_values values);

/* Takes a reference to a tensor that the caller can see is alive. */
void tensor_hold(struct tensor_impl *tensor);
void tensor_release(struct tensor_impl *tensor);
