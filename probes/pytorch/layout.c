#include "probes/pytorch/layout.h"

#include <string.h>

enum {
    WORD = sizeof(void *),
    SAMPLE_DIMS = 3,
    SAMPLE_COUNT = 2 * 3 * 7,
    SAMPLE_TYPE = 7, /* float64 */
    SAMPLE_ARGUMENTS = 6,
    SAMPLE_DTYPE_ARGUMENT = 2,
    SAMPLE_DEVICE_ARGUMENT = 4,
    /* No search reads past the smallest known size of its object. */
    RECORD_SEARCH_END = 256,
    TENSOR_SEARCH_END = 80,
    GENERATOR_SEARCH_END = 256,
    KEYWORD_MAP_SIZE = 56,
    MAX_KEYS = 64
};

static const int64_t sample_sizes[SAMPLE_DIMS] = {2, 3, 7};
static const int64_t sample_strides[SAMPLE_DIMS] = {1, 14, 2};

struct layout layout;

static struct {
    const struct record *record;
    bool inputs_found;
    const struct tensor_impl *output;
} sample;

static bool find_tags(struct values inputs)
{
    const struct value *sizes = &inputs.items[0], *dtype = &inputs.items[SAMPLE_DTYPE_ARGUMENT];
    const struct value *device = &inputs.items[SAMPLE_DEVICE_ARGUMENT];
    layout.inserted_tags = sizes->tag - TAG_LIST;
    if (layout.inserted_tags > 1 || value_tag(device) != TAG_DEVICE || device->device_type != DEVICE_META ||
        dtype->tag != TAG_INTEGER || dtype->integer != SAMPLE_TYPE)
        return false;
    struct values items = list_items(sizes);
    return items.count == SAMPLE_DIMS && items.items[1].integer == sample_sizes[1];
}

/* The function, the sequence number and the inputs stand in a row. */
static bool find_inputs(const struct record *record)
{
    if (FIELD(uint64_t, record, RECORD_THREAD) != torch.thread_id() || record_scope(record) != SCOPE_FUNCTION)
        return false;
    for (size_t at = RECORD_SCOPE + WORD; at + 3 * WORD <= RECORD_SEARCH_END; at += WORD) {
        layout.record_function = at - WORD - torch.string_size;
        layout.record_sequence = at;
        layout.record_inputs = at + WORD;
        if (record_sequence(record) == -1 && record_inputs(record).count == SAMPLE_ARGUMENTS &&
            record_schema(record))
            return FIELD(char *, record_schema(record), 0) == torch.record_name(record) &&
                   find_tags(record_inputs(record));
    }
    return false;
}

static void **on_sample_start(void **context, const struct record *record)
{
    if (!sample.record && strcmp(torch.record_name(record), "aten::empty_strided") == 0) {
        sample.record = record;
        sample.inputs_found = find_inputs(record);
    }
    *context = NULL;
    return context;
}

/* The outputs follow the inputs, after the keyword inputs in builds that have those. */
static void on_sample_end(const struct record *record, void *context)
{
    (void)context;
    if (record != sample.record || !sample.inputs_found)
        return;
    for (size_t gap = 0; gap <= KEYWORD_MAP_SIZE && !sample.output; gap += KEYWORD_MAP_SIZE) {
        layout.record_outputs = layout.record_inputs + sizeof(struct values) + gap;
        layout.record_forward_thread = layout.record_outputs + 3 * WORD;
        struct values outputs = record_outputs(record);
        if (outputs.count == 1 && outputs.items[0].tag == TAG_TENSOR)
            sample.output = outputs.items[0].tensor;
    }
}

static struct tensor_impl **new_sample(int device)
{
    struct tensor_impl **tensor = NULL;
    int failed =
        torch.empty_strided(SAMPLE_DIMS, sample_sizes, sample_strides, SAMPLE_TYPE, device, 0, &tensor);
    return failed ? NULL : tensor;
}

/* While the sample's callback is the only one. */
static bool has_known_callbacks(void)
{
    struct step_callbacks room[4] = {0}, *found = room;
    if (!torch.find_callbacks || !torch.dispatch_modes)
        return false;
    torch.find_callbacks(room, SCOPE_FUNCTION);
    return found->items == found->inline_items && found->count == 1 && found->thread == torch.thread_id() &&
           found->needs_inputs == 1 && found->needs_outputs == 1 && found->needs_ids == 0 &&
           found->present == 1 && !room[1].items;
}

/* Only a tensor that is not on the CPU is sure to be made through the dispatcher. */
static bool calibrate_record(void)
{
    uint64_t callback = torch.add_thread_callback((struct record_callback){
        .start = on_sample_start,
        .end = on_sample_end,
        .sampling = 1,
        .scopes = {[SCOPE_FUNCTION] = true},
        .needs_inputs = true,
        .needs_outputs = true,
    });
    struct tensor_impl **tensor = new_sample(DEVICE_META);
    layout.callbacks_known = has_known_callbacks();
    torch.remove_callback(callback);
    if (!tensor)
        return false;
    bool found = sample.output == *tensor;
    torch.delete_tensor(tensor);
    return found;
}

/* A key set has a bit for each backend, then one for each other key. 0 if this build has no such key. */
static uint64_t key_mask(const char *name)
{
    int backends = 1;
    while (backends < MAX_KEYS && strcmp(torch.backend_name(backends), "MetaBit") != 0)
        backends++;
    for (int key = 1; backends + key <= MAX_KEYS; key++)
        if (strcmp(torch.key_name(key), name) == 0)
            return UINT64_C(1) << (backends + key - 1);
    return 0;
}

static bool find_keys(const struct tensor_impl *tensor)
{
    layout.python_keys = key_mask("Python");
    layout.transform_keys = key_mask("FuncTorchBatched") | key_mask("FuncTorchGradWrapper") |
                            key_mask("Functionalize") | key_mask("Batched");
    layout.conjugate_keys = key_mask("Conjugate");
    layout.negative_keys = key_mask("Negative");
    layout.zero_keys = key_mask("ZeroTensor");
    layout.nested_keys = key_mask("NestedTensor");
    uint64_t keys = tensor_fields(tensor)->keys;
    return layout.python_keys && (keys & key_mask("Dense")) && (keys & key_mask("ADInplaceOrView")) &&
           !(keys & (layout.python_keys | layout.transform_keys));
}

static bool find_tensor_fields(const struct tensor_impl *tensor)
{
    for (size_t at = TENSOR_AUTOGRAD; at < TENSOR_SEARCH_END; at += WORD) {
        layout.tensor_fields = at;
        const struct tensor_fields *fields = tensor_fields(tensor);
        if (fields->ndim == SAMPLE_DIMS)
            return memcmp(fields->inline_extents, sample_sizes, sizeof sample_sizes) == 0 &&
                   memcmp(fields->inline_extents + INLINE_DIMS, sample_strides, sizeof sample_strides) == 0 &&
                   fields->offset == 0 && fields->count == SAMPLE_COUNT &&
                   fields->scalar_type == SAMPLE_TYPE && fields->has_device &&
                   fields->device_type == DEVICE_CPU;
    }
    return false;
}

static bool has_known_storage(struct tensor_impl **tensor)
{
    void *data = NULL;
    const void *storage = FIELD(void *, *tensor, TENSOR_STORAGE);
    return storage && torch.data_pointer(tensor, &data) == 0 &&
           FIELD(void *, storage, STORAGE_DATA) == data &&
           FIELD(uint64_t, storage, STORAGE_SIZE) == SAMPLE_COUNT * sizeof(double) &&
           FIELD(uint8_t, storage, STORAGE_RESIZABLE) == 1;
}

static bool calibrate_tensor(void)
{
    struct tensor_impl **tensor = new_sample(DEVICE_CPU);
    if (!tensor)
        return false;
    bool found = is_instance(*tensor, CLASS_TENSOR) && FIELD(uint32_t, *tensor, OBJECT_REFERENCES) == 1 &&
                 find_tensor_fields(*tensor) && has_known_storage(tensor) && find_keys(*tensor);
    torch.delete_tensor(tensor);
    return found;
}

/* The engine starts with its seed, which is still a random one. */
static bool calibrate_generator(void)
{
    const void *generator = *torch.default_generator();
    uint64_t seed = torch.generator_seed(generator);
    for (size_t at = OBJECT_BODY; at < GENERATOR_SEARCH_END; at += WORD) {
        layout.generator_engine = at;
        if (FIELD(uint64_t, generator, at) == seed && FIELD(int32_t, generator, at + WORD) > 0)
            return is_instance(generator, CLASS_GENERATOR);
    }
    return false;
}

const char *layout_calibrate(void)
{
    if (!calibrate_record())
        return "RecordFunction";
    if (!calibrate_tensor())
        return "TensorImpl";
    return calibrate_generator() ? NULL : "CPUGeneratorImpl";
}
