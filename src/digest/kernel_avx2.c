/* The digest of runs of bytes with AVX2 and ADX. The scalar and the vector multipliers are about equally
 * fast, so they work side by side, on four streams, which memory also delivers faster than one. */
#include "digest/adx_chains.h"
#include "digest/avx2_sums.h"

enum {
    STREAMS = CHAINS + 1,   /* the last is the vectors' */
    VECTOR_MIN_BYTES = 256, /* below these sizes, joining the parts costs more than they save */
    CHAINS_MIN_BYTES = 2048,
    AHEAD_BYTES = 512
};

struct cursor {
    const char *at, *run_end;
};

/* `gaps` is a constant, false if there is only one run. */
ALWAYS_INLINE void advance(struct cursor *cursor, size_t bytes, const struct runs *runs, bool gaps)
{
    cursor->at += bytes;
    if (gaps && cursor->at == cursor->run_end) {
        cursor->run_end += runs->stride;
        cursor->at = cursor->run_end - runs->size;
    }
}

AVX2 ALWAYS_INLINE residue join_digits(struct sums sums)
{
    struct sum_words even_words = words_of(sums, 0), odd_words = words_of(sums, 1);
    uint128 even = 0, odd = 0;
    for (int lane = 0; lane < DIGITS / 2; lane++) {
        even = absorb_lane(even, &even_words, lane);
        odd = absorb_lane(odd, &odd_words, lane);
    }
    return residue_add(residue_scale(even, factor_shift(VECTOR - 2 * DIGIT)),
                       residue_scale(odd, factor_shift(VECTOR - DIGIT)));
}

/* Of `size` bytes, a multiple of VECTOR, each chain takes `share` and the vectors the rest. In memory, the
 * streams start `apart`. */
AVX2 ALWAYS_INLINE residue digest_streams(const struct runs *runs, size_t size, size_t share, ptrdiff_t apart,
                                          ptrdiff_t ahead, bool gaps)
{
    const struct round_weights *weights = &vector_weights;
    struct cursor words = {runs->data, runs->data + runs->size};
    struct cursor vectors = {words.at + CHAINS * apart, words.run_end + CHAINS * apart};
    struct chain chains[CHAINS] = {0};
    struct sums sums = {0};
    size_t lines = share / CACHE_LINE, steps = (size - CHAINS * share) / VECTOR, done = 0;
    for (;; done += ROUND_STEPS) {
        const struct short_weight *by = weights->steps, *end = by + smaller(ROUND_STEPS, steps - done);
        size_t together = smaller(lines, ROUND_STEPS / 2);
        lines -= together;
        for (const struct short_weight *last = by + 2 * together; by < last; by += 2) {
            prefetch(words.at, ahead);
            absorb_line(&chains[0], words.at);
            add_digits(&sums, vectors.at, by);
            prefetch(words.at + apart, ahead);
            absorb_line(&chains[1], words.at + apart);
            add_digits(&sums, vectors.at + VECTOR, by + 1);
            prefetch(words.at + 2 * apart, ahead);
            absorb_line(&chains[2], words.at + 2 * apart);
            prefetch(vectors.at, ahead);
            advance(&vectors, CACHE_LINE, runs, gaps);
            advance(&words, CACHE_LINE, runs, gaps);
            /* Or the compiler keeps a pointer for each use, and spills the chains. */
            __asm__("" : "+r"(words.at), "+r"(vectors.at));
        }
        for (; by < end; by++) {
            prefetch(vectors.at, ahead);
            add_digits(&sums, vectors.at, by);
            advance(&vectors, VECTOR, runs, gaps);
        }
        if (steps - done <= ROUND_STEPS)
            break;
        scale_sums(&sums, weights->down);
    }
    residue total = join_digits(sums);
    if (done)
        total = residue_scale(total, factor_shift(done * VECTOR));
    return share ? join_chains(chains, share, total) : total;
}

AVX2 __attribute__((noinline)) static residue long_bytes(const char *data, size_t size, ptrdiff_t ahead)
{
    size_t whole = size / VECTOR * VECTOR;
    size_t share = size < CHAINS_MIN_BYTES ? 0 : size / STREAMS / CACHE_LINE * CACHE_LINE;
    residue total = digest_streams(&(struct runs){data}, whole, share, (ptrdiff_t)share, ahead, false);
    if (whole == size)
        return total;
    return residue_add(total,
                       residue_scale(kernel_mulx.bytes(data + whole, size - whole, 0), factor_shift(whole)));
}

static residue avx2_bytes(const char *data, size_t size, ptrdiff_t ahead)
{
    return size < VECTOR_MIN_BYTES ? kernel_mulx.bytes(data, size, ahead) : long_bytes(data, size, ahead);
}

AVX2 residue avx2_runs(const struct runs *runs)
{
    size_t size = runs->count * runs->size, each = size < CHAINS_MIN_BYTES ? 0 : runs->count / STREAMS;
    ptrdiff_t ahead = (ptrdiff_t)((AHEAD_BYTES + runs->size - 1) / runs->size) * runs->stride;
    return digest_streams(runs, size, each * runs->size, (ptrdiff_t)each * runs->stride, ahead, true);
}

const struct digest_kernel kernel_avx2 = {
    "avx2-adx",       CPU_AVX2 | CPU_BMI2 | CPU_ADX, AHEAD_BYTES, avx2_bytes, avx2_tile, .any_tile = true,
    .runs = avx2_runs};
