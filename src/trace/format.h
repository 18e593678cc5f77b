/* The bytes of a trace file, as specified in docs/trace-format.md. Private to src/trace. */
#pragma once

#include "digest/sketch.h"
#include "trace/state.h"

#include <stdatomic.h>
#include <stddef.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "structures are stored as they lie in memory");

#define TRACE_MAGIC "NDBISECT"

/* The fields after `role` change while the file is written. Each is a sealed word, stored in one piece. */
struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t role;             /* enum file_role */
    _Atomic uint64_t length;   /* of the file up to the end of its last whole block */
    _Atomic uint64_t ending;   /* enum ending, and a status above its low byte */
    _Atomic uint64_t progress; /* see struct file_state */
    _Atomic uint64_t failure;  /* the errno that stopped recording, or 0 */
};

/* In a process's progress, while ops wait for their digests. */
#define PROGRESS_PENDING (UINT64_C(1) << 47)

enum block_type {
    BLOCK_DEFLATED = 1, /* records, compressed with zlib */
    BLOCK_TAIL = 2,     /* room for records, of which `commit` tells how many bytes are valid */
    BLOCK_PLAIN = 3     /* records as they are */
};

struct block_header {
    uint32_t type;
    uint32_t size;     /* of what follows, which is then padded to BLOCK_ALIGNMENT */
    uint32_t raw_size; /* of the records, once inflated */
    uint32_t first_step, last_step;
    uint32_t checksum;       /* of the fields above */
    _Atomic uint64_t commit; /* the valid bytes of what follows, and above that their checksum */
};

/* A record is its type, its size and its fields. The first five types are definitions, which later records of
 * the same block name by number, from 1. No type that is added later may take such a number: readers that
 * skip it would lose count. */
enum record_type {
    RECORD_TEXT = 1,
    RECORD_STACK,
    RECORD_SITE,
    RECORD_FORM,
    RECORD_SKETCH,
    RECORD_BEGIN,
    RECORD_NOTE,
    RECORD_OP,
    RECORD_INFLOW,
    RECORD_ROWS
};

enum {
    BLOCK_ALIGNMENT = 8,
    BLOCK_MAX_SIZE = 1 << 28,
    CHECKSUM_SEED = 0x6E646269, /* so that zeroed bytes are never valid */
    NUMBER_MAX_BYTES = 10,
    SEALED_BITS = 48,
    NOTES_SLOT = 0
};

static inline uint32_t checksum(uint32_t so_far, const void *data, size_t size)
{
    return size ? (uint32_t)crc32(so_far, data, (uInt)size) : so_far;
}

/* The same, and faster, but it asks the CPU what it can do, which a process that is starting has no time for.
 */
uint32_t checksum_records(uint32_t so_far, const void *data, size_t size);

static inline uint32_t block_header_checksum(const struct block_header *header)
{
    return checksum(CHECKSUM_SEED, header, offsetof(struct block_header, checksum));
}

static inline uint64_t commit_word(uint32_t size, uint32_t sum)
{
    return (uint64_t)sum << 32 | size;
}

static inline uint64_t block_span(uint32_t size)
{
    return sizeof(struct block_header) +
           (((uint64_t)size + BLOCK_ALIGNMENT - 1) & ~(uint64_t)(BLOCK_ALIGNMENT - 1));
}

/* A 48-bit value under 16 bits that check it. */
static inline uint64_t seal(uint64_t value)
{
    value &= (UINT64_C(1) << SEALED_BITS) - 1;
    return (uint64_t)checksum(CHECKSUM_SEED, &value, SEALED_BITS / 8) << SEALED_BITS | value;
}

static inline uint64_t unseal(uint64_t word)
{
    return word & ((UINT64_C(1) << SEALED_BITS) - 1);
}

/* Numbers are unsigned LEB128; signed ones are zigzagged first. */
static inline unsigned char *put_number(unsigned char *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (unsigned char)(number | 0x80);
    *at++ = (unsigned char)number;
    return at;
}

static inline uint64_t zigzag(int64_t number)
{
    return (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
}

static inline int64_t unzigzag(uint64_t number)
{
    return (int64_t)(number >> 1 ^ (0 - (number & 1)));
}

/* Checks a header that was read as `size` bytes, and decodes it. */
enum file_verdict header_decode(const struct file_header *header, size_t size, struct file_state *state);

void header_set_ending(struct file_header *header, enum ending ending, int status);
