#include "probes/pytorch/arguments.h"

#include "probes/pytorch/operands.h"

#include <inttypes.h>
#include <string.h>

static void note_generator(struct call_note *note, const void *generator)
{
    if (!generator || !is_instance(generator, CLASS_GENERATOR)) {
        call_note_obstacle(note, "a generator that is not the CPU's");
        return;
    }
    size_t size;
    const void *state = generator_state(generator, &size);
    fputs("{\"generator\": ", note->json);
    call_note_bytes(note, state, size);
    fputc('}', note->json);
}

static void note_value(struct call_note *note, const struct value *value, enum tensor_values values)
{
    FILE *json = note->json;
    switch (value_tag(value)) {
    case TAG_NONE:
        fputs("null", json);
        break;
    case TAG_TENSOR:
        tensor_note(note, value->tensor, values);
        break;
    case TAG_DOUBLE:
        fprintf(json, "{\"bits\": [%" PRId64 "]}", value->integer);
        break;
    case TAG_COMPLEX: {
        const int64_t *parts = &FIELD(int64_t, value->object, OBJECT_BODY);
        fprintf(json, "{\"bits\": [%" PRId64 ", %" PRId64 "]}", parts[0], parts[1]);
        break;
    }
    case TAG_INTEGER:
        fprintf(json, "%" PRId64, value->integer);
        break;
    case TAG_BOOL:
        fputs(value->boolean ? "true" : "false", json);
        break;
    case TAG_STRING: {
        const char *text = FIELD(char *, value->object, OBJECT_BODY);
        fputs("{\"text\": ", json);
        call_note_bytes(note, text, strlen(text));
        fputc('}', json);
        break;
    }
    case TAG_LIST: {
        struct values items = list_items(value);
        fputc('[', json);
        for (size_t i = 0; i < items.count; i++) {
            fputs(i ? ", " : "", json);
            note_value(note, &items.items[i], values);
        }
        fputc(']', json);
        break;
    }
    case TAG_DEVICE:
        if (value->device_type == DEVICE_CPU)
            fputs("{\"device\": \"cpu\"}", json);
        else
            call_note_obstacle(note, "a device other than the CPU");
        break;
    case TAG_GENERATOR:
        note_generator(note, value->object);
        break;
    default:
        call_note_obstacle(note,
                           "an object that no file can hold, such as a packed weight or a process group");
        break;
    }
}

static enum tensor_values values_for(enum use use)
{
    return use == USE_SHAPE || use == USE_OVERWRITE ? VALUES_UNUSED
           : use == USE_IGNORE                      ? VALUES_INLINE
                                                    : VALUES_CAPTURED;
}

void arguments_note(const struct unit *unit, const struct torch_operator *op, const struct value *arguments)
{
    struct call_note note;
    if (op->kind != OP_COMPUTE || !call_note_begin(&note, unit->op, op->name, "torch"))
        return;
    op_capture_note(unit->op, "overload", op->overload);
    fputs("\"default_generator\": ", note.json);
    note_generator(&note, *torch.default_generator());

    fputs(", \"arguments\": [", note.json);
    for (int i = 0; i < op->argument_count; i++) {
        fputs(i ? ", " : "", note.json);
        note_value(&note, &arguments[i], values_for(operands_use(op, arguments, op->arguments[i].use)));
    }
    fputs("], \"written\": [", note.json);
    for (int i = 0, count = 0; i < op->argument_count; i++) {
        enum use use = operands_use(op, arguments, op->arguments[i].use);
        if (use == USE_UPDATE || use == USE_OVERWRITE)
            fprintf(note.json, "%s%d", count++ ? ", " : "", i);
    }
    fputs("], \"results\": [", note.json);
    for (int i = 0, count = 0; i < op->result_count; i++)
        if (op->results[i].use != USE_IGNORE)
            fprintf(note.json, "%s%d", count++ ? ", " : "", i);
    fputc(']', note.json);
    call_note_end(&note);
}
