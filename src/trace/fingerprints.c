/* Hashes of ops that owe nothing to a pool or to addresses, and the set of a file's orders. */
#include "trace/surveyed.h"
#include "util/hash.h"

enum {
    CHUNK_WORDS = 1 << 10,
    CHUNK_ORDERS = 64 * CHUNK_WORDS
};

struct order_chunk {
    uint32_t count;
    uint64_t *bits; /* NULL once all are set */
};

static uint64_t hash_optional(uint64_t hash, const char *text)
{
    return text ? hash_text(hash, text) : hash_mix(hash, UINT64_MAX);
}

static uint64_t hash_stack(uint64_t hash, const struct call_site *site)
{
    hash = hash_optional(hash, site->layer);
    for (const struct frame *frame = site->frames; frame < site->frames + site->frame_count; frame++)
        hash =
            hash_mix(hash_optional(hash_optional(hash, frame->file), frame->function), (uint64_t)frame->line);
    for (int i = 0; i < site->address_count; i++)
        hash = hash_mix(hash_text(hash, site->addresses[i].build), site->addresses[i].offset);
    return hash;
}

static struct known_hash *slot_of(struct known_hashes *known, const void *address)
{
    return &known->slots[(uintptr_t)address * UINT64_C(0x9E3779B97F4A7C15) >> (64 - KNOWN_HASH_BITS)];
}

static inline struct known_hash *know_site(const struct op_info *info, struct known_hashes *known)
{
    struct known_hash *slot = slot_of(known, info);
    if (slot->of != info) {
        uint64_t hash = hash_mix(hash_mix(info->kind, info->phase), (uint64_t)info->replica);
        const char *texts[] = {info->name, info->node, info->forward, info->mode};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            hash = hash_optional(hash, texts[i]);
        *slot = (struct known_hash){info, hash_optional(hash, info->site->layer),
                                    hash_stack(hash, info->site), hash_text(0, info->name)};
    }
    return slot;
}

uint64_t site_fingerprint(const struct op_info *info, bool with_stack, struct known_hashes *known)
{
    const struct known_hash *slot = know_site(info, known);
    return with_stack ? slot->with_stack : slot->hash;
}

uint64_t name_fingerprint(const struct op_info *info, struct known_hashes *known)
{
    return know_site(info, known)->name;
}

bool site_is_shared(const struct op_info *info, const struct shared_sites *shared, struct known_hashes *known)
{
    struct known_hash *slot = know_site(info, known);
    if (slot->standing == UNASKED)
        slot->standing = !shared || map_get(&shared->keys, shared->by_stack ? slot->with_stack : slot->hash)
                             ? SHARED
                             : EXTRA;
    return slot->standing == SHARED;
}

/* Whether an allocation is new is up to the allocator, and a digest is of the values in any layout. */
static uint64_t form_fingerprint(const struct form *form, struct known_hashes *known)
{
    struct known_hash *slot = slot_of(known, form);
    if (slot->of != form) {
        uint64_t hash = hash_mix(hash_mix(form->role, form->dtype), form->flags & ~(unsigned)OPERAND_FRESH);
        hash = hash_bytes(hash_text(hash, form->name), form->shape, (size_t)form->ndim * sizeof *form->shape);
        *slot = (struct known_hash){form, hash};
    }
    return slot->hash;
}

/* Both halves of the product. Each factor here has a hash in it, so none is small but by chance. */
static uint64_t fold(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

__attribute__((flatten)) uint64_t op_fingerprint(const struct traced_op *op, struct known_hashes *known)
{
    uint64_t hash = hash_mix(know_site(op->info, known)->hash, op->step);
    for (const struct operand *each = op->operands; each < op->operands + op->operand_count; each++)
        hash = fold(form_fingerprint(each->form, known) ^ each->digest.low, hash ^ each->digest.high);
    return hash;
}

void order_set_add(struct order_set *set, uint64_t order)
{
    uint64_t key = order / CHUNK_ORDERS + 1, index = order % CHUNK_ORDERS;
    set->highest = order > set->highest ? order : set->highest;
    set->count++;
    if (order >= set->ceiling)
        return;
    if (key != set->last_key) {
        void **slot = map_slot(&set->chunks, key);
        if (!*slot) {
            struct order_chunk *chunk = *slot = allocate(1, sizeof *chunk);
            chunk->bits = allocate(CHUNK_WORDS, sizeof *chunk->bits);
        }
        set->last = *slot;
        set->last_key = key;
    }
    struct order_chunk *chunk = set->last;
    uint64_t bit = UINT64_C(1) << index % 64;
    if (!chunk->bits || chunk->bits[index / 64] & bit) {
        set->first_repeat = set->repeats && set->first_repeat < order ? set->first_repeat : order;
        set->repeats = true;
        return;
    }
    chunk->bits[index / 64] |= bit;
    if (++chunk->count == CHUNK_ORDERS) {
        free(chunk->bits);
        chunk->bits = NULL;
    }
}

uint64_t order_set_unbroken(const struct order_set *set)
{
    uint64_t order = 0;
    const struct order_chunk *chunk;
    while ((chunk = map_get(&set->chunks, order / CHUNK_ORDERS + 1)) && !chunk->bits)
        order += CHUNK_ORDERS;
    while (chunk && chunk->bits[order % CHUNK_ORDERS / 64] >> order % 64 & 1)
        order++;
    return set->repeats && set->first_repeat < order ? set->first_repeat : order;
}

void order_set_free(struct order_set *set)
{
    for (size_t i = 0; i < set->chunks.capacity; i++) {
        struct order_chunk *chunk = set->chunks.entries[i].value;
        if (chunk)
            free(chunk->bits);
        free(chunk);
    }
    map_free(&set->chunks);
}
