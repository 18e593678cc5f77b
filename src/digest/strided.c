/* The digest of a tensor with any strides. It is a sum of pieces, each moved up to its place in row-major
 * order, so the pieces can be cut to suit memory. */
#include "digest/kernel.h"
#include "digest/layout.h"

#include <stdlib.h>

enum {
    GATHER_BYTES = BLOCK_BYTES,
    SHORT_RUN_BYTES = 8 * PREFETCH_BYTES,
    /* Below these sizes, copying is cheaper than the arithmetic that avoids it. */
    REPEAT_MIN_BYTES = 128,
    RUNS_MIN_BYTES = 2048,
    TILE_MIN_BYTES = 1024,
    TILE_MIN_ROWS = 4,
    TILE_MIN_COLUMNS = 3,
    EVEN_SHARE = 16 /* with this many indices a part, one more makes little difference */
};

static residue add_at(residue total, residue piece, uint64_t place)
{
    return residue_add(total, place ? residue_scale(piece, factor_shift(place)) : piece);
}

/* 1 + ratio + ... + ratio^(count - 1), by doubling. */
static factor geometric_sum(factor ratio, uint64_t count)
{
    factor sum = 0, power = FACTOR_ONE;
    for (int bit = 63 - __builtin_clzll(count); bit >= 0; bit--) {
        sum = residue_add(sum, residue_scale(sum, power));
        power = residue_scale(power, power);
        if (count >> bit & 1) {
            sum = residue_add(sum, power);
            power = residue_scale(power, ratio);
        }
    }
    return sum;
}

factor remove_broadcasts(struct layout *layout)
{
    factor repeats = FACTOR_ONE;
    for (int i = layout->axis_count - 1; i >= 0; i--) {
        const struct axis *axis = &layout->axes[i];
        if (axis->stride == 0 && axis->count * axis->place >= REPEAT_MIN_BYTES) {
            repeats = residue_scale(repeats, geometric_sum(factor_shift(axis->place), axis->count));
            remove_axis(layout, i);
        }
    }
    return repeats;
}

/* How many of the innermost axes leave no gap in row-major order, as a removed broadcast does. */
static int count_gapless_axes(const struct layout *layout)
{
    uint64_t size = layout->element_size;
    int count = 0;
    for (; count < layout->axis_count && layout->axes[count].place == size; count++)
        size *= layout->axes[count].count;
    return count;
}

/* The axis that is contiguous in memory and makes tiles with the innermost one; 0 if there is none. */
static int find_column_axis(const struct layout *layout)
{
    size_t size = layout->element_size;
    const struct axis *rows = &layout->axes[0];
    if (size > sizeof(uint64_t) || rows->stride == (ptrdiff_t)size || rows->count < TILE_MIN_ROWS)
        return 0;
    for (int i = 1; i < layout->axis_count; i++) {
        const struct axis *columns = &layout->axes[i];
        if (columns->stride == (ptrdiff_t)size && columns->count >= TILE_MIN_COLUMNS &&
            columns->count * rows->count * size >= TILE_MIN_BYTES)
            return i;
    }
    return 0;
}

static residue digest_tiles(const struct digest_kernel *kernel, struct layout *layout, int column_axis)
{
    struct axis columns = remove_axis(layout, column_axis), rows = remove_axis(layout, 0);
    if (kernel->narrow && columns.count <= NARROW_COLUMNS)
        kernel = kernel->narrow;
    size_t size = layout->element_size,
           max_rows = kernel->any_tile ? rows.count : TILE_MAX_COLUMN_BYTES / size;
    size_t max_columns = kernel->any_tile ? columns.count : TILE_MAX_COLUMNS;
    struct tile tile = {.element_size = size,
                        .row_stride = rows.stride,
                        .column_place = columns.place,
                        .next_column = factor_shift(columns.place)};
    residue total = 0;
    struct walk walk;
    walk_start(&walk, layout->data, layout->axes, layout->axis_count);
    do {
        for (size_t row = 0; row < rows.count; row += max_rows) {
            for (size_t column = 0; column < columns.count; column += max_columns) {
                tile.data = walk.at + (ptrdiff_t)row * rows.stride + column * size;
                tile.rows = smaller(max_rows, rows.count - row);
                tile.columns = smaller(max_columns, columns.count - column);
                total = add_at(total, kernel->tile(&tile), walk.place + row * size + column * columns.place);
            }
        }
    } while (walk_next(&walk));
    return total;
}

/* Not inlined, so that its buffer and a tile's sums are never on the stack together. */
__attribute__((noinline)) static residue digest_gathered(const struct digest_kernel *kernel,
                                                         const struct layout *layout, const char *data,
                                                         int axis_count)
{
    _Alignas(CACHE_LINE) char buffer[GATHER_BYTES];
    struct gather gather;
    gather_start(&gather, data, layout->element_size, layout->axes, axis_count);
    residue total = 0;
    for (uint64_t place = 0; !gather.finished;) {
        size_t size = gather_next(&gather, buffer, sizeof buffer);
        total = add_at(total, kernel->bytes(buffer, size, 0), place);
        place += size;
    }
    return total;
}

/* Hashes each run of `run` contiguous bytes where it lies; the axes from `outer` on lead from run to run. */
static residue digest_in_place(const struct digest_kernel *kernel, const struct layout *layout, size_t run,
                               int outer)
{
    struct walk walk;
    walk_start(&walk, layout->data, layout->axes + outer, layout->axis_count - outer);
    /* Prefetching straight ahead of a short run would mostly fetch the gap after it. */
    ptrdiff_t ahead = walk.axis_count && run <= SHORT_RUN_BYTES ? walk.axes[0].stride : kernel->ahead;
    residue total = 0;
    do
        total = add_at(total, kernel->bytes(walk.at, run, ahead), walk.place);
    while (walk_next(&walk));
    return total;
}

/* The two innermost axes make the runs. */
static residue digest_whole_lines(const struct digest_kernel *kernel, const struct layout *layout, size_t run)
{
    struct runs runs = {.size = run, .count = layout->axes[1].count, .stride = layout->axes[1].stride};
    residue total = 0;
    struct walk walk;
    walk_start(&walk, layout->data, layout->axes + 2, layout->axis_count - 2);
    do {
        runs.data = walk.at;
        total = add_at(total, kernel->runs(&runs), walk.place);
    } while (walk_next(&walk));
    return total;
}

static residue digest_runs(const struct digest_kernel *kernel, const struct layout *layout, int gapless)
{
    size_t run = layout->element_size;
    int run_axes = gapless && layout->axes[0].stride == (ptrdiff_t)run;
    if (run_axes)
        run *= layout->axes[0].count;
    if (kernel->runs && gapless > 1 && run % CACHE_LINE == 0 && run <= SHORT_RUN_BYTES &&
        run * layout->axes[1].count >= RUNS_MIN_BYTES)
        return digest_whole_lines(kernel, layout, run);
    if (gapless == run_axes || run > GATHER_MAX_RUN)
        return digest_in_place(kernel, layout, run, run_axes);

    residue total = 0;
    struct walk walk;
    walk_start(&walk, layout->data, layout->axes + gapless, layout->axis_count - gapless);
    do
        total = add_at(total, digest_gathered(kernel, layout, walk.at, gapless), walk.place);
    while (walk_next(&walk));
    return total;
}

static residue digest_layout(const struct digest_kernel *kernel, struct layout *layout)
{
    int gapless = count_gapless_axes(layout);
    int column_axis = gapless ? find_column_axis(layout) : 0;
    return column_axis ? digest_tiles(kernel, layout, column_axis) : digest_runs(kernel, layout, gapless);
}

residue strided_digest(const struct digest_kernel *kernel, const struct tensor_view *tensor)
{
    struct layout layout;
    layout_of(tensor, &layout);
    if (layout_is_contiguous(&layout))
        return kernel->bytes(layout.data, layout.size, kernel->ahead);

    factor repeats = remove_broadcasts(&layout);
    return residue_scale(digest_layout(kernel, &layout), repeats);
}

/* Of the axes that divide evenly enough, the outermost in memory, so that parts share few cache lines.
 * Failing that, the longest. */
static struct axis *axis_to_split(struct layout *layout, unsigned parts)
{
    struct axis *longest = layout->axes, *outermost = NULL;
    for (struct axis *axis = layout->axes; axis < layout->axes + layout->axis_count; axis++) {
        bool even = axis->count % parts == 0 || axis->count / parts >= EVEN_SHARE;
        if (even && (!outermost || labs(axis->stride) > labs(outermost->stride)))
            outermost = axis;
        if (axis->count > longest->count)
            longest = axis;
    }
    return outermost ? outermost : longest;
}

residue strided_part(const struct digest_kernel *kernel, const struct tensor_view *tensor, unsigned part,
                     unsigned parts)
{
    struct layout layout;
    layout_of(tensor, &layout);
    if (layout.size == 0)
        return 0;
    factor repeats = remove_broadcasts(&layout);
    if (layout.axis_count == 0)
        return part ? 0 : residue_scale(digest_layout(kernel, &layout), repeats);

    struct axis *axis = axis_to_split(&layout, parts);
    size_t first = (size_t)((uint128)axis->count * part / parts);
    axis->count = (size_t)((uint128)axis->count * (part + 1) / parts) - first;
    if (axis->count == 0)
        return 0;
    layout.data += (ptrdiff_t)first * axis->stride;
    factor up = residue_scale(repeats, factor_shift(first * axis->place));
    if (axis->count == 1)
        remove_axis(&layout, (int)(axis - layout.axes));
    return residue_scale(digest_layout(kernel, &layout), up);
}
