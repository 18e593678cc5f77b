/* Describes a captured op in JSON. */
#include "runtime/capture.h"
#include "trace/captures.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>

/* Of the UTF-8 character at `at`; 0 if there is none. */
static size_t character_size(const unsigned char *at, size_t left)
{
    size_t size = *at < 0x80 ? 1 : *at < 0xC2 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : *at < 0xF5 ? 4 : 0;
    unsigned low = *at == 0xE0 ? 0xA0 : *at == 0xF0 ? 0x90 : 0x80;
    unsigned high = *at == 0xED ? 0x9F : *at == 0xF4 ? 0x8F : 0xBF;
    for (size_t i = 1; i < size; i++, low = 0x80, high = 0xBF)
        if (i >= left || at[i] < low || at[i] > high)
            return 0;
    return size;
}

static void put_string(FILE *out, const char *text, size_t length)
{
    const unsigned char *at = (const unsigned char *)text, *end = at + length;
    fputc('"', out);
    while (at < end) {
        size_t size = character_size(at, (size_t)(end - at));
        if (size == 0 || *at < ' ' || *at == '"' || *at == '\\')
            fprintf(out, "\\u%04x", *at++);
        else
            at += fwrite(at, size, 1, out) ? size : 1;
    }
    fputc('"', out);
}

static void put_text(FILE *out, const char *before, const char *key, const char *text)
{
    fputs(before, out);
    put_string(out, key, strlen(key));
    fputs(text ? ": " : ": null", out);
    if (text)
        put_string(out, text, strlen(text));
}

static void put_extents(FILE *out, const char *key, const int64_t *extents, int count)
{
    fprintf(out, ", \"%s\": [", key);
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%" PRId64, i ? ", " : "", extents[i]);
    fputc(']', out);
}

static void put_real(FILE *out, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    if (isfinite(value))
        fprintf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
    else
        fprintf(out, "\"%s\"", isnan(value) ? "nan" : text);
}

static void put_number(FILE *out, enum dtype dtype, const char *element)
{
    int64_t wide = 0;
    if (dtype_size(dtype) == sizeof wide)
        memcpy(&wide, element, sizeof wide);
    if (dtype == DTYPE_COMPLEX64 || dtype == DTYPE_COMPLEX128) {
        fputc('[', out);
        put_real(out, dtype_value(dtype, element));
        fputs(", ", out);
        put_real(out, dtype_value(dtype, element + dtype_size(dtype) / 2));
        fputc(']', out);
    } else if (dtype_is_float(dtype)) {
        put_real(out, dtype_value(dtype, element));
    } else if (dtype == DTYPE_BOOL) {
        fputs(*element ? "true" : "false", out);
    } else if (dtype == DTYPE_UINT64 && wide < 0) {
        fprintf(out, "\"%" PRIu64 "\"", (uint64_t)wide);
    } else {
        fprintf(out, "%" PRId64, wide ? wide : (int64_t)dtype_value(dtype, element));
    }
}

static void put_argument(FILE *out, const struct kept_operand *operand)
{
    const struct tensor_view *tensor = &operand->tensor;
    const struct copy *copy = operand->copy;
    fputs(",\n   \"value\": ", out);
    if (tensor->dtype == DTYPE_TEXT) {
        put_string(out, copy->bytes, copy->size);
    } else {
        fputs(tensor->ndim ? "[" : "", out);
        for (uint64_t i = 0; i < operand->count; i++) {
            fputs(i ? ", " : "", out);
            put_number(out, tensor->dtype, copy->bytes + i * dtype_size(tensor->dtype));
        }
        fputs(tensor->ndim ? "]" : "", out);
    }
    fputs(", \"bytes\": \"", out);
    for (uint64_t i = 0; i < copy->size; i++)
        fprintf(out, "%02x", (unsigned char)copy->bytes[i]);
    fputc('"', out);
}

static void put_operand(FILE *out, const struct kept_operand *operand, uint32_t index)
{
    static const char *const roles[ROLE_COUNT] = {"tensor", "argument", "generator"};
    const struct operand_fields *fields = &operand->fields;
    char text[40];
    put_text(out, index ? ",\n  {" : "\n  {", "name", fields->name);
    put_text(out, ", ", "role", roles[fields->role]);
    fprintf(out, ", \"written\": %s", fields->flags & OPERAND_WRITTEN ? "true" : "false");
    put_text(out, ", ", "dtype", dtype_name(operand->tensor.dtype));
    put_extents(out, "shape", operand->tensor.shape, operand->tensor.ndim);
    put_extents(out, "strides", operand->tensor.strides, operand->tensor.ndim);
    fprintf(out, ",\n   \"storage\": \"%" PRIx64 "\", \"offset\": %" PRId64, fields->storage,
            (int64_t)fields->offset);
    snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, fields->digest.high, fields->digest.low);
    put_text(out, ", ", "digest", fields->flags & OPERAND_NO_DIGEST || fields->awaited ? NULL : text);
    if (fields->role == ROLE_TENSOR) {
        snprintf(text, sizeof text, "%" PRIu32 ".npy", index);
        put_text(out, ",\n   ", "file", operand->kept > 0 || !operand->absent ? text : NULL);
        fprintf(out, ", \"kept\": %" PRIu64, operand->kept);
        put_text(out, ", ", "absent", operand->absent);
    } else if (operand->copy) {
        put_argument(out, operand);
    }
    fputc('}', out);
}

static void put_op(FILE *out, const struct candidate *candidate, const struct op_info *info,
                   struct op_stamp stamp)
{
    const struct call_site *site = info->site;
    const struct frame *frame = NULL;
    for (int i = 0; site && i < site->frame_count && !(frame && frame->user); i++)
        frame = &site->frames[i];
    fprintf(out, "{\"format\": %d", CAPTURE_FORMAT);
    put_text(out, ", ", "op", info->name);
    put_text(out, ", ", "kernel", info->kernel);
    put_text(out, ", ", "node", info->node);
    put_text(out, ", ", "forward", info->forward);
    put_text(out, ", ", "mode", info->mode);
    put_text(out, ",\n ", "layer", site ? site->layer : NULL);
    put_text(out, ", ", "file", frame ? frame->file : NULL);
    fprintf(out,
            ", \"line\": %d, \"step\": %" PRIu32 ", \"order\": %" PRIu64 ", \"rank\": %d,\n \"notes\": {",
            frame ? frame->line : 0, stamp.step, stamp.order, file_rank());
    for (const struct kept_note *note = candidate->notes; note; note = note->next)
        put_text(out, note == candidate->notes ? "" : ", ", note->texts, strchr(note->texts, '\0') + 1);
    fputs("},\n \"operands\": [", out);
    uint32_t index = 0;
    for (const struct kept_operand *operand = candidate->operands; operand; operand = operand->next)
        put_operand(out, operand, index++);
    fputs("]}\n", out);
}

char *capture_manifest(const struct candidate *candidate, const struct op_info *info, struct op_stamp stamp,
                       size_t *size)
{
    char *text = NULL;
    /* The program's locale may write 0,5. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    FILE *out = plain ? open_memstream(&text, size) : NULL;
    if (out) {
        locale_t before = uselocale(plain);
        put_op(out, candidate, info, stamp);
        uselocale(before);
        if (ferror(out) | fclose(out)) {
            free(text);
            text = NULL;
        }
    }
    if (plain)
        freelocale(plain);
    return text;
}
