#include "report/json.h"

#include "report/terminal.h"
#include "trace/cells.h"
#include "trace/describe.h"
#include "trace/kernels.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

json_t *json_text(const char *text)
{
    static const char replacement[] = "\xEF\xBF\xBD";
    if (!text)
        return json_null();
    char *clean = allocate(strlen(text) + 1, sizeof replacement), *end = clean;
    while (*text) {
        int length = utf8_length(text);
        end = length ? mempcpy(end, text, (size_t)length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    json_t *string = json_string(clean);
    free(clean);
    return string;
}

/* A cell's name becomes its notebook's, and a number. */
static json_t *split_cell(json_t *place, const char *file)
{
    size_t length;
    int cell = cell_number(file, &length);
    if (cell) {
        struct arena arena = {0};
        const char *notebook = length ? arena_format(&arena, "%.*s", (int)length, file) : "<notebook>";
        json_object_update_new(place, json_pack("{so si}", "file", json_text(notebook), "cell", cell));
        arena_free(&arena);
    }
    return place;
}

json_t *json_location(const struct call_site *site)
{
    const struct frame *frame = site_location(site);
    return frame && !frame->offset
               ? split_cell(json_pack("{so si}", "file", json_text(frame->file), "line", frame->line),
                            frame->file)
               : json_null();
}

static json_t *json_frame_address(const struct frame *frame)
{
    return frame && frame->offset ? json_pack("{so so sI}", "module", json_text(frame->file), "symbol",
                                              json_text(frame->function), "offset", (json_int_t)frame->offset)
                                  : json_null();
}

json_t *json_address(const struct call_site *site)
{
    return json_frame_address(site_location(site));
}

json_t *json_stack(const struct call_site *site)
{
    json_t *stack = json_array();
    for (const struct frame *frame = site->frames; frame < site->frames + site->frame_count; frame++) {
        json_t *entry =
            json_pack("{so si so sb}", "file", json_text(frame->offset ? NULL : frame->file), "line",
                      frame->line, "function", json_text(frame->function), "user", frame->user);
        if (frame->offset)
            json_object_set_new(entry, "address", json_frame_address(frame));
        json_array_append_new(stack, split_cell(entry, frame->file));
    }
    return stack;
}

static json_t *json_numbers(const int64_t *numbers, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(array, json_integer(numbers[i]));
    return array;
}

static json_t *json_flags(unsigned flags)
{
    json_t *array = json_array();
    for (unsigned flag = OPERAND_FRESH; flag & OPERAND_FLAGS; flag <<= 1)
        if (flags & flag)
            json_array_append_new(array, json_string(flag_name(flag)));
    return array;
}

json_t *json_operand(const struct operand *operand)
{
    const struct form *form = operand->form;
    char digest[33], storage[17];
    double value;
    snprintf(digest, sizeof digest, "%016" PRIx64 "%016" PRIx64, operand->digest.high, operand->digest.low);
    snprintf(storage, sizeof storage, "%" PRIx64, operand->storage);
    json_t *object = json_pack(
        "{so ss ss so so so sI so so}", "name", json_text(*form->name ? form->name : NULL), "role",
        role_name(form->role), "dtype", dtype_name(form->dtype), "shape",
        json_numbers(form->shape, form->ndim), "strides", json_numbers(form->strides, form->ndim), "storage",
        json_text(operand->storage ? storage : NULL), "offset", (json_int_t)operand->offset, "digest",
        json_text(operand_hashed(operand) ? digest : NULL), "flags", json_flags(form->flags));
    if (operand_value(operand, &value) && isfinite(value))
        json_object_set_new(object, "value", json_real(value));
    if (operand->sketch && isfinite(operand->sketch->squares))
        json_object_set_new(object, "norm", json_real(sqrt(fabs(operand->sketch->squares))));
    return object;
}

void json_print(json_t *object)
{
    json_dumpf(object, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(object);
}

json_t *json_child_name(const struct child *child)
{
    struct arena arena = {0};
    json_t *name = json_text(describe_child(&arena, child));
    arena_free(&arena);
    return name;
}

json_t *json_children(const struct op_info *info)
{
    json_t *children = json_array();
    for (int i = 0; i < info->child_count; i++) {
        const struct child *child = &info->children[i];
        json_array_append_new(children,
                              json_pack("{ss so so so}", "kind", child_kind_name(child->kind), "name",
                                        json_child_name(child), "symbol", json_text(child->name), "settings",
                                        json_text(child->settings)));
    }
    return children;
}

json_t *json_stream(const struct stream_place *place)
{
    if (!place)
        return json_null();
    json_t *unordered = json_array();
    for (uint32_t i = 0; i < place->unordered_count; i++)
        json_array_append_new(unordered,
                              json_pack("{sI sI}", "stream", (json_int_t)place->unordered[i].stream, "since",
                                        (json_int_t)place->unordered[i].since));
    return json_pack("{sI sI so}", "number", (json_int_t)place->stream, "device", (json_int_t)place->device,
                     "unordered", unordered);
}

json_t *json_texts(const char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_text(texts[i]));
    return array;
}

json_t *json_finite(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}
