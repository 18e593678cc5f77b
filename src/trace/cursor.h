/* Takes the fields of a record one by one. Whatever is malformed reads as 0, and leaves the cursor bad.
 * Private to src/trace. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const unsigned char *at, *end;
    bool bad;
};

static inline uint64_t take_number(struct cursor *cursor)
{
    const unsigned char *at = cursor->at, *end = cursor->end;
    if (at < end && !(*at & 0x80))
        return *cursor->at++;
    uint64_t number = 0;
    /* Addresses take up to eight bytes, which are packed at once. */
    if (end - at >= (ptrdiff_t)sizeof number) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        uint64_t stops = ~word & UINT64_C(0x8080808080808080);
        if (stops) {
            cursor->at = at + __builtin_ctzll(stops) / 8 + 1;
            word &= stops ^ (stops - 1);
            word = (word & UINT64_C(0x007F007F007F007F)) | (word & UINT64_C(0x7F007F007F007F00)) >> 1;
            word = (word & UINT64_C(0x00003FFF00003FFF)) | (word & UINT64_C(0x3FFF00003FFF0000)) >> 2;
            return (word & UINT64_C(0x000000000FFFFFFF)) | (word & UINT64_C(0x0FFFFFFF00000000)) >> 4;
        }
    }
    for (int shift = 0; shift < 64 && at < end; shift += 7) {
        unsigned char byte = *at++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (!(byte & 0x80)) {
            cursor->at = at;
            return number;
        }
    }
    cursor->at = at;
    cursor->bad = true;
    return 0;
}

static inline uint64_t take_below(struct cursor *cursor, uint64_t limit)
{
    uint64_t number = take_number(cursor);
    cursor->bad |= number >= limit;
    return number < limit ? number : 0;
}

static inline size_t remaining(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

/* The next `size` bytes, or none if there are fewer. */
static inline struct cursor take_bytes(struct cursor *cursor, uint64_t size)
{
    cursor->bad |= size > remaining(cursor);
    struct cursor part = {cursor->at, cursor->at + (cursor->bad ? 0 : size), cursor->bad};
    cursor->at = part.end;
    return part;
}

static inline void take_struct(struct cursor *cursor, void *value, size_t size)
{
    struct cursor part = take_bytes(cursor, size);
    if (!part.bad)
        memcpy(value, part.at, size);
}
