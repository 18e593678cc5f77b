/* Takes the fields of a record one by one. Whatever is malformed reads as 0, and leaves the cursor bad.
 * Private to src/trace. */
#pragma once

#include <stdbool.h>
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
