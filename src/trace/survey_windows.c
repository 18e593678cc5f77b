/* Reads again the blocks that hold some positions of a surveyed trace. */
#include "trace/named_regions.h"
#include "trace/surveyed.h"

struct rereading {
    struct placing placing;
    /* For a window. */
    const struct selection *selection;
    struct block_choice choice;
    struct trace *window;
    struct trace_file *process;
    /* For a search. */
    uint64_t storage;
    uint32_t step_offset;
    uint64_t end, found; /* 1 + the position */
};

static bool reread(struct placing *placing, struct block_visitor *visitor, const struct stored_file *stored,
                   const struct surveyed_block *block)
{
    placing->round = block->positions.first;
    if (block->records)
        return visitor->visit(visitor->context, &(struct visited_block){block->offset, block->end, true,
                                                                        block->records, block->size});
    return decode_blocks_again(stored, block->offset, block->end, visitor);
}

static bool is_chosen(const struct block_choice *choice, struct range_of_run positions,
                      struct range_of_run orders)
{
    return (!choice->positions || ranges_meet(choice->positions, positions)) &&
           (!choice->orders || ranges_meet(choice->orders, orders));
}

bool survey_reread(struct placing *placing, const struct block_choice *choice, struct block_visitor *visitor,
                   struct error *error)
{
    const struct survey *survey = placing->survey;
    const struct surveyed_file *file = placing->file;
    size_t process = (size_t)(file - survey->files);
    struct stored_file stored;
    bool good = true, opened = false;
    for (size_t i = 0; good && i < file->blocks.count && !visitor->done; i++) {
        const struct surveyed_block *block = &file->blocks.items[i];
        if (!is_chosen(choice, block->positions, block->orders) && !(choice->inflows && block->has_inflows))
            continue;
        if (!opened && !(opened = survey_open(survey->trace, process, &stored, error)))
            return false;
        good = reread(placing, visitor, &stored, block);
    }
    if (opened)
        stored_close(&stored);
    return good || FAIL(error, "%s/%s changed while it was being read", survey->trace->path,
                        survey->trace->processes.items[process].name);
}

static void keep_op(struct rereading *rereading, struct traced_op op, uint64_t position)
{
    struct trace *window = rereading->window;
    op.operands = arena_copy(&window->arena, op.operands, op.operand_count * sizeof *op.operands);
    op.place = op.place ? arena_copy(&window->arena, op.place, sizeof *op.place) : NULL;
    for (struct operand *operand = op.operands; operand < op.operands + op.operand_count; operand++)
        if (operand->sketch)
            operand->sketch = arena_copy(&window->arena, operand->sketch, sizeof *operand->sketch);
    LIST_ADD(rereading->process->ops, op);
    if (rereading->placing.survey->sectioning.by_round)
        LIST_ADD(rereading->process->rounds, position);
    rereading->process->region_count += op_is_region(&op);
    window->region_count += op_is_region(&op);
    window->op_count += !op_is_region(&op);
}

/* Malformed records were noted by the survey. */
static bool take_block(void *context, const struct visited_block *block)
{
    struct rereading *rereading = context;
    const struct selection *selection = rereading->selection;
    struct trace *window = rereading->window;
    struct trace_file all = {0};
    /* Most of a block may lie outside the window, so it is decoded into an arena that is not kept. */
    struct arena kept = window->arena;
    window->arena = (struct arena){0};
    decode_records(window, &all, block->records, block->size);
    struct arena scratch = window->arena;
    window->arena = kept;
    offset_steps(&all, rereading->process->step_offset);
    const struct surveyed_file *file = rereading->placing.file;
    /* The round of an inflow is known only as closely as its block's. */
    bool all_inflows = rereading->choice.inflows || rereading->placing.survey->sectioning.by_round;
    for (size_t i = 0; i < all.inflows.count; i++)
        if (all_inflows || ranges_meet(&selection->positions,
                                       range_at(place_inflow(&rereading->placing, &all.inflows.items[i]))))
            LIST_ADD(rereading->process->inflows, all.inflows.items[i]);
    for (size_t i = 0; i < all.ops.count; i++) {
        const struct traced_op *op = &all.ops.items[i];
        if (op->order >= file->end_order)
            continue;
        uint64_t position = place_op(&rereading->placing, op);
        if (is_chosen(&rereading->choice, range_at(position), range_at(op->order - file->first_order)) &&
            (!selection->keeps || selection->keeps(selection->context, rereading->process, op)))
            keep_op(rereading, *op, position);
    }
    arena_free(&scratch);
    trace_file_free(&all);
    return true;
}

static struct trace_file copy_file(const struct trace_file *file)
{
    struct trace_file copy = {file->name,
                              file->state,
                              file->damage,
                              file->ops_lost,
                              .note_index = file->note_index,
                              .last_step = file->last_step,
                              .first_order = file->first_order,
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

struct trace *survey_window(const struct survey *survey, const struct selection *selection,
                            struct error *error)
{
    const struct trace *trace = survey->trace;
    struct trace *window = allocate(1, sizeof *window);
    *window = (struct trace){trace->path, trace->pool, .has_sketches = trace->has_sketches, .transient = true,
                             .wrapper = trace->wrapper};
    for (size_t i = 0; i < trace->launches.count; i++)
        LIST_ADD(window->launches, copy_file(&trace->launches.items[i]));
    bool good = true;
    for (size_t i = 0; good && i < trace->processes.count; i++) {
        LIST_ADD(window->processes, copy_file(&trace->processes.items[i]));
        struct abridgement part =
            selection->abridgements ? selection->abridgements[i] : (struct abridgement){0};
        const struct ranges orders = {&part.orders, 1};
        bool inflows =
            selection->inflows_of_rank - 1 == trace->processes.items[i].rank && !survey->processes[i].helper;
        struct rereading rereading = {{survey, &survey->files[i]},
                                      selection,
                                      {&selection->positions, part.used ? &orders : NULL, inflows},
                                      window,
                                      &window->processes.items[i]};
        if (!selection->only_process || selection->only_process == i + 1)
            good = survey_reread(&rereading.placing, &rereading.choice,
                                 &(struct block_visitor){take_block, &rereading}, error);
        LIST_SORT(rereading.process->ops, by_order);
    }
    if (!good) {
        trace_free(window);
        return NULL;
    }
    window->regions = named_regions_find(window);
    return window;
}

static bool search_block(void *context, const struct visited_block *block)
{
    struct rereading *search = context;
    struct scratch_block scratch;
    scratch_decode(&scratch, block->records, block->size, search->step_offset);
    for (size_t i = 0; i < scratch.file.ops.count; i++) {
        const struct traced_op *op = &scratch.file.ops.items[i];
        uint64_t position = place_op(&search->placing, op);
        for (uint32_t j = 0; j < op->operand_count && position < search->end && position >= search->found;
             j++)
            if (operand_written(&op->operands[j]) && op->operands[j].storage == search->storage)
                search->found = position + 1;
    }
    scratch_free(&scratch);
    return true;
}

uint64_t survey_find_write(const struct survey *survey, size_t process, uint64_t storage, uint64_t end)
{
    struct rereading search = {{survey, &survey->files[process]},
                               .storage = storage,
                               .step_offset = survey->trace->processes.items[process].step_offset,
                               .end = end};
    struct block_visitor visitor = {search_block, &search};
    struct error ignored;
    struct stored_file stored;
    bool opened = survey_open(survey->trace, process, &stored, &ignored);
    for (size_t i = survey->files[process].blocks.count; opened && i-- > 0;) {
        const struct surveyed_block *block = &survey->files[process].blocks.items[i];
        if (block->positions.first < end && block->positions.end > search.found)
            reread(&search.placing, &visitor, &stored, block);
    }
    if (opened)
        stored_close(&stored);
    return search.found ? search.found - 1 : UINT64_MAX;
}
