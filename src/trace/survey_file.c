/* The pass over one file. It runs on any thread, and touches nothing of another file's. */
#include "trace/coverage.h"
#include "trace/parts.h"
#include "trace/surveyed.h"
#include "util/hash.h"

enum {
    /* What the reader and the bisector hold, as measured. */
    BYTES_PER_OP = 330,
    BYTES_PER_OPERAND = 80,
    ORDERS_TO_SPARE = 1 << 24
};

struct pass {
    const struct survey *survey;
    struct surveyed_file *file;
    struct file_summary *summary;
    uint32_t step_offset;
    int rank;
    struct placing placing;
    bool unordered; /* ops have come out of order */
    struct map modes;
    const char *last_mode; /* in the current block */
    struct order_set orders;
    struct map not_finite;            /* the sites that have made such a value, by its kind */
    LIST(struct surveyed_block) late; /* tails, whose records follow those of blocks further on */
};

void offset_steps(struct trace_file *file, uint32_t offset)
{
    for (size_t i = 0; offset && i < file->ops.count; i++)
        file->ops.items[i].step += offset;
    for (size_t i = 0; i < file->inflows.count; i++)
        file->inflows.items[i].step += offset;
}

bool block_is_late(const struct visited_block *block)
{
    struct block_position position;
    return block->is_tail && decode_position(block->records, block->size, &position) && position.sequence > 0;
}

struct surveyed_block block_entry(const struct visited_block *block)
{
    return (struct surveyed_block){
        block->offset, block->end, .size = block->size,
        .records = block->is_tail ? memcpy(allocate(block->size, 1), block->records, block->size) : NULL};
}

bool scratch_decode(struct scratch_block *scratch, const unsigned char *records, size_t size,
                    uint32_t step_offset)
{
    *scratch = (struct scratch_block){.trace = {.pool = &scratch->pool, .transient = true}};
    bool good = decode_records(&scratch->trace, &scratch->file, records, size);
    offset_steps(&scratch->file, step_offset);
    return good;
}

void scratch_free(struct scratch_block *scratch)
{
    trace_file_free(&scratch->file);
    free(scratch->trace.native_sites.items);
    map_free(&scratch->trace.seen_sites);
    arena_free(&scratch->trace.arena);
    pool_free(&scratch->pool);
}

static bool is_news(struct pass *pass, const struct traced_op *op, const struct operand *operand,
                    struct known_hashes *known)
{
    unsigned kinds = (operand->sketch->nans > 0) | (operand->sketch->infinities > 0) << 1;
    return kinds && operand_written(operand) &&
           !map_increment(&pass->not_finite, hash_mix(site_fingerprint(op->info, true, known), kinds));
}

/* Work outside the phases of a step may be a loader's, and have its counterpart in any other step. */
static bool is_idle(const struct traced_op *op)
{
    bool idle = op->info->kind != OP_COLLECTIVE && (op->info->phase != PHASE_NONE || op_is_record(op));
    for (const struct operand *each = op->operands; each < op->operands + op->operand_count; each++)
        idle &= each->form->role != ROLE_GENERATOR &&
                (!operand_written(each) || each->form->flags & OPERAND_FRESH);
    return idle;
}

static void add_op(struct pass *pass, const struct traced_op *op, size_t index, struct known_hashes *known)
{
    struct file_summary *summary = pass->summary;
    struct section *section = &summary->sections[index];
    section->bytes += BYTES_PER_OP + (uint64_t)BYTES_PER_OPERAND * op->operand_count;
    unsigned flags = op_flags(op);
    for (uint32_t i = 0; summary->has_sketches && i < op->operand_count; i++) {
        const struct operand *operand = &op->operands[i];
        if (operand->sketch) {
            section->bytes += sizeof *operand->sketch;
            section->notable |= is_news(pass, op, operand, known);
        }
    }
    if (flags & OPERAND_UNCOVERED && section->uncovered++ == 0 && !summary->gap_op) {
        summary->gap_op = arena_format(&summary->arena, "%s", op->info->name);
        summary->gap_reason = op->info->gap ? arena_format(&summary->arena, "%s", op->info->gap) : NULL;
    }
    if (op->info->mode && op->info->mode != pass->last_mode)
        section->new_mode |= !map_increment(&pass->modes, hash_text(0, pass->last_mode = op->info->mode));
    summary->trains |= op->info->phase > PHASE_FORWARD;
    summary->op_total++;
    summary->region_total += op_is_region(op);
    if (!op_is_counted(op))
        return;
    summary->has_framework |= !op_is_native(op);
    section->ops++;
    section->hashed += !(flags & OPERAND_NO_DIGEST);
    uint64_t hash = op_fingerprint(op, known);
    for (uint32_t i = 0; pass->survey->of_steps && i < op->operand_count; i++)
        section->parts |= 1U << part_of(op, op->operands[i].form);
    bool shared = pass->survey->of_steps || site_is_shared(op->info, pass->survey->shared, known);
    section->fingerprint += hash;
    if (shared) {
        section->shared_fingerprint += hash;
    } else {
        section->extra_ops++;
        section->idle_extra_ops += is_idle(op);
        section->passive_extra_ops += kind_is_passive(op->info->kind);
    }
    if (op->info->kind == OP_EXPORT) {
        struct exports *exports = &summary->exports[index];
        exports->all = hash_mix(exports->all, hash);
        exports->shared = shared ? hash_mix(exports->shared, hash) : exports->shared;
    }
}

/* Takes over the block's copy of its records, if it has one. */
static bool add_block(struct pass *pass, struct surveyed_block block, const unsigned char *records)
{
    struct file_summary *summary = pass->summary;
    struct scratch_block scratch;
    struct known_hashes known = {0};
    pass->last_mode = NULL;
    bool good = scratch_decode(&scratch, records, block.size, pass->step_offset);
    summary->has_sketches |= scratch.trace.has_sketches;
    block.has_inflows = scratch.file.inflows.count > 0;
    for (size_t i = 0; i < scratch.file.inflows.count; i++)
        range_widen(&block.positions, range_at(place_inflow(&pass->placing, &scratch.file.inflows.items[i])));
    struct range_of_run near = {0};
    size_t section = 0;
    for (size_t i = 0; i < scratch.file.ops.count; i++) {
        const struct traced_op *op = &scratch.file.ops.items[i];
        uint64_t place = op->order - pass->file->first_order;
        if (op->order >= pass->file->end_order || (pass->survey->steps && op->step >= pass->survey->steps))
            continue;
        if (place >= pass->orders.highest)
            summary->last_step = op->step;
        else
            pass->unordered = true;
        order_set_add(&pass->orders, place);
        uint64_t position = place_op(&pass->placing, op);
        if (position < near.first || position >= near.end) {
            section = section_at(&pass->survey->sectioning, position);
            near = section_range(&pass->survey->sectioning, section);
        }
        range_widen(&block.positions, range_at(position));
        range_widen(&summary->sections[section].positions, range_at(position));
        range_widen(&block.orders, range_at(place));
        add_op(pass, op, section, &known);
        if (op->info->kind == OP_COLLECTIVE)
            traffic_add(&summary->traffic, op, pass->rank, position);
        if (pass->placing.round > position)
            summary->sections[section].rounds_fingerprint +=
                hash_mix(name_fingerprint(op->info, &known), position);
    }
    summary->file.state.unfamiliar |= scratch.file.state.unfamiliar;
    if (!block.positions.end || summary->file.state.ending != ENDING_NONE) {
        free(block.records);
        block.records = NULL;
    }
    if (block.positions.end)
        index_add(pass->file, block, pass->survey->sectioning.count);
    scratch_free(&scratch);
    return good;
}

static bool visit(void *context, const struct visited_block *block)
{
    struct pass *pass = context;
    if (!block_is_late(block))
        return add_block(pass, block_entry(block), block->records);
    LIST_ADD(pass->late, block_entry(block));
    return true;
}

void summary_free(struct file_summary *summary)
{
    free(summary->sections);
    free(summary->exports);
    map_free(&summary->traffic.groups);
    arena_free(&summary->arena);
}

/* The rules are those of decode_blocks. Returns whether all the ops that were taken can be used. */
static bool take_pass(const struct survey *survey, size_t process, const struct stored_file *stored,
                      struct file_summary *summary)
{
    const struct trace_file *known = &survey->trace->processes.items[process];
    *summary = (struct file_summary){{known->name, known->state},
                                     allocate(survey->sectioning.count, sizeof *summary->sections),
                                     allocate(survey->sectioning.count, sizeof *summary->exports)};
    struct pass pass = {survey,      &survey->files[process],          summary, known->step_offset,
                        known->rank, {survey, &survey->files[process]}};
    /* An op takes several bytes, so a higher order follows a lost one. The room is for a run that goes on. */
    pass.orders.ceiling = survey->trace->record_bytes + ORDERS_TO_SPARE;
    struct block_visitor visitor = {visit, &pass, .steps = survey->steps};
    struct trace words = {0};
    decode_blocks(&words, &summary->file, stored, &(struct read_meter){.visitor = &visitor});
    const char *damage = summary->file.damage ? summary->file.damage : known->damage;
    for (size_t i = 0; i < pass.late.count; i++)
        if (!add_block(&pass, pass.late.items[i], pass.late.items[i].records) && !damage)
            damage = "is damaged in its last ops";
    const struct order_set *orders = &pass.orders;
    if (!damage && !file_is_unfinished(known) && orders->count > 0 &&
        (orders->repeats || orders->highest >= orders->count + visitor.tails))
        damage = OPS_DO_NOT_ADD_UP;
    summary->file.damage = damage ? arena_format(&summary->arena, "%s", damage) : NULL;
    uint64_t usable = damage || file_is_unfinished(known) ? order_set_unbroken(orders) : orders->count;
    bool all = usable == orders->count;
    if (!all || file_is_unfinished(known))
        pass.file->end_order = pass.file->first_order + usable;
    summary->order_count = orders->count ? orders->highest + 1 : 0;
    summary->traffic.out_of_step = pass.unordered && pass.placing.round > 0;
    arena_free(&words.arena);
    order_set_free(&pass.orders);
    map_free(&pass.not_finite);
    map_free(&pass.modes);
    free(pass.late.items);
    return all;
}

void survey_file(const struct survey *survey, size_t process, const struct stored_file *stored,
                 struct file_summary *summary)
{
    struct surveyed_file *file = &survey->files[process];
    file->first_order =
        (uint64_t)file_number(&survey->trace->processes.items[process], "process.first_order", 0);
    file->end_order = UINT64_MAX;
    if (take_pass(survey, process, stored, summary))
        return;
    /* Only at the end is it known which ops follow a lost one. */
    struct file_summary first = *summary;
    surveyed_file_clear(file);
    take_pass(survey, process, stored, summary);
    summary->file.damage = first.file.damage ? arena_format(&summary->arena, "%s", first.file.damage) : NULL;
    summary->file.ops_lost = true;
    summary_free(&first);
}
