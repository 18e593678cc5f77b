#include "trace/ceilings.h"
#include "trace/decode.h"
#include "trace/format.h"
#include "util/hash.h"

#include <inttypes.h>

enum {
    DEFLATE_MAX_RATIO = 1032,
    /* Records never hold so many zeros in a row, and the hole of a sparse file does. */
    HOLLOW_RUN = 4096,
    HOLLOW_STRIDE = 1 << 19
};

struct block_reader {
    struct trace *trace;
    struct trace_file *file;
    const struct stored_file *source;
    uint64_t size;       /* of the file */
    struct map unbroken; /* for each slot, how many blocks from its first on have been seen */
    struct map seen;     /* the positions of the others */
    size_t tails;
    unsigned char *stored, *inflated;
    struct block_visitor *visitor;
    struct visited_block block; /* the one being read */
    size_t visits;
};

static bool read_at(const struct block_reader *reader, void *data, size_t size, uint64_t offset)
{
    return stored_read(reader->source, data, size, offset);
}

static uint64_t position_key(uint64_t slot, uint64_t sequence)
{
    return hash_mix(hash_mix(0, slot), sequence);
}

static bool is_repeat(struct block_reader *reader, struct block_position position)
{
    void **unbroken = map_slot(&reader->unbroken, position.slot);
    uintptr_t next = (uintptr_t)*unbroken;
    if (position.sequence != next)
        return position.sequence < next ||
               map_increment(&reader->seen, position_key(position.slot, position.sequence)) > 0;
    do
        next++;
    while (map_get(&reader->seen, position_key(position.slot, next)));
    *unbroken = (void *)next;
    return false;
}

static bool take_records(struct block_reader *reader, const unsigned char *records, size_t size)
{
    struct block_position position;
    if (!decode_position(records, size, &position))
        return false;
    /* A process that dies just after compressing its tail leaves the same records twice. */
    if (is_repeat(reader, position))
        return true;
    if (!reader->visitor)
        return decode_records(reader->trace, reader->file, records, size);
    reader->block.records = records;
    reader->block.size = size;
    reader->visits++;
    return reader->visitor->visit(reader->visitor->context, &reader->block);
}

/* A process that still runs may have emptied a tail while it was being read. */
static bool has_moved_on(const struct block_reader *reader, uint64_t commit, uint64_t body)
{
    uint64_t now;
    return read_at(reader, &now, sizeof now, body - sizeof now) && now != commit;
}

static bool lies_within(const struct block_reader *reader, const struct block_header *header, uint64_t body)
{
    uint32_t size = (uint32_t)header->commit;
    return size <= header->size && body + size <= reader->size;
}

static bool is_hollow(const struct block_reader *reader, uint64_t body, uint32_t size)
{
    unsigned char bytes[HOLLOW_RUN];
    for (uint64_t at = HOLLOW_STRIDE; at + sizeof bytes <= size; at += HOLLOW_STRIDE)
        if (read_at(reader, bytes, sizeof bytes, body + at) && bytes[0] == 0 &&
            memcmp(bytes, bytes + 1, sizeof bytes - 1) == 0)
            return true;
    return false;
}

/* Counts a block before it is read, and tells from its header whether it is past a limit. */
static const char *weigh_block(const struct block_reader *reader, const struct block_header *header,
                               uint64_t body, struct read_meter *meter)
{
    struct trace *trace = reader->trace;
    uint32_t size = (uint32_t)header->commit,
             records = header->type == BLOCK_DEFLATED ? header->raw_size : size;
    if (!lies_within(reader, header, body))
        return NULL;
    trace->record_bytes += records;
    meter->stored_bytes += size;
    if (records > BLOCK_MAX_SIZE)
        return arena_format(&trace->arena, "has a block of over %d MiB, which is the limit",
                            BLOCK_MAX_SIZE >> 20);
    if (trace->record_bytes > growth_limit(meter->stored_bytes, FREE_RECORD_MIB))
        return arena_format(
            &trace->arena,
            "inflates to over %d times its size, which is the limit: it is a compression bomb, "
            "and ndbisect did not write it",
            MOST_GROWTH);
    if (meter->packed_size && trace->record_bytes > growth_limit(meter->packed_size, FREE_PACKED_RECORD_MIB))
        return arena_format(
            &trace->arena,
            "inflates to over %d times the size of its archive, as a compression bomb does; if you "
            "trust the archive, unpack it with tar",
            MOST_GROWTH);
    return is_hollow(reader, body, size)
               ? "has a block that is hollow, as in a sparse file: ndbisect did not write it"
               : NULL;
}

static bool read_block(struct block_reader *reader, const struct block_header *header, uint64_t body)
{
    uint64_t commit = header->commit;
    uint32_t size = (uint32_t)commit;
    if (!lies_within(reader, header, body))
        return false;
    uint64_t offset = body - sizeof *header;
    reader->block =
        (struct visited_block){offset, offset + block_span(header->size), header->type == BLOCK_TAIL};
    reader->tails += reader->block.is_tail;
    if (reader->visitor && reader->visitor->steps && header->type == BLOCK_DEFLATED &&
        header->first_step >= reader->visitor->steps && header->first_step <= header->last_step)
        return true;
    if (reader->trace->depth == READ_NOTES && header->type != BLOCK_PLAIN)
        return true;
    reader->stored = reallocate(reader->stored, size, 1);
    if (!read_at(reader, reader->stored, size, body) ||
        commit != commit_word(size, checksum_records(CHECKSUM_SEED, reader->stored, size)))
        return header->type == BLOCK_TAIL && has_moved_on(reader, commit, body);
    if (header->type == BLOCK_TAIL || header->type == BLOCK_PLAIN)
        return size == 0 || take_records(reader, reader->stored, size);
    if (header->type != BLOCK_DEFLATED)
        return true;

    uLongf raw_size = header->raw_size;
    if (raw_size > BLOCK_MAX_SIZE || raw_size > (uint64_t)size * DEFLATE_MAX_RATIO)
        return false;
    reader->inflated = reallocate(reader->inflated, raw_size, 1);
    return uncompress(reader->inflated, &raw_size, reader->stored, size) == Z_OK &&
           take_records(reader, reader->inflated, raw_size);
}

static int by_order(const void *a, const void *b)
{
    return COMPARE(((const struct traced_op *)a)->order, ((const struct traced_op *)b)->order);
}

/* Each tail may lack the one op that its thread was writing when the process ended. */
static bool orders_add_up(const struct block_reader *reader, uint64_t first)
{
    const struct traced_op *ops = reader->file->ops.items;
    size_t count = reader->file->ops.count;
    for (size_t i = 1; i < count; i++)
        if (ops[i].order == ops[i - 1].order)
            return false;
    return count == 0 || (ops[0].order >= first && ops[count - 1].order - first < count + reader->tails);
}

/* An op after a lost one would seem to read values that nothing wrote, so those go too. */
static void keep_unbroken_ops(struct trace_file *file, uint64_t first)
{
    size_t kept = 0;
    while (kept < file->ops.count && file->ops.items[kept].order == first + kept)
        kept++;
    file->ops_lost = kept < file->ops.count;
    file->ops_beyond = file->damage ? 0 : file->ops.count - kept;
    file->ops.count = kept;
}

static void settle_ops(const struct block_reader *reader)
{
    struct trace_file *file = reader->file;
    uint64_t first = (uint64_t)file_number(file, "process.first_order", 0);
    bool unfinished = file_is_unfinished(file);
    LIST_SORT(file->ops, by_order);
    if (!file->damage && !unfinished && !orders_add_up(reader, first))
        file->damage = OPS_DO_NOT_ADD_UP;
    if (file->damage || unfinished)
        keep_unbroken_ops(file, first);
}

static void note_damage(struct block_reader *reader, uint64_t offset)
{
    if (reader->trace->refusal)
        reader->file->damage = reader->trace->refusal;
    else if (!reader->file->damage)
        reader->file->damage = arena_format(&reader->trace->arena, "is damaged at byte %" PRIu64, offset);
}

/* Returns where it stopped. */
static uint64_t read_blocks(struct block_reader *reader, uint64_t offset, uint64_t end, bool with_tails,
                            struct read_meter *meter)
{
    while (offset < end && !(reader->visitor && reader->visitor->done)) {
        struct block_header header;
        if (!read_at(reader, &header, sizeof header, offset) ||
            header.checksum != block_header_checksum(&header) || header.size > 2 * BLOCK_MAX_SIZE) {
            note_damage(reader, offset);
            break;
        }
        uint64_t body = offset + sizeof header;
        if ((with_tails || header.type != BLOCK_TAIL) &&
            ((reader->trace->refusal = weigh_block(reader, &header, body, meter)) ||
             !read_block(reader, &header, body)))
            note_damage(reader, offset);
        if (reader->trace->refusal)
            break;
        offset += block_span(header.size);
        meter->done += with_tails ? block_span(header.size) : 0;
        if (meter->progress)
            meter->progress->report(meter->progress->context, meter->done, meter->total);
    }
    return offset;
}

/* What a running process has appended meanwhile holds the tails that it emptied, and the marks among its
 * latest ops. Its new tails would bring ops whose marks are later still. */
static void catch_up(struct block_reader *reader, uint64_t offset, struct read_meter *meter)
{
    struct file_header header;
    struct file_state state;
    if (reader->file->damage || reader->file->state.ending != ENDING_NONE ||
        !read_at(reader, &header, sizeof header, 0) ||
        header_decode(&header, sizeof header, &state) != FILE_GOOD)
        return;
    reader->size = stored_size_now(reader->source);
    read_blocks(reader, offset, state.length, false, meter);
}

static void free_reader(struct block_reader *reader)
{
    map_free(&reader->unbroken);
    map_free(&reader->seen);
    free(reader->stored);
    free(reader->inflated);
}

void decode_blocks(struct trace *trace, struct trace_file *file, const struct stored_file *stored,
                   struct read_meter *meter)
{
    struct block_reader reader = {trace, file, stored, stored_size_now(stored), .visitor = meter->visitor};
    if (reader.size < file->state.length)
        file->damage = arena_format(&trace->arena, "is truncated: it has %" PRIu64 " of %" PRIu64 " bytes",
                                    reader.size, file->state.length);
    catch_up(&reader, read_blocks(&reader, sizeof(struct file_header), file->state.length, true, meter),
             meter);
    if (reader.visitor)
        reader.visitor->tails = reader.tails;
    else
        settle_ops(&reader);
    free_reader(&reader);
}

bool decode_blocks_again(const struct stored_file *stored, uint64_t offset, uint64_t end,
                         struct block_visitor *visitor)
{
    struct block_reader reader = {&(struct trace){0}, NULL, stored, UINT64_MAX, .visitor = visitor};
    bool good = true;
    for (size_t count = 1; good && offset < end && !visitor->done; count++, offset = reader.block.end) {
        struct block_header header;
        good = read_at(&reader, &header, sizeof header, offset) &&
               header.checksum == block_header_checksum(&header) &&
               read_block(&reader, &header, offset + sizeof header) && reader.visits == count;
    }
    free_reader(&reader);
    return good;
}
