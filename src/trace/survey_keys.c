/* Reads a part of a surveyed process again, and keeps a few words of each op. */
#include "trace/surveyed.h"
#include "util/hash.h"
#include "util/text.h"

struct keying {
    struct block_visitor visitor;
    const struct surveyed_file *file;
    struct range_of_run positions;
    struct op_key *keys;
    uint64_t found;
};

static uint64_t name_key(const struct traced_op *op, uint64_t of_name)
{
    return op_is_record(op) ? hash_text(of_name, op->operands->form->name) : of_name;
}

uint64_t op_name_key(const struct traced_op *op)
{
    return name_key(op, hash_text(0, op->info->name));
}

/* A token's rows make a sequence longer, and a framework's update in place may be a weight's last. */
static bool is_spare(const struct traced_op *op)
{
    const struct op_info *info = op->info;
    bool spare = info->kind != OP_COLLECTIVE && !(info->mode && starts_with(info->mode, "rows=")) &&
                 strcmp(info->name, COMPILED_REGION_NAME) != 0;
    for (const struct operand *each = op->operands; each < op->operands + op->operand_count; each++)
        spare &= each->form->role != ROLE_GENERATOR &&
                 (!operand_written(each) || op_is_native(op) ||
                  (each->form->flags & (OPERAND_FRESH | OPERAND_WEIGHT)) == OPERAND_FRESH);
    return spare;
}

static bool take_keys(void *context, const struct visited_block *block)
{
    struct keying *keying = context;
    struct scratch_block scratch;
    struct known_hashes known = {0};
    scratch_decode(&scratch, block->records, block->size, 0);
    for (size_t i = 0; i < scratch.file.ops.count; i++) {
        const struct traced_op *op = &scratch.file.ops.items[i];
        uint64_t position = op->order - keying->file->first_order;
        if (op->order >= keying->file->end_order || position < keying->positions.first ||
            position >= keying->positions.end)
            continue;
        keying->keys[position - keying->positions.first] =
            (struct op_key){op_fingerprint(op, &known),
                            site_fingerprint(op->info, false, &known),
                            name_key(op, name_fingerprint(op->info, &known)),
                            op_is_counted(op),
                            op_has_digests(op),
                            is_spare(op),
                            op->info->kind};
        keying->found++;
    }
    keying->visitor.done = keying->found == keying->positions.end - keying->positions.first;
    scratch_free(&scratch);
    return true;
}

bool survey_keys(const struct survey *survey, size_t process, struct range_of_run positions,
                 struct op_key *keys)
{
    struct keying keying = {{take_keys, &keying}, &survey->files[process], positions, keys};
    struct error ignored;
    memset(keys, 0, (positions.end - positions.first) * sizeof *keys);
    return survey_reread(&(struct placing){survey, keying.file},
                         &(struct block_choice){.orders = &(struct ranges){&positions, 1}}, &keying.visitor,
                         &ignored) &&
           keying.found > 0;
}
