#include "runtime/call_note.h"

#include "runtime/runtime.h"
#include "util/hash.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64, /* kernels take other paths for memory that is not aligned to it */
    LARGEST_INLINE = 16 << 20
};

static const char *const search_paths[] = {"PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH"};

static char *_Atomic interpreter;
static _Thread_local struct op *noting;

void call_note_interpreter(const char *path)
{
    if (settings.capture && *path)
        interpreter = strdup(path);
}

static void note_setting(const char *key, const char *value)
{
    op_capture_note(noting, key, value);
}

bool call_note_begin(struct call_note *note, struct op *op, const char *name, const char *framework)
{
    if (!op_captured(op, name))
        return false;
    *note = (struct call_note){.op = op, .saved_errno = errno};
    note->json = open_memstream(&note->text, &note->size);
    if (note->json)
        fprintf(note->json, "{\"framework\": \"%s\", ", framework);
    errno = note->saved_errno;
    return note->json;
}

void call_note_end(struct call_note *note)
{
    fputc('}', note->json);
    if (!(ferror(note->json) | fclose(note->json)))
        op_capture_note(note->op, "call", note->text);
    free(note->text);
    if (interpreter)
        op_capture_note(note->op, "interpreter", interpreter);
    noting = note->op;
    facts_gather_settings(note_setting);
    for (size_t i = 0; i < COUNT_OF(search_paths); i++) {
        char key[32];
        const char *value = getenv(search_paths[i]);
        snprintf(key, sizeof key, "path.%s", search_paths[i]);
        if (value)
            op_capture_note(note->op, key, value);
    }
    errno = note->saved_errno;
}

void call_note_bytes(struct call_note *note, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    fputc('"', note->json);
    for (const unsigned char *byte = bytes; size > 0; byte++, size--) {
        fputc_unlocked(digits[*byte >> 4], note->json);
        fputc_unlocked(digits[*byte & 15], note->json);
    }
    fputc('"', note->json);
}

void call_note_obstacle(struct call_note *note, const char *obstacle)
{
    fprintf(note->json, "{\"obstacle\": \"%s\"}", obstacle);
}

/* From its first element to its last, in bytes. No stride is negative. */
static size_t span_of(const struct tensor_view *tensor)
{
    int64_t last = 0, count = 1;
    for (int i = tensor->ndim - 1; i >= 0; i--) {
        last += (tensor->shape[i] - 1) * (tensor->strides ? tensor->strides[i] : count);
        count *= tensor->shape[i];
    }
    return count > 0 ? (size_t)(last + 1) * dtype_size(tensor->dtype) : 0;
}

static void print_extents(FILE *json, const char *key, const int64_t *extents, int count)
{
    fprintf(json, ", \"%s\": [", key);
    for (int i = 0; i < count; i++)
        fprintf(json, "%s%" PRId64, i ? ", " : "", extents[i]);
    fputc(']', json);
}

void call_note_tensor(struct call_note *note, const struct tensor_view *tensor, enum tensor_values values,
                      const char *traits)
{
    if (values == VALUES_INLINE && span_of(tensor) > LARGEST_INLINE) {
        call_note_obstacle(note, "more scratch space than a capture holds");
        return;
    }
    fprintf(note->json, "{\"dtype\": \"%s\", \"traits\": \"%s\", \"misalignment\": %zu",
            dtype_name(tensor->dtype), traits,
            (uintptr_t)tensor->data % ALIGNMENT / dtype_size(tensor->dtype));
    print_extents(note->json, "shape", tensor->shape, tensor->ndim);
    if (tensor->strides)
        print_extents(note->json, "strides", tensor->strides, tensor->ndim);
    if (values == VALUES_CAPTURED) {
        struct digest digest = digest_tensor(tensor);
        fprintf(note->json, ", \"digest\": \"%016" PRIx64 "%016" PRIx64 "\"", digest.high, digest.low);
    } else if (values == VALUES_INLINE) {
        fputs(", \"memory\": ", note->json);
        call_note_bytes(note, tensor->data, span_of(tensor));
    }
    fputc('}', note->json);
}
