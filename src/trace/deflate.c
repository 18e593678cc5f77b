/* Makes a zlib stream (RFC 1950 and 1951) in one greedy pass with the fixed Huffman codes. Records are random
 * digests between repeats of the last step, so zlib's searches and tailored codes gain little there. */
#include "trace/blocks.h"

#include <string.h>

enum {
    WINDOW = 1 << 15,
    LONGEST_MATCH = 257,
    END_OF_BLOCK = 256
};

struct bits {
    unsigned char *at;
    uint64_t pending;
    unsigned count;
};

/* Codes are sent from their highest bit, and all else from the lowest. */
#define REVERSED_4(x) (((x)&1) << 3 | ((x)&2) << 1 | ((x)&4) >> 1 | ((x)&8) >> 3)
#define REVERSED_9(x) (REVERSED_4(x) << 5 | ((x)&16) | REVERSED_4((x) >> 5))
#define CODE(s)                                           \
    ((s) < 144   ? REVERSED_9(((s) + 0x30) << 1) << 4 | 8 \
     : (s) < 256 ? REVERSED_9((s)-144 + 0x190) << 4 | 9   \
     : (s) < 280 ? REVERSED_9((s) % 256 << 2) << 4 | 7    \
                 : REVERSED_9(((s)-280 + 0xC0) << 1) << 4 | 8)
#define CODES_4(s) CODE(s), CODE((s) + 1), CODE((s) + 2), CODE((s) + 3)
#define CODES_16(s) CODES_4(s), CODES_4((s) + 4), CODES_4((s) + 8), CODES_4((s) + 12)
#define CODES_96(s)                                                                              \
    CODES_16(s), CODES_16((s) + 16), CODES_16((s) + 32), CODES_16((s) + 48), CODES_16((s) + 64), \
        CODES_16((s) + 80)

/* Of literals and lengths, each above four bits that give its width. */
static const uint16_t codes[] = {CODES_96(0), CODES_96(96), CODES_96(192)};

static inline void put_bits(struct bits *bits, uint64_t value, unsigned count)
{
    bits->pending |= value << bits->count;
    bits->count += count;
    memcpy(bits->at, &bits->pending, sizeof bits->pending);
    bits->at += bits->count / 8;
    bits->pending >>= bits->count & ~7U;
    bits->count %= 8;
}

static inline void put_symbol(struct bits *bits, unsigned symbol)
{
    put_bits(bits, codes[symbol] >> 4, codes[symbol] & 15);
}

/* A length or a distance is a code for its highest `kept` bits, then the rest as they are. */
static inline unsigned extra_bits(unsigned value, unsigned kept)
{
    return 32 - __builtin_clz(value | 1U << (kept - 1)) - kept;
}

static inline void put_match(struct bits *bits, unsigned length, unsigned distance)
{
    unsigned value = length - 3, extra = extra_bits(value, 3);
    put_symbol(bits, END_OF_BLOCK + 1 + 4 * extra + (value >> extra));
    put_bits(bits, value & ((1U << extra) - 1), extra);
    value = distance - 1, extra = extra_bits(value, 2);
    unsigned code = 2 * extra + (value >> extra);
    put_bits(bits, (value & ((1U << extra) - 1)) << 5 | REVERSED_4(code) << 1 | code >> 4, 5 + extra);
}

static inline uint64_t load(const unsigned char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline unsigned common_length(const unsigned char *a, const unsigned char *b, size_t room)
{
    unsigned length = 0;
    for (; length + 8 <= room && length + 8 <= LONGEST_MATCH; length += 8) {
        uint64_t difference = load(a + length) ^ load(b + length);
        if (difference)
            return length + __builtin_ctzll(difference) / 8;
    }
    return length;
}

size_t deflate_records(struct deflater *deflater, const unsigned char *records, uint32_t size,
                       unsigned char *stream)
{
    struct bits bits = {stream};
    memset(deflater, 0, sizeof *deflater);
    put_bits(&bits, 0x0178, 16);
    put_bits(&bits, 3, 3); /* the last block, with fixed codes */
    uint32_t at = 0;
    while (size - at >= sizeof(uint64_t)) {
        uint64_t word = load(records + at);
        uint16_t *seen = &deflater->seen[(word << 24) * 0x9E3779B97F4A7C15 >> (64 - DEFLATER_BITS)];
        unsigned distance = (uint16_t)(at - *seen);
        *seen = (uint16_t)at;
        if ((uint32_t)load(records + at - distance) == (uint32_t)word && distance - 1 < WINDOW) {
            unsigned length = common_length(records + at, records + at - distance, size - at);
            put_match(&bits, length, distance);
            at += length;
        } else {
            put_symbol(&bits, records[at++]);
        }
    }
    while (at < size)
        put_symbol(&bits, records[at++]);
    put_symbol(&bits, END_OF_BLOCK);
    put_bits(&bits, 0, (8 - bits.count) % 8);
    put_bits(&bits, __builtin_bswap32((uint32_t)adler32(1, records, size)), 32);
    return (size_t)(bits.at - stream);
}
