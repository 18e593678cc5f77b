/* Reads again the blocks that hold some sections of a surveyed trace. */
#include "trace/named_regions.h"
#include "trace/surveyed.h"

struct rereading {
    const struct survey *survey;
    const struct surveyed_file *file;
    bool visited;
    /* For a window. */
    const bool *wanted;
    struct trace *window;
    struct trace_file *process;
    op_choice *keeps;
    void *context;
    /* For a search. */
    uint64_t storage;
    uint32_t step_offset;
    size_t end, found; /* 1 + the section */
};

static bool reread(struct block_visitor *visitor, const struct stored_file *stored,
                   const struct surveyed_block *block)
{
    struct rereading *rereading = visitor->context;
    rereading->visited = false;
    if (block->records)
        return visitor->visit(rereading, block->offset, true, block->records, block->size);
    return decode_block_again(stored, block->offset, visitor) && rereading->visited;
}

static void keep_op(struct rereading *rereading, struct traced_op op)
{
    struct trace *window = rereading->window;
    op.operands = arena_copy(&window->arena, op.operands, op.operand_count * sizeof *op.operands);
    op.place = op.place ? arena_copy(&window->arena, op.place, sizeof *op.place) : NULL;
    for (struct operand *operand = op.operands; operand < op.operands + op.operand_count; operand++)
        if (operand->sketch)
            operand->sketch = arena_copy(&window->arena, operand->sketch, sizeof *operand->sketch);
    LIST_ADD(rereading->process->ops, op);
    rereading->process->region_count += op_is_region(&op);
    window->region_count += op_is_region(&op);
    window->op_count += !op_is_region(&op);
}

/* Malformed records were noted by the survey. */
static bool take_block(void *context, uint64_t offset, bool is_tail, const unsigned char *records,
                       size_t size)
{
    (void)offset, (void)is_tail;
    struct rereading *rereading = context;
    struct trace *window = rereading->window;
    struct trace_file all = {0};
    /* Most of a block may lie outside the window, so it is decoded into an arena that is not kept. */
    struct arena kept = window->arena;
    window->arena = (struct arena){0};
    decode_records(window, &all, records, size);
    struct arena scratch = window->arena;
    window->arena = kept;
    offset_steps(&all, rereading->process->step_offset);
    for (size_t i = 0; i < all.ops.count; i++) {
        const struct traced_op *op = &all.ops.items[i];
        if (op->order < rereading->file->end_order &&
            rereading->wanted[section_of(rereading->survey, rereading->file, op->order, op->step)] &&
            (!rereading->keeps || rereading->keeps(rereading->context, rereading->process, op)))
            keep_op(rereading, *op);
    }
    for (size_t i = 0; i < all.inflows.count; i++)
        if (rereading->wanted[section_of_inflow(rereading->survey, rereading->file, &all.inflows.items[i])])
            LIST_ADD(rereading->process->inflows, all.inflows.items[i]);
    arena_free(&scratch);
    trace_file_free(&all);
    return rereading->visited = true;
}

static struct trace_file copy_file(const struct trace_file *file)
{
    struct trace_file copy = {file->name,
                              file->state,
                              file->damage,
                              file->ops_lost,
                              .note_index = file->note_index,
                              .last_step = file->last_step,
                              .step_offset = file->step_offset,
                              .rank = file->rank,
                              .world_size = file->world_size};
    for (size_t i = 0; i < file->notes.count; i++)
        LIST_ADD(copy.notes, file->notes.items[i]);
    for (size_t i = 0; i < file->marks.count; i++)
        LIST_ADD(copy.marks, file->marks.items[i]);
    return copy;
}

static int by_order(const void *a, const void *b)
{
    return COMPARE(((const struct traced_op *)a)->order, ((const struct traced_op *)b)->order);
}

/* `before` counts the wanted sections before each. */
static bool read_process(const struct survey *survey, size_t index, struct rereading *rereading,
                         const uint32_t *before, struct error *error)
{
    struct block_visitor visitor = {take_block, rereading};
    struct stored_file stored;
    bool good = true, opened = false;
    for (size_t i = 0; good && i < rereading->file->blocks.count; i++) {
        const struct surveyed_block *block = &rereading->file->blocks.items[i];
        if (before[block->last + 1] == before[block->first])
            continue;
        if (!opened && !(opened = survey_open(survey->trace, index, &stored, error)))
            return false;
        good = reread(&visitor, &stored, block);
    }
    if (opened)
        stored_close(&stored);
    LIST_SORT(rereading->process->ops, by_order);
    return good || FAIL(error, "%s/%s changed while it was being read", survey->trace->path,
                        rereading->process->name);
}

struct trace *survey_window(const struct survey *survey, const bool *wanted, struct error *error)
{
    return survey_selection(survey, wanted, NULL, NULL, error);
}

struct trace *survey_selection(const struct survey *survey, const bool *wanted, op_choice *keeps,
                               void *context, struct error *error)
{
    const struct trace *trace = survey->trace;
    struct trace *window = allocate(1, sizeof *window);
    *window = (struct trace){trace->path, trace->pool, .has_sketches = trace->has_sketches, .transient = true,
                             .wrapper = trace->wrapper};
    uint32_t *before = allocate(survey->sectioning.count + 1, sizeof *before);
    for (size_t i = 0; i < survey->sectioning.count; i++)
        before[i + 1] = before[i] + wanted[i];
    for (size_t i = 0; i < trace->launches.count; i++)
        LIST_ADD(window->launches, copy_file(&trace->launches.items[i]));
    bool good = true;
    for (size_t i = 0; good && i < trace->processes.count; i++) {
        LIST_ADD(window->processes, copy_file(&trace->processes.items[i]));
        struct rereading rereading = {survey, &survey->files[i],           false, wanted,
                                      window, &window->processes.items[i], keeps, context};
        good = read_process(survey, i, &rereading, before, error);
    }
    free(before);
    if (!good) {
        trace_free(window);
        return NULL;
    }
    window->regions = named_regions_find(window);
    return window;
}

static bool search_block(void *context, uint64_t offset, bool is_tail, const unsigned char *records,
                         size_t size)
{
    (void)offset, (void)is_tail;
    struct rereading *search = context;
    struct scratch_block scratch;
    scratch_decode(&scratch, records, size, search->step_offset);
    for (size_t i = 0; i < scratch.file.ops.count; i++) {
        const struct traced_op *op = &scratch.file.ops.items[i];
        size_t section = section_of(search->survey, search->file, op->order, op->step);
        for (uint32_t j = 0; j < op->operand_count && section < search->end && section >= search->found; j++)
            if (operand_written(&op->operands[j]) && op->operands[j].storage == search->storage)
                search->found = section + 1;
    }
    scratch_free(&scratch);
    return search->visited = true;
}

size_t survey_find_write(const struct survey *survey, size_t process, uint64_t storage, size_t end)
{
    struct rereading search = {survey, &survey->files[process], .storage = storage,
                               .step_offset = survey->trace->processes.items[process].step_offset,
                               .end = end};
    struct block_visitor visitor = {search_block, &search};
    struct error ignored;
    struct stored_file stored;
    bool opened = survey_open(survey->trace, process, &stored, &ignored);
    for (size_t i = search.file->blocks.count; opened && i-- > 0;) {
        const struct surveyed_block *block = &search.file->blocks.items[i];
        if (block->first < end && block->last >= search.found)
            reread(&visitor, &stored, block);
    }
    if (opened)
        stored_close(&stored);
    return search.found ? search.found - 1 : SIZE_MAX;
}
