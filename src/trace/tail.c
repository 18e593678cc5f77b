/* Encodes ops into one thread's tail, and compresses the tail when it is full. */
#include "trace/blocks.h"
#include "trace/operands.h"
#include "util/hash.h"
#include "util/shield.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    /* Most threads record little, so a tail starts small. */
    TAIL_FIRST_SIZE = 1 << 14,
    TAIL_SIZE = 1 << 18,
    BYTES_PER_DEFINITION_SLOT = 16,
    STACK_CACHE_SIZE = 256,
    TEXT_MAX_BYTES = 4096,
    RECORD_HEAD_MAX_BYTES = 1 + NUMBER_MAX_BYTES,
    OPERAND_MAX_BYTES = 4 * NUMBER_MAX_BYTES + sizeof(struct digest),
    OP_FIXED_MAX_BYTES = (8 + 2 * STREAM_MAX_UNORDERED) * NUMBER_MAX_BYTES
};

struct definition {
    uint32_t id; /* 0 marks a free slot */
    uint32_t hash;
    uint32_t offset, size; /* of its fields in the tail */
};

struct tail {
    struct writer *writer;
    uint32_t slot, sequence;
    struct mapped_block block;
    unsigned char *records;
    uint32_t capacity;
    uint32_t used, committed, sum;
    volatile bool disowned;
    bool full; /* the op being written does not fit */
    uint32_t first_step, last_step;
    uint64_t last_order;
    struct definition *definitions;
    uint32_t definition_slots, definition_count;
    struct cached_stack {
        const struct call_site *site;
        uint32_t id;
    } stacks[STACK_CACHE_SIZE];
};

static bool has_room(struct tail *tail, size_t size)
{
    tail->full |= tail->capacity - tail->used < RECORD_HEAD_MAX_BYTES + size;
    return !tail->full;
}

/* `fields` may lie further on in the tail. Returns where they now are. */
static uint32_t put_record(struct tail *tail, enum record_type type, const void *fields, size_t size)
{
    unsigned char *at = tail->records + tail->used;
    *at++ = (unsigned char)type;
    at = put_number(at, size);
    memmove(at, fields, size);
    tail->used = (uint32_t)(at + size - tail->records);
    return tail->used - (uint32_t)size;
}

/* Weaker than hash_bytes, and a third of its time. */
static uint32_t hash_fields(const unsigned char *fields, size_t size)
{
    uint64_t hash = size, word = 0;
    if (size < sizeof word) {
        while (size-- > 0)
            word = word << 8 | fields[size];
    } else {
        for (size_t at = 0; at + sizeof word < size; at += sizeof word) {
            memcpy(&word, fields + at, sizeof word);
            hash = ((hash << 29 | hash >> 35) ^ word) * 0x9E3779B97F4A7C15;
        }
        memcpy(&word, fields + size - sizeof word, sizeof word);
    }
    return (uint32_t)hash_mix(hash, word);
}

/* The number of the definition with these fields, which is added if the tail does not hold it yet. */
static uint32_t define(struct tail *tail, enum record_type type, const void *fields, size_t size)
{
    uint32_t hash = hash_fields(fields, size) << 3 | type;
    uint32_t mask = tail->definition_slots - 1, index = hash >> 3 & mask;
    for (; tail->definitions[index].id; index = (index + 1) & mask) {
        const struct definition *known = &tail->definitions[index];
        if (known->hash == hash && known->size == size &&
            memcmp(tail->records + known->offset, fields, size) == 0)
            return known->id;
    }
    tail->full |= tail->definition_count >= tail->definition_slots / 2;
    if (!has_room(tail, size))
        return 0;
    uint32_t offset = put_record(tail, type, fields, size);
    tail->definitions[index] = (struct definition){++tail->definition_count, hash, offset, (uint32_t)size};
    return tail->definition_count;
}

static unsigned char *put_text(struct tail *tail, unsigned char *at, const char *text)
{
    return put_number(at, text ? define(tail, RECORD_TEXT, text, strnlen(text, TEXT_MAX_BYTES)) : 0);
}

static uint32_t define_stack(struct tail *tail, const struct call_site *site)
{
    if (!site)
        return 0;
    struct cached_stack *cached = &tail->stacks[hash_pointer(0, site) % STACK_CACHE_SIZE];
    if (cached->site == site)
        return cached->id;
    unsigned char fields[(3 + 3 * (CALL_SITE_MAX_FRAMES + CALL_SITE_MAX_ADDRESSES)) * NUMBER_MAX_BYTES];
    unsigned char *at = put_number(put_text(tail, fields, site->layer), (uint64_t)site->frame_count);
    for (int i = 0; i < site->frame_count; i++) {
        const struct frame *frame = &site->frames[i];
        at = put_text(tail, put_text(tail, at, frame->file), frame->function);
        at = put_number(at, (uint64_t)(frame->line > 0 ? frame->line : 0) << 1 | frame->user);
    }
    if (site->address_count > 0)
        at = put_number(at, (uint64_t)site->address_count);
    for (int i = 0; i < site->address_count; i++) {
        const struct code_address *address = &site->addresses[i];
        at = put_number(put_text(tail, put_text(tail, at, address->module), address->build), address->offset);
    }
    *cached = (struct cached_stack){site, define(tail, RECORD_STACK, fields, (size_t)(at - fields))};
    return cached->id;
}

static uint32_t define_site(struct tail *tail, const struct op_info *info)
{
    const char *texts[] = {info->name, info->kernel, info->node, info->forward, info->mode, info->gap};
    unsigned char fields[(COUNT_OF(texts) + 5 + 3 * OP_MAX_CHILDREN) * NUMBER_MAX_BYTES], *at = fields;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        at = put_text(tail, at, texts[i]);
    at = put_number(at, define_stack(tail, info->site));
    at = put_number(put_number(at, info->kind), info->phase);
    at = put_number(at, info->replica > 0 ? (uint64_t)info->replica : 0);
    if (info->child_count > 0)
        at = put_number(at, (uint64_t)info->child_count);
    for (int i = 0; i < info->child_count; i++) {
        const struct child *child = &info->children[i];
        at = put_text(tail, put_text(tail, put_number(at, child->kind), child->name), child->settings);
    }
    return define(tail, RECORD_SITE, fields, (size_t)(at - fields));
}

static unsigned char *put_place(unsigned char *at, const struct stream_place *place)
{
    at = put_number(put_number(put_number(at, place->stream), place->device), place->unordered_count);
    for (uint32_t i = 0; i < place->unordered_count; i++)
        at = put_number(put_number(at, place->unordered[i].stream), place->unordered[i].since);
    return at;
}

static bool put_op(struct tail *tail, const struct op_info *info, struct op_stamp stamp,
                   struct operand_buffer *operands)
{
    uint32_t site = define_site(tail, info);
    struct buffered_operand *first = (struct buffered_operand *)operands->bytes, *operand = first;
    for (uint32_t i = 0; i < operands->count; i++, operand = buffered_next(operand)) {
        operand->form_id = define(tail, RECORD_FORM, buffered_form(operand), operand->form_size);
        if (operand->has_sketch && operand->has_digest)
            operand->sketch_id = define(tail, RECORD_SKETCH, operand + 1, sizeof(struct sketch));
    }
    if (!has_room(tail, OP_FIXED_MAX_BYTES + (size_t)operands->count * OPERAND_MAX_BYTES))
        return false;

    unsigned char *fields = tail->records + tail->used + RECORD_HEAD_MAX_BYTES;
    unsigned char *at = put_number(put_number(fields, site), stamp.order - tail->last_order);
    at = put_number(put_number(put_number(at, stamp.step), stamp.thread), operands->count);
    operand = first;
    for (uint32_t i = 0; i < operands->count; i++, operand = buffered_next(operand)) {
        at = put_number(put_number(at, operand->form_id), operand->sketch_id);
        at = put_number(put_number(at, operand->storage), operand->offset);
        if (operand->has_digest)
            at = mempcpy(at, &operand->digest, sizeof operand->digest);
    }
    if (stamp.place)
        at = put_place(at, stamp.place);
    put_record(tail, RECORD_OP, fields, (size_t)(at - fields));
    return true;
}

static void commit(struct tail *tail)
{
    tail->sum = checksum_records(tail->sum, tail->records + tail->committed, tail->used - tail->committed);
    tail->committed = tail->used;
    atomic_store_explicit(&tail->block.header->commit, commit_word(tail->used, tail->sum),
                          memory_order_release);
}

/* Forgets the tail's records, which must be on file elsewhere. */
static void restart(struct tail *tail)
{
    tail->sequence += tail->committed > 0;
    tail->used = tail->committed = tail->definition_count = 0;
    tail->sum = CHECKSUM_SEED;
    tail->block.header->commit = commit_word(0, tail->sum);
    tail->full = false;
    tail->first_step = UINT32_MAX;
    tail->last_step = 0;
    tail->last_order = 0;
    memset(tail->definitions, 0, tail->definition_slots * sizeof *tail->definitions);
    memset(tail->stacks, 0, sizeof tail->stacks);

    unsigned char fields[2 * NUMBER_MAX_BYTES];
    put_record(tail, RECORD_BEGIN, fields,
               (size_t)(put_number(put_number(fields, tail->slot), tail->sequence) - fields));
}

/* Moves on to a new block, and leaves the old one in the file as it is. */
static bool grow(struct tail *tail, uint32_t capacity)
{
    if (capacity > BLOCK_MAX_SIZE) {
        errno = E2BIG;
        return false;
    }
    uint32_t slots = capacity / BYTES_PER_DEFINITION_SLOT;
    struct mapped_block block;
    struct definition *definitions = calloc(slots, sizeof *definitions);
    if (!definitions || !writer_map_tail(tail->writer, capacity, &block)) {
        free(definitions);
        return false;
    }
    if (tail->block.mapping)
        munmap(tail->block.mapping, tail->block.mapping_size);
    free(tail->definitions);
    tail->block = block;
    tail->records = (unsigned char *)(block.header + 1);
    tail->capacity = capacity;
    tail->definitions = definitions;
    tail->definition_slots = slots;
    restart(tail);
    return true;
}

static bool compress_records(struct tail *tail)
{
    struct {
        struct deflater deflater;
        unsigned char stream[];
    } *room = malloc(sizeof *room + deflated_bound(tail->committed));
    if (!room)
        return false;
    size_t size = deflate_records(&room->deflater, tail->records, tail->committed, room->stream);
    struct block_header header = {
        .type = BLOCK_DEFLATED,
        .raw_size = tail->committed,
        .first_step = tail->first_step,
        .last_step = tail->last_step,
    };
    bool added = writer_append(tail->writer, &header, room->stream, (uint32_t)size);
    free(room);
    if (added)
        restart(tail);
    return added;
}

static bool make_room(struct tail *tail)
{
    struct shield shield = shield_raise();
    bool made = tail->disowned               ? false
                : tail->capacity < TAIL_SIZE ? grow(tail, TAIL_SIZE)
                : tail->committed            ? compress_records(tail)
                                             : grow(tail, 2 * tail->capacity);
    shield_lower(shield);
    return made;
}

struct tail *tail_create(struct writer *writer)
{
    struct tail *tail = calloc(1, sizeof *tail);
    if (!tail)
        return NULL;
    tail->writer = writer;
    tail->slot = writer_new_slot(writer);
    if (!grow(tail, TAIL_FIRST_SIZE)) {
        free(tail);
        return NULL;
    }
    return tail;
}

bool tail_add_op(struct tail *tail, const struct op_info *info, struct op_stamp stamp,
                 struct operand_buffer *operands)
{
    while (!put_op(tail, info, stamp, operands))
        if (!make_room(tail))
            return false;
    commit(tail);
    tail->last_order = stamp.order;
    tail->first_step = stamp.step < tail->first_step ? stamp.step : tail->first_step;
    tail->last_step = stamp.step > tail->last_step ? stamp.step : tail->last_step;
    return true;
}

static bool put_inflow(struct tail *tail, const struct inflow *inflow)
{
    const uint64_t numbers[] = {inflow->kind, inflow->flags, inflow->order,   inflow->step,
                                inflow->size, inflow->value, inflow->sequence};
    unsigned char fields[(COUNT_OF(numbers) + 5) * NUMBER_MAX_BYTES], *at = fields;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        at = put_number(at, numbers[i]);
    at = put_text(tail, put_text(tail, at, inflow->call), inflow->path);
    at = put_number(at, define_stack(tail, inflow->site));
    at = put_number(at, define_stack(tail, inflow->made));
    if (inflow->marks)
        at = put_number(at, inflow->marks);
    if (!has_room(tail, sizeof fields))
        return false;
    put_record(tail, RECORD_INFLOW, fields, (size_t)(at - fields));
    return true;
}

bool tail_add_inflow(struct tail *tail, const struct inflow *inflow)
{
    while (!put_inflow(tail, inflow))
        if (!make_room(tail))
            return false;
    commit(tail);
    return true;
}

bool tail_add_rows(struct tail *tail, const struct row_hashes *rows)
{
    size_t size = rows->count * sizeof *rows->hashes;
    unsigned char *fields = malloc(size + 2 * (size_t)NUMBER_MAX_BYTES);
    if (!fields)
        return false;
    unsigned char *end =
        mempcpy(put_number(put_number(fields, rows->order), rows->operand), rows->hashes, size);
    bool fits = true;
    while (fits && !has_room(tail, (size_t)(end - fields)))
        fits = make_room(tail);
    if (fits) {
        put_record(tail, RECORD_ROWS, fields, (size_t)(end - fields));
        commit(tail);
    }
    free(fields);
    return fits;
}

void tail_disown(struct tail *tail)
{
    tail->disowned = true;
    (void)mmap(tail->block.mapping, tail->block.mapping_size, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

void tail_free(struct tail *tail)
{
    munmap(tail->block.mapping, tail->block.mapping_size);
    free(tail->definitions);
    free(tail);
}
