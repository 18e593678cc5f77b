/* Follows the data through the kernels of one region, and says of each buffer whether the other run has it. A
 * buffer that it lacks differs only if it must have it: an eager run holds no half of a softmax, and no copy
 * of a weight in another order. */
#include "bisect/fusion.h"
#include "util/hash.h"

struct reading {
    struct interior *interior;
    struct graph *graph;
    const struct event *region;
    struct map storages; /* the last buffer in each */
};

static struct buffer *last_write(const struct reading *reading, const struct operand *read)
{
    struct buffer *buffer = read->storage ? map_get(&reading->storages, read->storage) : NULL;
    while (buffer && !operands_overlap(buffer->written, read))
        buffer = buffer->older;
    return buffer;
}

static struct buffer *add_buffer(struct reading *reading, struct call *call, const struct traced_op *op,
                                 const struct operand *written)
{
    struct buffer *buffer = arena_allocate(&reading->interior->arena, 1, sizeof *buffer);
    void **last = map_slot(&reading->storages, written->storage);
    *buffer = (struct buffer){call, op, written, *last};
    *last = buffer;
    if (value_shared(reading->graph, reading->region, written))
        buffer->standing = BUFFER_AGREES;
    LIST_ADD(reading->interior->buffers, buffer);
    return buffer;
}

static void see(struct buffer *buffer, const struct traced_op *witness, const struct operand *operand)
{
    if (buffer->standing != BUFFER_UNCOMPARED)
        return;
    buffer->standing = BUFFER_DIFFERS;
    buffer->witness = witness;
    buffer->seen_as = operand;
}

/* Returns whether the view has a value of the other run's, as a transposed one may. */
static bool take_read(struct reading *reading, struct buffer *source, const struct operand *read)
{
    bool shared = value_shared(reading->graph, reading->region, read);
    if (source)
        source->live = true;
    if (source && shared && read->form->count >= source->written->form->count)
        source->standing = BUFFER_AGREES;
    return shared;
}

/* The other run calls the same op, so it has a counterpart for each operand. */
static void take_shared_op(struct reading *reading, const struct call *call, size_t first_buffer,
                           bool same_inputs)
{
    const struct interior *interior = reading->interior;
    bool agrees = false;
    for (size_t i = first_buffer; i < interior->buffers.count; i++) {
        agrees |= interior->buffers.items[i]->standing == BUFFER_AGREES;
        if (same_inputs)
            see(interior->buffers.items[i], call->op, interior->buffers.items[i]->written);
    }
    for (uint32_t i = 0; i < call->op->operand_count && !agrees; i++)
        if (call->sources[i] && !value_shared(reading->graph, reading->region, &call->op->operands[i]))
            see(call->sources[i], call->op, &call->op->operands[i]);
}

static void take_record(struct reading *reading, const struct traced_op *op)
{
    struct interior *interior = reading->interior;
    struct call *call = interior->calls.count ? interior->calls.items[interior->calls.count - 1] : NULL;
    if (!call || !op_is_generated(op) || op->operand_count == 0 || !operand_written(op->operands)) {
        call = arena_allocate(&interior->arena, 1, sizeof *call);
        *call = (struct call){
            op, .sources = arena_allocate(&interior->arena, op->operand_count, sizeof *call->sources)};
        LIST_ADD(interior->calls, call);
    }
    bool same_inputs = true;
    for (uint32_t i = 0; i < op->operand_count && op == call->op; i++) {
        if (operand_written(&op->operands[i]) || !operand_is_data(&op->operands[i]))
            continue;
        call->sources[i] = last_write(reading, &op->operands[i]);
        same_inputs &= take_read(reading, call->sources[i], &op->operands[i]);
    }
    size_t first_buffer = interior->buffers.count;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (operand_written(&op->operands[i]) && operand_is_data(&op->operands[i]))
            add_buffer(reading, call, op, &op->operands[i]);
    const struct values *other = &reading->graph->fusion->values[!reading->region->side];
    if (!op_is_generated(op) && map_get(&other->signatures, signature_key(reading->region, op)))
        take_shared_op(reading, call, first_buffer, same_inputs);
}

/* Whether the program gets the output, and not only the region's backward pass. */
static bool is_visible(const struct reading *reading, const struct operand *output, const struct held *reader)
{
    const struct event *region = reading->region;
    if (reader)
        return !reads_saved(reader->event, region) || !(output->form->flags & OPERAND_FRESH);
    return !(output->form->flags & OPERAND_FRESH) ||
           map_get(&reading->graph->fusion->values[!region->side].left, size_key(region, output));
}

static void take_output(struct reading *reading, const struct operand *output)
{
    const struct event *region = reading->region;
    struct buffer *buffer = last_write(reading, output);
    /* A region may hand an input on. */
    FOR_OPERANDS (input, region)
        if (!buffer && !operand_written(input) && operand_is_data(input) &&
            input->storage == output->storage &&
            (strcmp(input->form->name, output->form->name) != 0 ||
             digest_equal(input->digest, output->digest)))
            return;
    if (!buffer)
        buffer = add_buffer(reading, NULL, region->op, output);
    const struct held *reader = map_get(&reading->graph->fusion->readers, hash_pointer(0, output));
    bool shared = take_read(reading, buffer, output);
    if (reader && reader->operand->form->count == output->form->count)
        shared |= take_read(reading, buffer, reader->operand);
    if (!shared && is_visible(reading, output, reader))
        see(buffer, region->op, output);
}

static bool reads_taint(const struct reading *reading, const struct call *call)
{
    for (uint32_t i = 0; i < call->op->operand_count; i++) {
        const struct operand *read = &call->op->operands[i];
        if (operand_written(read) || read->form->role == ROLE_ARGUMENT ||
            read->form->flags & OPERAND_SHAPE_ONLY)
            continue;
        if (call->sources[i] ? call->sources[i]->tainted
                             : !input_agrees(reading->graph, reading->region, read, true) &&
                                   !value_shared(reading->graph, reading->region, read))
            return true;
    }
    return false;
}

/* A loss that is summed in another order has no part in what the backward pass makes of the saved tensors. */
static void find_clean_outputs(struct reading *reading)
{
    const struct interior *interior = reading->interior;
    for (size_t i = 0; i < interior->buffers.count; i++)
        if (interior->buffers.items[i]->call && interior->buffers.items[i]->standing == BUFFER_DIFFERS)
            interior->buffers.items[i]->call->tainted = true;
    for (size_t i = 0; i < interior->buffers.count; i++) {
        struct buffer *buffer = interior->buffers.items[i];
        buffer->tainted = buffer->standing != BUFFER_AGREES &&
                          (!buffer->call || buffer->call->tainted || reads_taint(reading, buffer->call));
    }
    FOR_OPERANDS (operand, reading->region) {
        const struct buffer *buffer =
            operand_written(operand) && operand_is_data(operand) ? last_write(reading, operand) : NULL;
        if (buffer && !buffer->tainted && buffer->written->form->count >= operand->form->count)
            map_increment(&reading->graph->fusion->clean, hash_pointer(0, operand));
    }
}

void interior_read(struct interior *interior, struct graph *graph, const struct event *region)
{
    *interior = (struct interior){0};
    struct reading reading = {interior, graph, region};
    for (const struct traced_op *op = first_record(region); op < region->op; op++)
        if (is_record_of(op, region))
            take_record(&reading, op);
    FOR_OPERANDS (operand, region)
        if (operand_written(operand) && operand_is_data(operand))
            take_output(&reading, operand);
    find_clean_outputs(&reading);
    map_free(&reading.storages);
}

void interior_free(struct interior *interior)
{
    free(interior->calls.items);
    free(interior->buffers.items);
    arena_free(&interior->arena);
}

struct buffer *first_differing(const struct interior *interior)
{
    for (size_t i = 0; i < interior->buffers.count; i++)
        if (interior->buffers.items[i]->standing == BUFFER_DIFFERS)
            return interior->buffers.items[i];
    return NULL;
}

const struct traced_op *stray_draw(struct graph *graph, const struct event *region)
{
    for (const struct traced_op *op = first_record(region); op <= region->op; op++)
        for (uint32_t i = 0; i < op->operand_count && (op == region->op || is_record_of(op, region)); i++)
            if (op->operands[i].form->role == ROLE_GENERATOR &&
                !value_shared(graph, region, &op->operands[i]))
                return op;
    return NULL;
}
