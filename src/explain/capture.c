#include "explain/capture.h"

#include "trace/captures.h"
#include "trace/stored.h"

#include <ctype.h>
#include <fcntl.h>
#include <jansson.h>

enum {
    LARGEST_MANIFEST = 16 << 20,
    MOST_MANIFEST_VALUES = 1 << 19,
    LONGEST_REASON = 200
};

bool captures_exist(const struct trace *trace)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" CAPTURE_FOLDER, trace->path);
    return stored_exists(path);
}

bool capture_exists(const struct trace *trace, const struct trace_file *process, const struct traced_op *op)
{
    char path[PATH_MAX];
    return capture_path(path, trace->path, process->name, op->order) && stored_exists(path);
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static const void *read_value(struct arena *arena, const char *digits, const struct operand *traced)
{
    size_t size = strlen(digits) / 2;
    if (size != operand_bytes(traced))
        return NULL;
    unsigned char *bytes = arena_allocate(arena, size + 1, 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)strtol((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
    return digest_equal(digest_bytes(bytes, size), traced->digest) ? bytes : NULL;
}

/* The file's name follows from the operand's place, so a manifest cannot point outside its folder. */
static bool read_operand(struct arena *arena, const struct capture *capture, uint32_t index,
                         const json_t *entry)
{
    struct captured_operand *operand = &capture->operands[index];
    const struct operand *traced = operand->traced = &capture->op->operands[index];
    if (strcmp(text_at(entry, "dtype"), dtype_name(traced->form->dtype)) != 0)
        return false;
    if (traced->form->role == ROLE_ARGUMENT && json_object_get(entry, "bytes"))
        return (operand->value = read_value(arena, text_at(entry, "bytes"), traced));
    if (traced->form->role != ROLE_TENSOR)
        return true;
    if (*text_at(entry, "file")) {
        operand->file = arena_format(arena, "%s/%" PRIu32 ".npy", capture->directory, index);
        operand->kept = (uint64_t)json_integer_value(json_object_get(entry, "kept"));
    }
    if (!operand->file || operand->kept < traced->form->count)
        operand->absent =
            arena_format(arena, "%.*s", LONGEST_REASON,
                         *text_at(entry, "absent") ? text_at(entry, "absent") : "it is missing");
    return operand->kept <= traced->form->count;
}

static void read_notes(struct arena *arena, struct capture *capture, json_t *object)
{
    struct trace_note *notes = arena_allocate(arena, json_object_size(object) + 1, sizeof *notes);
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) notes[capture->note_count++] =
        (struct trace_note){arena_format(arena, "%s", key), arena_format(arena, "%s", text_at(object, key))};
    capture->notes = notes;
}

static bool read_manifest(struct arena *arena, struct capture *capture, const json_t *manifest,
                          const char *path, struct error *error)
{
    json_int_t format = json_integer_value(json_object_get(manifest, "format"));
    if (format > CAPTURE_FORMAT)
        return FAIL(error, "%s was written by a later ndbisect: upgrade this one", path);
    const json_t *operands = json_object_get(manifest, "operands");
    uint32_t count = capture->op->operand_count;
    bool fits = format == CAPTURE_FORMAT && json_array_size(operands) == count;
    capture->operands = arena_allocate(arena, count + 1, sizeof *capture->operands);
    for (uint32_t i = 0; fits && i < count; i++)
        fits = read_operand(arena, capture, i, json_array_get(operands, i));
    read_notes(arena, capture, json_object_get(manifest, "notes"));
    return fits || FAIL(error, "%s does not describe the op that the trace has", path);
}

/* Each value takes a hundred times more memory than its text may. */
static bool has_few_values(const char *text, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return count <= MOST_MANIFEST_VALUES;
}

static json_t *load_manifest(const char *path, struct error *error)
{
    struct stored_file file;
    if (!stored_open(path, CAPTURE_OPEN_FLAGS, &file, error))
        return NULL;
    json_error_t flaw = {.text = "it is too large"};
    char *text = file.size <= LARGEST_MANIFEST ? allocate(file.size, 1) : NULL;
    json_t *manifest = text && stored_read(&file, text, file.size, 0) && has_few_values(text, file.size)
                           ? json_loadb(text, file.size, JSON_ALLOW_NUL, &flaw)
                           : NULL;
    stored_close(&file);
    free(text);
    if (!manifest)
        error_set(error, "%s is damaged: %s", path, flaw.text);
    return manifest;
}

const struct capture *capture_read(struct arena *arena, const struct trace *trace,
                                   const struct trace_file *process, const struct traced_op *op,
                                   struct error *error)
{
    char directory[PATH_MAX];
    if (!capture_path(directory, trace->path, process->name, op->order)) {
        error_set(error, "the path of %s is too long", trace->path);
        return NULL;
    }
    const char *path = arena_format(arena, "%s/" CAPTURE_MANIFEST, directory);
    json_t *manifest = load_manifest(path, error);
    if (!manifest)
        return NULL;
    struct capture *capture = arena_allocate(arena, 1, sizeof *capture);
    *capture = (struct capture){arena_format(arena, "%s", directory), op, process};
    bool good = read_manifest(arena, capture, manifest, path, error);
    json_decref(manifest);
    return good ? capture : NULL;
}

const char *capture_note(const struct capture *capture, const char *key)
{
    for (size_t i = 0; i < capture->note_count; i++)
        if (strcmp(capture->notes[i].key, key) == 0)
            return capture->notes[i].value;
    return NULL;
}

const struct captured_operand *capture_operand(const struct capture *capture, const char *name, bool written)
{
    for (uint32_t i = 0; i < capture->op->operand_count; i++) {
        const struct operand *traced = capture->operands[i].traced;
        if (strcmp(traced->form->name, name) == 0 && operand_written(traced) == written)
            return &capture->operands[i];
    }
    return NULL;
}

void *capture_values(const struct captured_operand *operand, struct error *error)
{
    const struct operand *traced = operand->traced;
    if (!operand->file) {
        error_set(error, "the tensor was not saved: %s", operand->absent ? operand->absent : "it is none");
        return NULL;
    }
    void *values = npy_read(operand->file, traced->form->dtype, operand->kept, error);
    if (values && !operand->absent &&
        !digest_equal(digest_bytes(values, operand_bytes(traced)), traced->digest)) {
        error_set(error, "%s does not hold the values that the trace recorded", operand->file);
        free(values);
        return NULL;
    }
    return values;
}
