/* Makes a zlib stream (RFC 1950 and 1951) in one greedy pass with the fixed Huffman codes. Records are random
 * digests between repeats of the last step, so zlib's searches and tailored codes gain little there. */
#include "trace/blocks.h"

#include "util/hash.h"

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
static struct code reversed(unsigned value, unsigned width)
{
    struct code code = {0, (uint16_t)width};
    for (; width > 0; width--, value >>= 1)
        code.bits = (uint16_t)(code.bits << 1 | (value & 1));
    return code;
}

static void prepare(struct deflater *deflater)
{
    memset(deflater->seen, 0, sizeof deflater->seen);
    for (unsigned i = 0; i < COUNT_OF(deflater->symbols); i++)
        deflater->symbols[i] = i < 144   ? reversed(0x30 + i, 8)
                               : i < 256 ? reversed(0x190 + i - 144, 9)
                               : i < 280 ? reversed(i - 256, 7)
                                         : reversed(0xC0 + i - 280, 8);
    for (unsigned i = 0; i < COUNT_OF(deflater->distances); i++)
        deflater->distances[i] = reversed(i, 5);
}

static inline void put_bits(struct bits *bits, uint64_t value, unsigned count)
{
    bits->pending |= value << bits->count;
    bits->count += count;
    memcpy(bits->at, &bits->pending, sizeof bits->pending);
    bits->at += bits->count / 8;
    bits->pending >>= bits->count & ~7U;
    bits->count %= 8;
}

static inline void put_code(struct bits *bits, struct code code)
{
    put_bits(bits, code.bits, code.width);
}

/* A length or a distance is a code for its highest `kept` bits, then the rest as they are. */
static inline unsigned extra_bits(unsigned value, unsigned kept)
{
    return 32 - __builtin_clz(value | 1U << (kept - 1)) - kept;
}

static inline void put_match(struct bits *bits, const struct deflater *deflater, unsigned length,
                             unsigned distance)
{
    unsigned value = length - 3, extra = extra_bits(value, 3);
    put_code(bits, deflater->symbols[END_OF_BLOCK + 1 + 4 * extra + (value >> extra)]);
    put_bits(bits, value & ((1U << extra) - 1), extra);
    value = distance - 1, extra = extra_bits(value, 2);
    put_code(bits, deflater->distances[2 * extra + (value >> extra)]);
    put_bits(bits, value & ((1U << extra) - 1), extra);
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
    prepare(deflater);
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
            put_match(&bits, deflater, length, distance);
            at += length;
        } else {
            put_code(&bits, deflater->symbols[records[at++]]);
        }
    }
    while (at < size)
        put_code(&bits, deflater->symbols[records[at++]]);
    put_code(&bits, deflater->symbols[END_OF_BLOCK]);
    put_bits(&bits, 0, (8 - bits.count) % 8);
    put_bits(&bits, __builtin_bswap32((uint32_t)adler32(1, records, size)), 32);
    return (size_t)(bits.at - stream);
}
