#include "trace/describe.h"

#include "trace/cells.h"
#include "util/words.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const char *phase_name(enum phase phase)
{
    static const char *const names[PHASE_COUNT] = {NULL, "forward", "backward", "optimizer"};
    return names[phase];
}

const char *kind_name(enum op_kind kind)
{
    static const char *const names[OP_KIND_COUNT] = {"compute", "allocate",   "import",
                                                     "export",  "collective", "replayed"};
    return names[kind];
}

const char *role_name(enum operand_role role)
{
    static const char *const names[ROLE_COUNT] = {"tensor", "argument", "generator"};
    return names[role];
}

const char *flag_name(enum operand_flag flag)
{
    static const char *const names[] = {"written",  "fresh",  "uncovered", "shape-only", "pending",
                                        "unhashed", "weight", "loss",      "inferred",   "key"};
    return names[__builtin_ctz(flag)];
}

const char *describe_shape(struct arena *arena, const struct form *form)
{
    const char *sizes = NULL;
    for (int i = 0; i < form->ndim; i++)
        sizes = words_join(arena, sizes, ",", arena_format(arena, "%" PRId64, form->shape[i]));
    return arena_format(arena, "%s[%s]", dtype_name(form->dtype), sizes ? sizes : "");
}

const char *describe_value(struct arena *arena, const struct operand *operand)
{
    enum dtype dtype = operand->form->dtype;
    double value;
    if (!operand_value(operand, &value))
        return NULL;
    if (dtype == DTYPE_INT64)
        return arena_format(arena, "%" PRId64, (int64_t)operand->digest.low);
    if (dtype == DTYPE_UINT64)
        return arena_format(arena, "%" PRIu64, operand->digest.low);
    if (!dtype_is_float(dtype) || !isfinite(value))
        return arena_format(arena, "%.0f", value);
    for (int digits = 6;; digits++) {
        const char *text = arena_format(arena, "%.*g", digits, value);
        double read = strtod(text, NULL);
        if (digits == 17 || (dtype == DTYPE_FLOAT64 ? read == value : (float)read == (float)value))
            return text;
    }
}

const char *describe_frame(struct arena *arena, const struct frame *frame)
{
    if (!frame->offset)
        return arena_format(arena, "%s%s%d", frame->file, file_is_cell(frame->file) ? ", line " : ":",
                            frame->line);
    const char *address = arena_format(arena, "%s+0x%" PRIx64, frame->file, frame->offset);
    return frame->function ? arena_format(arena, "%s (%s)", address, frame->function) : address;
}

const char *describe_location(struct arena *arena, const struct call_site *site)
{
    const struct frame *frame = site_location(site);
    return frame ? describe_frame(arena, frame) : NULL;
}

const char *describe_op(struct arena *arena, const struct traced_op *op)
{
    const char *location = describe_location(arena, op->info->site);
    return location ? arena_format(arena, "%s at %s", op->info->name, location) : op->info->name;
}

const char *describe_command(struct arena *arena, const struct trace_file *launch)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return "";
    for (size_t i = 0; i < launch->notes.count; i++)
        if (strcmp(launch->notes.items[i].key, "launch.word") == 0)
            fprintf(stream, "%s%s", ftell(stream) ? " " : "",
                    words_quote(arena, launch->notes.items[i].value));
    fclose(stream);
    const char *command = arena_copy(arena, text, size + 1);
    free(text);
    return command;
}

const char *describe_ending(struct arena *arena, const struct file_state *state)
{
    switch (state->ending) {
    case ENDING_EXIT:
        return arena_format(arena, "exited with status %d", state->status);
    case ENDING_SIGNAL:
        return arena_format(arena, "was killed by signal %d (%s)", state->status, strsignal(state->status));
    case ENDING_EXEC:
        return "went on to run another program";
    case ENDING_BY_JOB:
        return "was ended by its job";
    case ENDING_STEPS:
        return "was stopped by --steps";
    default:
        return "crashed, was killed, or is still running";
    }
}
