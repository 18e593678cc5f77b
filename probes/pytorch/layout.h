/* Where this build of libtorch keeps the fields that the probe reads, and how to read them. */
#pragma once

#include "probes/pytorch/library.h"

/* The member of a C++ object at a byte offset. */
#define FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

/* c10::IValue */
struct value {
    union {
        int64_t integer;
        bool boolean;
        int8_t device_type;
        const void *object;
        struct tensor_impl *tensor;
    };
    uint32_t tag;
};

struct values {
    const struct value *items;
    size_t count;
};

/* The tags of builds without unsigned integers. Later builds insert TAG_UNSIGNED after TAG_INTEGER. */
enum value_tag {
    TAG_NONE = 0,
    TAG_TENSOR = 1,
    TAG_DOUBLE = 3,
    TAG_COMPLEX = 4,
    TAG_INTEGER = 5,
    TAG_UNSIGNED = 5,
    TAG_BOOL = 9,
    TAG_STRING = 11,
    TAG_LIST = 13,
    TAG_DEVICE = 17,
    TAG_OBJECT = 19,
    TAG_CAPSULE = 22,
    TAG_GENERATOR = 25
};

enum {
    DEVICE_CPU = 0,
    DEVICE_CUDA = 1,
    DEVICE_META = 14,

    /* In every reference-counted object. */
    OBJECT_REFERENCES = 8,
    OBJECT_BODY = 16,

    SCRIPT_OBJECT_SLOTS = 80,

    RECORD_CALLBACKS = 8,
    RECORD_THREAD = 88,
    RECORD_SCOPE = 96,

    TENSOR_STORAGE = 16,
    TENSOR_AUTOGRAD = 24,
    STORAGE_DATA = 16,
    STORAGE_SIZE = 48,
    STORAGE_RESIZABLE = 57,
    INLINE_DIMS = 5
};

/* The end of a TensorImpl. The members of a subclass follow it. */
struct tensor_fields {
    size_t ndim;
    union {
        int64_t inline_extents[2 * INLINE_DIMS];
        const int64_t *extents; /* the sizes, then the strides */
    };
    int64_t offset, count;
    uint16_t scalar_type;
    int8_t device_type, device_index;
    bool has_device;
    uint8_t flags[3];
    uint64_t keys;
};

struct layout {
    size_t record_function, record_sequence, record_inputs, record_outputs, record_forward_thread;
    uint32_t inserted_tags;
    bool callbacks_known; /* they are a struct step_callbacks */
    size_t tensor_fields;
    size_t generator_engine;
    /* Masks for tensor_fields.keys. */
    uint64_t python_keys, transform_keys, conjugate_keys, negative_keys, zero_keys, nested_keys;
};

extern struct layout layout;

/* Fills `layout` by watching ops that run no kernel. Returns the class that it could not make out, or NULL.
 */
const char *layout_calibrate(void);

static inline enum value_tag value_tag(const struct value *value)
{
    return value->tag <= TAG_INTEGER ? value->tag : value->tag - layout.inserted_tags;
}

static inline struct values vector_at(const void *object, size_t offset)
{
    const struct value *begin = FIELD(struct value *, object, offset);
    const struct value *end = FIELD(struct value *, object, offset + sizeof(void *));
    return (struct values){begin, begin ? (size_t)(end - begin) : 0};
}

static inline struct values list_items(const struct value *list)
{
    return vector_at(list->object, OBJECT_BODY);
}

/* A C++ object is passed to an op in a capsule, which is the one slot of a script object. NULL for other
 * values. */
static inline const void *value_object(const struct value *value)
{
    if (value_tag(value) != TAG_OBJECT || !value->object)
        return NULL;
    struct values slots = vector_at(value->object, SCRIPT_OBJECT_SLOTS);
    return slots.count == 1 && value_tag(&slots.items[0]) == TAG_CAPSULE ? slots.items[0].object : NULL;
}

static inline enum record_scope record_scope(const struct record *record)
{
    return FIELD(uint8_t, record, RECORD_SCOPE);
}

/* NULL unless the probe's callback is the only one. */
static inline struct step_callbacks *record_own_callbacks(const struct record *record)
{
    struct step_callbacks *callbacks = (struct step_callbacks *)((char *)record + RECORD_CALLBACKS);
    return layout.callbacks_known && callbacks->count == 1 ? callbacks : NULL;
}

/* The op's FunctionSchema; NULL for a named scope. */
static inline const void *record_schema(const struct record *record)
{
    bool is_op = FIELD(uint8_t, record, layout.record_function + torch.string_size) == 1;
    return is_op ? FIELD(void *, record, layout.record_function) : NULL;
}

static inline const char *record_scope_name(const struct record *record)
{
    return FIELD(char *, record, layout.record_function);
}

/* The number of the autograd node that an op would make, or that a backward scope runs; -1 if there is none.
 */
static inline int64_t record_sequence(const struct record *record)
{
    return FIELD(int64_t, record, layout.record_sequence);
}

/* Valid in the start callback only. A boxed call shows its caller's whole stack, here and in the outputs. */
static inline struct values record_inputs(const struct record *record)
{
    return FIELD(struct values, record, layout.record_inputs);
}

static inline struct values record_outputs(const struct record *record)
{
    return vector_at(record, layout.record_outputs);
}

static inline const struct tensor_fields *tensor_fields(const struct tensor_impl *tensor)
{
    return &FIELD(struct tensor_fields, tensor, layout.tensor_fields);
}
