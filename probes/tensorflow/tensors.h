/* Reads TensorFlow's tensors, and adds them to an op. */
#pragma once

#include "probes/tensorflow/api.h"
#include "runtime/probe.h"

struct Tensor {
    union {
        uint16_t small[6];
        uint32_t medium[3];
        const void *large; /* an absl::InlinedVector */
        struct {
            uint8_t dimensions[13];
            uint8_t type, rank, form;
        };
    };
    int64_t count;
    struct TensorBuffer *buffer;
};

enum content {
    CONTENT_NONE,    /* absent, or never given a buffer */
    CONTENT_NUMBERS, /* the only kind that is hashed */
    CONTENT_RESOURCE,
    CONTENT_LIST,  /* a TensorList or an Optional */
    CONTENT_OPAQUE /* strings, datasets and other objects */
};

bool tensors_check_layout(void);

/* The tensor inside a TF_Tensor of the C API; NULL if that holds another kind. */
const Tensor *tensor_unwrap(const void *wrapped);

/* `tensor` may be NULL. */
enum content tensor_content(const Tensor *tensor);

/* NULL if it has no elements. Numbers may be on a GPU: see memory_at. */
const void *tensor_data(const Tensor *tensor);
enum dtype tensor_dtype(const Tensor *tensor);
struct tensor_view tensor_view_of(const Tensor *tensor, int64_t shape[TENSOR_MAX_DIMS]);
bool tensor_shares_buffer(const Tensor *a, const Tensor *b);

/* Whether a recorded op has written to the tensor's buffer since it was allocated. */
bool tensor_has_writer(const Tensor *tensor);

/* The elements of a CONTENT_LIST; otherwise the tensor itself, unless it is NULL. */
const Tensor *tensor_parts(const Tensor *tensor, size_t *count);

/* Says that the program has got at the memory of a CONTENT_NUMBERS, and may write to it unseen. */
void tensor_handed_out(const Tensor *tensor);

/* Adds a CONTENT_NUMBERS, and works out OPERAND_FRESH. Returns the gap if it had to be left uncovered. */
const char *tensor_record(struct op *op, const char *name, const Tensor *tensor, unsigned flags);

/* Adds a read of a tensor on a GPU that has a writer, with the digest of its copy on the host. */
void tensor_record_through(struct op *op, const Tensor *tensor, const Tensor *copy);
