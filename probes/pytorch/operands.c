#include "probes/pytorch/operands.h"

#include "probes/pytorch/arguments.h"
#include "probes/pytorch/distributed.h"
#include "probes/pytorch/sites.h"

#include <string.h>

enum {
    NUMBERS_AT_ONCE = 64
};

static bool is_number(const struct value *value)
{
    enum value_tag tag = value_tag(value);
    return tag == TAG_INTEGER || tag == TAG_DOUBLE || tag == TAG_BOOL;
}

static bool is_number_list(struct values items)
{
    return items.count > 0 && is_number(&items.items[0]);
}

static int64_t number_bits(const struct value *value)
{
    if (!is_number(value))
        return 0;
    return value_tag(value) == TAG_BOOL ? value->boolean : value->integer;
}

static enum tensor_sort value_sort(const struct value *value)
{
    if (value->tag == TAG_TENSOR)
        return tensor_sort(value->tensor);
    enum tensor_sort highest = TENSOR_UNDEFINED;
    struct values items = value_tag(value) == TAG_LIST ? list_items(value) : (struct values){0};
    for (size_t i = 0; i < items.count && !is_number_list(items); i++) {
        enum tensor_sort sort = value_sort(&items.items[i]);
        highest = sort > highest ? sort : highest;
    }
    return highest;
}

/* A real tensor can be made in the likeness of a fake one. */
enum tensor_sort operands_sort(const struct torch_operator *op, const struct value *arguments)
{
    enum tensor_sort highest = TENSOR_REAL;
    for (int i = 0; i < op->argument_count; i++) {
        enum tensor_sort sort = value_sort(&arguments[i]);
        enum use use = op->arguments[i].use;
        if (sort > highest && !(sort == TENSOR_FAKE && (use == USE_SHAPE || use == USE_IGNORE)))
            highest = sort;
    }
    return highest;
}

static bool any_of(struct values values, bool (*test)(const struct tensor_impl *))
{
    for (const struct value *value = values.items; value < values.items + values.count; value++)
        if (value->tag == TAG_TENSOR ? test(value->tensor)
                                     : value_tag(value) == TAG_LIST && any_of(list_items(value), test))
            return true;
    return false;
}

bool operands_any(const struct torch_operator *op, const struct value *arguments,
                  bool (*test)(const struct tensor_impl *))
{
    return any_of((struct values){arguments, (size_t)op->argument_count}, test);
}

bool operands_upload(const struct torch_operator *op, const struct value *arguments,
                     const struct tensor_impl *buffer)
{
    int device = op->traits & TRAIT_HANDS_ON ? operator_argument(op, "device") : -1;
    return device >= 0 && arguments[0].tensor == buffer && tensor_on_cpu(buffer) &&
           value_tag(&arguments[device]) == TAG_DEVICE && arguments[device].device_type == DEVICE_CUDA;
}

static void add_numbers(struct unit *unit, const char *name, struct values items)
{
    enum dtype dtype = items.items[0].tag == TAG_DOUBLE ? DTYPE_FLOAT64 : DTYPE_INT64;
    int64_t numbers[NUMBERS_AT_ONCE];
    for (size_t done = 0; done < items.count;) {
        int count = 0;
        while (count < NUMBERS_AT_ONCE && done < items.count)
            numbers[count++] = number_bits(&items.items[done++]);
        op_add_argument(unit->op, name, dtype, numbers, count);
    }
}

static void add_object(struct unit *unit, const char *name, const struct value *value)
{
    if (unit->info.kind != OP_COLLECTIVE) {
        if (value_object(value))
            tensor_add_object(unit->op, name, value_object(value), 0);
        return;
    }
    if (distributed_group_rank(value) >= 0)
        return;
    int64_t reduction = distributed_reduction(value);
    if (reduction >= 0)
        op_add_argument(unit->op, name, DTYPE_INT64, &reduction, -1);
}

static void add_argument(struct unit *unit, const char *name, const struct value *value, enum use use)
{
    switch (value_tag(value)) {
    case TAG_TENSOR:
        unit_add_input(unit, name, value->tensor, use, 0);
        break;
    case TAG_DOUBLE:
        op_add_argument(unit->op, name, DTYPE_FLOAT64, &value->integer, -1);
        break;
    case TAG_INTEGER:
        op_add_argument(unit->op, name, DTYPE_INT64, &value->integer, -1);
        break;
    case TAG_BOOL:
        op_add_argument(unit->op, name, DTYPE_BOOL, &value->boolean, -1);
        break;
    case TAG_COMPLEX:
        op_add_argument(unit->op, name, DTYPE_COMPLEX128, &FIELD(double, value->object, OBJECT_BODY), -1);
        break;
    case TAG_STRING: {
        const char *text = FIELD(char *, value->object, OBJECT_BODY);
        op_add_argument(unit->op, name, DTYPE_TEXT, text, (int64_t)strlen(text));
        break;
    }
    case TAG_LIST: {
        struct values items = list_items(value);
        if (is_number_list(items))
            add_numbers(unit, name, items);
        else
            for (size_t i = 0; i < items.count; i++)
                add_argument(unit, name, &items.items[i], use);
        break;
    }
    case TAG_OBJECT:
        add_object(unit, name, value);
        break;
    default:
        break;
    }
}

static bool is_zero(const struct torch_operator *op, const struct value *arguments, const char *name)
{
    int index = operator_argument(op, name);
    return index >= 0 && is_number(&arguments[index]) && number_bits(&arguments[index]) == 0;
}

static bool is_receiver(const struct torch_operator *op, const struct value *arguments)
{
    int group = operator_argument(op, "process_group"), root = operator_argument(op, "root_rank");
    int rank = group >= 0 && root >= 0 ? distributed_group_rank(&arguments[group]) : -1;
    return rank >= 0 && rank != arguments[root].integer;
}

enum use operands_use(const struct torch_operator *op, const struct value *arguments, enum use use)
{
    switch (use) {
    case USE_SCALED:
        return is_zero(op, arguments, "beta") ? USE_SHAPE : USE_READ;
    case USE_STATISTICS:
        return is_zero(op, arguments, "training") ? USE_READ : USE_UPDATE;
    case USE_MOMENTUM:
        return is_zero(op, arguments, "is_first_step") ? USE_UPDATE : USE_OVERWRITE;
    case USE_BROADCAST:
        return is_receiver(op, arguments) ? USE_OVERWRITE : USE_UPDATE;
    default:
        return use;
    }
}

/* A C++ program has no call sites to tell by. */
static bool is_loss(const struct unit *unit, const struct value *value)
{
    const struct call_site *site = unit->info.site;
    if (value->tag != TAG_TENSOR || tensor_fields(value->tensor)->count != 1 ||
        !torch.requires_grad(value->tensor))
        return false;
    return !site || site->frame_count == 0 || site_is_in(site, BACKWARD_START);
}

void operands_add_arguments(struct unit *unit, const struct torch_operator *op, const struct value *arguments)
{
    arguments_note(unit, op, arguments);
    for (int i = 0; i < op->argument_count; i++) {
        const struct parameter *parameter = &op->arguments[i];
        if (i == op->generator && !unit->on_gpu)
            draw_begin(&unit->draw, &arguments[i]);
        else if (i == 0 && op->traits & TRAIT_STARTS_LOSS && is_loss(unit, &arguments[i]))
            unit_add_input(unit, parameter->name, arguments[i].tensor, USE_READ, OPERAND_LOSS);
        else if (parameter->use != USE_IGNORE)
            add_argument(unit, parameter->name, &arguments[i], operands_use(op, arguments, parameter->use));
    }
    if (op->traits & TRAIT_TRANSFER)
        unit_add_transfer(unit, arguments);
    unit_run(unit);
}

static void add_result(struct unit *unit, const char *name, const struct value *value)
{
    if (value->tag == TAG_TENSOR)
        unit_add_output(unit, name, value->tensor);
    else if (value_object(value))
        tensor_add_object(unit->op, name, value_object(value), OPERAND_WRITTEN | OPERAND_FRESH);
    struct values items = value_tag(value) == TAG_LIST ? list_items(value) : (struct values){0};
    for (size_t i = 0; i < items.count; i++)
        add_result(unit, name, &items.items[i]);
}

void operands_add_results(struct unit *unit, const struct torch_operator *op, const struct value *results)
{
    for (int i = 0; i < op->result_count; i++) {
        const struct parameter *result = &op->results[i];
        if (result->gpu_scratch && results[i].tag == TAG_TENSOR &&
            (unit->on_gpu || tensor_on_gpu(results[i].tensor)))
            unit_add_scratch(unit, result->name, results[i].tensor);
        else if (result->use != USE_IGNORE)
            add_result(unit, result->name, &results[i]);
    }
}

void operands_mark_scratch(struct unit *unit, const struct torch_operator *child, const struct value *results)
{
    for (int i = 0; i < child->result_count; i++)
        if (child->results[i].gpu_scratch && results[i].tag == TAG_TENSOR)
            tensor_set_mark(results[i].tensor, MARK_SCRATCH);
    unit->marked = true;
}
