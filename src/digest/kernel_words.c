/* The digest in 64-bit words, one multiply each: in plain C, and with the same loops around MULX. */
#include "digest/kernel.h"

#include <endian.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    LANES = 4,             /* independent chains, to hide the multiply's latency */
    LANES_MIN_BYTES = 512, /* below this, joining the lanes costs more than they save */
    BAND_WORDS = 4         /* how far down a tile's columns one pass along its rows goes */
};

struct chain {
    uint64_t low, high;
};

ALWAYS_INLINE uint128 chain_value(struct chain chain)
{
    return (uint128)chain.high << 64 | chain.low;
}

ALWAYS_INLINE struct chain absorb(struct chain chain, uint64_t word, bool mulx)
{
#ifdef __x86_64__
    if (mulx) {
        /* MULX leaves the carry flag alone, which compilers do not exploit. */
        uint64_t high;
        __asm__("add %[word], %[low]\n\t"
                "mulx %[low], %[low], %[high]\n\t"
                "adc %[carry], %[low]\n\t"
                "adc $0, %[high]"
                : [low] "+&r"(chain.low), [high] "=&r"(high)
                : [word] "rm"(word), [carry] "r"(chain.high), "d"(MULTIPLIER)
                : "cc");
        return (struct chain){chain.low, high};
    }
#endif
    (void)mulx;
    uint128 next = residue_absorb(chain_value(chain), word);
    return (struct chain){(uint64_t)next, (uint64_t)(next >> 64)};
}

/* `size` is a constant, at most WORD. */
ALWAYS_INLINE uint64_t load(const char *data, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, data, size);
    return le64toh(word);
}

/* Any size up to WORD, by loads that overlap. */
ALWAYS_INLINE uint64_t load_short(const char *data, size_t size)
{
    if (size >= 4)
        return load(data, 4) | load(data + size - 4, 4) << 8 * (size - 4);
    if (size >= 2)
        return load(data, 2) | load(data + size - 2, 2) << 8 * (size - 2);
    return size ? load(data, 1) : 0;
}

/* Absorbs the bytes from `done` to `size`, and undoes the division of everything absorbed. */
ALWAYS_INLINE residue finish(struct chain chain, const char *data, size_t done, size_t size, bool mulx)
{
    for (; done + WORD <= size; done += WORD)
        chain = absorb(chain, load(data + done, WORD), mulx);
    return residue_scale(chain_value(chain) + load_short(data + done, size - done), factor_shift(done));
}

ALWAYS_INLINE residue digest_words(const char *data, size_t size, ptrdiff_t ahead, bool mulx)
{
    if (size <= WORD)
        return load_short(data, size);
    if (size < LANES_MIN_BYTES)
        return finish((struct chain){0}, data, 0, size, mulx);

    size_t share = size / LANES / CACHE_LINE * CACHE_LINE;
    struct chain chains[LANES] = {0};
    for (const char *line = data; line < data + share; line += CACHE_LINE) {
        for (int lane = 0; lane < LANES; lane++)
            prefetch(line + lane * share, ahead);
#pragma GCC unroll 8
        for (size_t at = 0; at < CACHE_LINE; at += WORD)
#pragma GCC unroll 4
            for (int lane = 0; lane < LANES; lane++)
                chains[lane] = absorb(chains[lane], load(line + lane * share + at, WORD), mulx);
    }
    size_t before_last = (LANES - 1) * share;
    residue total = finish(chains[LANES - 1], data + before_last, share, size - before_last, mulx);
    factor up = factor_shift(share);
#pragma GCC unroll 4
    for (int lane = LANES - 2; lane >= 0; lane--)
        total = residue_scale(residue_add(total, residue_of(chain_value(chains[lane]))), up);
    return total;
}

/* Takes each column's chain down `rows` rows, padded with zeros to `words` words. */
ALWAYS_INLINE void absorb_band(struct chain *chains, const struct tile *tile, const char *band, size_t rows,
                               size_t words, size_t size, bool mulx)
{
    ptrdiff_t stride = tile->row_stride;
    size_t columns = tile->columns, word_rows = WORD / size, padded_rows = words * word_rows;
    for (size_t column = 0; column < columns; column++, band += size) {
        if (column * size % CACHE_LINE == 0)
            for (size_t row = rows; row < 2 * rows; row++)
                prefetch(band, (ptrdiff_t)row * stride);
        struct chain chain = chains[column];
#pragma GCC unroll 4
        for (size_t row = 0; row < padded_rows; row += word_rows) {
            uint64_t word = 0;
            for (size_t i = 0; i < word_rows && row + i < rows; i++)
                word |= load(band + (ptrdiff_t)(row + i) * stride, size) << 8 * size * i;
            chain = absorb(chain, word, mulx);
        }
        chains[column] = chain;
    }
}

ALWAYS_INLINE size_t absorb_tile(struct chain *chains, const struct tile *tile, size_t size, bool mulx)
{
    size_t word_rows = WORD / size, band_rows = BAND_WORDS * word_rows, row = 0;
    for (; row + band_rows <= tile->rows; row += band_rows)
        absorb_band(chains, tile, tile->data + (ptrdiff_t)row * tile->row_stride, band_rows, BAND_WORDS, size,
                    mulx);
    for (; row < tile->rows; row += word_rows)
        absorb_band(chains, tile, tile->data + (ptrdiff_t)row * tile->row_stride,
                    smaller(word_rows, tile->rows - row), 1, size, mulx);
    return row * size;
}

ALWAYS_INLINE residue digest_tile(const struct tile *tile, bool mulx)
{
    struct chain chains[TILE_MAX_COLUMNS];
    memset(chains, 0, tile->columns * sizeof *chains);
    size_t absorbed = tile->element_size == 1   ? absorb_tile(chains, tile, 1, mulx)
                      : tile->element_size == 2 ? absorb_tile(chains, tile, 2, mulx)
                      : tile->element_size == 4 ? absorb_tile(chains, tile, 4, mulx)
                                                : absorb_tile(chains, tile, WORD, mulx);
    residue total = 0;
    for (size_t column = tile->columns; column--;)
        total = residue_add(residue_scale(total, tile->next_column), residue_of(chain_value(chains[column])));
    return residue_scale(total, factor_shift(absorbed));
}

static residue portable_bytes(const char *data, size_t size, ptrdiff_t ahead)
{
    return digest_words(data, size, ahead, false);
}

static residue portable_tile(const struct tile *tile)
{
    return digest_tile(tile, false);
}

const struct digest_kernel kernel_portable = {"portable", CPU_ANY, PREFETCH_BYTES, portable_bytes,
                                              portable_tile};

#ifdef __x86_64__
__attribute__((target("bmi2"))) static residue mulx_bytes(const char *data, size_t size, ptrdiff_t ahead)
{
    return digest_words(data, size, ahead, true);
}

__attribute__((target("bmi2"))) static residue mulx_tile(const struct tile *tile)
{
    return digest_tile(tile, true);
}

const struct digest_kernel kernel_mulx = {"mulx", CPU_BMI2, PREFETCH_BYTES, mulx_bytes, mulx_tile};
#endif
