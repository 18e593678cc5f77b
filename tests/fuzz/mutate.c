/* Changes one item of a script, for both traces or for one, and leaves the rest in frame. */
#include "tests/fuzz/script.h"

#include "trace/format.h"
#include "util/hash.h"

#include <stdio.h>

enum {
    LARGEST_ITEM = 4096,
    MOST_COPIES = 8
};

struct draft {
    uint8_t bytes[MOST_COPIES * (ITEM_HEADER + LARGEST_ITEM)];
    size_t size;
    uint64_t random;
};

static uint64_t draw(struct draft *draft, uint64_t limit)
{
    return (draft->random = hash_mix(draft->random, 1)) % limit;
}

static void put_item(struct draft *draft, struct item item)
{
    uint8_t *at =
        mempcpy(draft->bytes + draft->size,
                (uint8_t[]){(uint8_t)item.type, (uint8_t)item.size, (uint8_t)(item.size >> 8)}, ITEM_HEADER);
    draft->size = (size_t)((uint8_t *)mempcpy(at, item.bytes, item.size) - draft->bytes);
}

static void put_sides(struct draft *draft, uint8_t sides)
{
    put_item(draft, (struct item){ITEM_SIDES, &sides, 1});
}

static uint64_t edge_number(struct draft *draft)
{
    static const int bits[] = {7, 8, 16, 24, 30, 31, 32, 48, 55, 56, 62, 63};
    return draw(draft, 2) ? draw(draft, 40)
                          : (UINT64_C(1) << bits[draw(draft, COUNT_OF(bits))]) - draw(draft, 3);
}

/* Replaces the number that starts at some byte: LEB128 in most records, and decimal in a note. */
static size_t change_number(struct draft *draft, struct item item, uint8_t *out)
{
    size_t start = draw(draft, item.size), end = start;
    uint8_t *at = mempcpy(out, item.bytes, start);
    if (item.type == RECORD_NOTE) {
        at = out + (end = start = strnlen((const char *)item.bytes, item.size - 1) + 1);
        memcpy(out, item.bytes, start);
        at += sprintf((char *)at, "%lld", (long long)edge_number(draft));
        while (end < item.size && item.bytes[end] >= '0' && item.bytes[end] <= '9')
            end++;
    } else {
        at = put_number(at, edge_number(draft));
        while (end < item.size && item.bytes[end++] & 0x80) {
        }
    }
    return (size_t)((uint8_t *)mempcpy(at, item.bytes + end, item.size - end) - out);
}

static void put_changed(struct draft *draft, struct item item, struct item other)
{
    uint8_t bytes[LARGEST_ITEM] = {0};
    struct item changed = {item.type, bytes, item.size};
    memcpy(bytes, item.bytes, item.size);
    switch (draw(draft, 10)) {
    case 0:
        return;
    case 1:
        for (uint64_t copies = 1 + draw(draft, 3); copies > 0; copies--)
            put_item(draft, other);
        break;
    case 2:
        changed = other.type == item.type ? other : changed;
        break;
    case 3:
    case 4:
    case 5:
        changed.size = item.size ? change_number(draft, item, bytes) : 0;
        break;
    case 6:
    case 7:
        bytes[draw(draft, item.size + 1)] ^= (uint8_t)(1 << draw(draft, 8));
        break;
    default:
        changed.size = LLVMFuzzerMutate(bytes, item.size, item.size + LARGEST_ITEM / 4);
    }
    put_item(draft, changed);
}

size_t LLVMFuzzerCustomMutator(uint8_t *script, size_t size, size_t room, unsigned seed)
{
    static struct draft draft;
    draft.size = 0;
    draft.random = seed;
    struct item item, chosen = {0}, other = {0};
    uint8_t sides = 3, sides_there = 3;
    for (size_t at = SCRIPT_START, count = 0; item_next(script, size, &at, &item);) {
        sides = item.type == ITEM_SIDES && item.size ? item.bytes[0] : sides;
        if (item.size > LARGEST_ITEM / 2 || item.type == ITEM_SIDES)
            continue;
        if (draw(&draft, ++count) == 0) {
            chosen = item;
            sides_there = sides;
        }
        other = draw(&draft, count) == 0 ? item : other;
    }
    if (!chosen.bytes || !other.bytes || draw(&draft, 40) == 0)
        return LLVMFuzzerMutate(script, size, room);
    if (draw(&draft, 8) == 0)
        script[0] = (uint8_t)draw(&draft, UINT8_MAX);
    uint8_t only = sides_there == 3 ? (uint8_t)draw(&draft, 3) : 0;
    if (only) {
        put_sides(&draft, 3 - only);
        put_item(&draft, chosen);
        put_sides(&draft, only);
    }
    put_changed(&draft, chosen, other);
    if (only)
        put_sides(&draft, 3);
    size_t start = (size_t)(chosen.bytes - script) - ITEM_HEADER, end = start + ITEM_HEADER + chosen.size;
    if (start + draft.size + size - end > room)
        return size;
    memmove(script + start + draft.size, script + end, size - end);
    memcpy(script + start, draft.bytes, draft.size);
    return start + draft.size + size - end;
}
