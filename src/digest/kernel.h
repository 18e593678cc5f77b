/* The digest's inner loops: one set for each instruction set. */
#pragma once

#include "digest/cpu.h"
#include "digest/layout.h"
#include "digest/loops.h"
#include "digest/tables.h"

enum {
    NARROW_COLUMNS = IFMA_LANES / 2, /* as in an RGB image */
    TILE_MAX_COLUMNS = 512,
    TILE_MAX_COLUMN_BYTES = COLUMN_DIGITS * COLUMN_DIGIT_BYTES
};

/* Part of a transposed matrix: rows are contiguous in memory, but the digest runs down the columns. */
struct tile {
    const char *data;
    size_t element_size; /* 1, 2, 4 or 8 */
    size_t rows, columns;
    ptrdiff_t row_stride;  /* in bytes */
    uint64_t column_place; /* bytes from one column's place in the digest to the next one's */
    factor next_column;    /* the shift by as many */
};

/* Runs of bytes that follow each other in the digest, but not in memory. */
struct runs {
    const char *data;
    size_t size; /* of each, a multiple of CACHE_LINE */
    size_t count;
    ptrdiff_t stride;
};

struct digest_kernel {
    const char *name;
    unsigned needs;  /* of enum cpu_feature */
    ptrdiff_t ahead; /* what suits `bytes` on a long run */
    /* Meanwhile prefetches what lies `ahead` bytes from what it reads. */
    residue (*bytes)(const char *data, size_t size, ptrdiff_t ahead);
    /* The sum over c of next_column^c times the digest of column c. Reads memory in order, and copies
     * nothing. */
    residue (*tile)(const struct tile *tile);
    bool any_tile;                            /* even beyond the TILE_MAX sizes */
    const struct digest_kernel *narrow;       /* takes the tiles of up to NARROW_COLUMNS, if it is set */
    residue (*runs)(const struct runs *runs); /* without it, short runs are copied together first */
};

extern const struct digest_kernel kernel_ifma, kernel_avx2, kernel_mulx, kernel_portable;

/* Also for kernel_ifma, whose steps do not divide a cache line. */
residue avx2_runs(const struct runs *runs);

/* Those that are built for this architecture, fastest first, then NULL. */
extern const struct digest_kernel *const digest_kernels[];

/* Returns what the digest of the remaining axes must be multiplied by. Short broadcasts stay. */
factor remove_broadcasts(struct layout *layout);

residue strided_digest(const struct digest_kernel *kernel, const struct tensor_view *tensor);
residue strided_part(const struct digest_kernel *kernel, const struct tensor_view *tensor, unsigned part,
                     unsigned parts);
