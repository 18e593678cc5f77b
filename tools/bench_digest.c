/* Prints the speed of the digest and the sketch, as ratios from interleaved trials on one core.
 *
 *     bench_digest [WORD]   the table of docs/digest.md, or its rows whose name holds WORD
 *     bench_digest --json   the main figures, in a few seconds
 */
#include "digest/digest.h"
#include "digest/loops.h"
#include "digest/sketch.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    POOL_BYTES = 512 << 20, /* far more than any last-level cache */
    TRIAL_BYTES = 8 << 20,
    GAP_BYTES = 32 << 10, /* so that one call does not prefetch for the next */
    TRIALS = 21,
    MAX_DIMS = 4
};

struct workload {
    const char *name, *key; /* those with a key are in the JSON */
    enum dtype dtype;
    int ndim;
    int64_t shape[MAX_DIMS], strides[MAX_DIMS];
};

/* All but the large ones fit in a second-level cache of 512 KiB. */
static const struct workload workloads[] = {
    {"contiguous", NULL, DTYPE_FLOAT32, 2, {256, 256}, {256, 1}},
    {"contiguous, 9 MiB", NULL, DTYPE_FLOAT32, 2, {3072, 768}, {768, 1}},
    {"contiguous, one dimension", NULL, DTYPE_FLOAT32, 1, {65536}, {1}},
    {"contiguous, rows of 64", NULL, DTYPE_FLOAT32, 2, {1024, 64}, {64, 1}},
    {"contiguous, rows of 10", NULL, DTYPE_FLOAT32, 2, {6400, 10}, {10, 1}},
    {"contiguous, 64 × 64 × 3 × 3", NULL, DTYPE_FLOAT32, 4, {64, 64, 3, 3}, {576, 9, 3, 1}},
    {"contiguous bfloat16", NULL, DTYPE_BFLOAT16, 2, {256, 512}, {512, 1}},
    {"transposed, 64 × 64", NULL, DTYPE_FLOAT32, 2, {64, 64}, {1, 64}},
    {"transposed, 256 × 256", "transposed_256x256", DTYPE_FLOAT32, 2, {256, 256}, {1, 256}},
    {"transposed, 1024 × 512", "transposed_1024x512", DTYPE_FLOAT32, 2, {1024, 512}, {1, 1024}},
    {"transposed, 768 × 3072", "transposed_768x3072", DTYPE_FLOAT32, 2, {768, 3072}, {1, 768}},
    {"transposed bfloat16", NULL, DTYPE_BFLOAT16, 2, {256, 512}, {1, 256}},
    {"attention heads", NULL, DTYPE_FLOAT32, 4, {2, 4, 128, 64}, {32768, 64, 256, 1}},
    {"attention heads, a third of each row", NULL, DTYPE_FLOAT32, 3, {4, 128, 64}, {64, 768, 1}},
    {"channels-last, 64 × 56 × 56",
     "channels_last_64x56x56",
     DTYPE_FLOAT32,
     4,
     {4, 64, 56, 56},
     {200704, 1, 3584, 64}},
    {"channels-last, 256 × 14 × 14",
     "channels_last_256x14x14",
     DTYPE_FLOAT32,
     4,
     {2, 256, 14, 14},
     {50176, 1, 3584, 256}},
    {"channels-last, 512 × 7 × 7",
     "channels_last_512x7x7",
     DTYPE_FLOAT32,
     4,
     {4, 512, 7, 7},
     {25088, 1, 3584, 512}},
    {"channels-last, 3 × 224 × 224",
     "channels_last_3x224x224",
     DTYPE_FLOAT32,
     4,
     {1, 3, 224, 224},
     {150528, 1, 672, 3}},
    {"channels-last, 128 × 3 × 3", NULL, DTYPE_FLOAT32, 4, {64, 128, 3, 3}, {1152, 1, 384, 128}},
    {"sliced rows, 256 of 768", NULL, DTYPE_FLOAT32, 2, {256, 256}, {768, 1}},
    {"sliced rows, 30 of 32", NULL, DTYPE_FLOAT32, 2, {2048, 30}, {32, 1}},
    {"every other element", NULL, DTYPE_FLOAT32, 1, {32768}, {2}},
};
static const struct workload *const in_cache = &workloads[0], *const large = &workloads[1];

/* What is timed. The plain reads and XXH3 take `bytes` from the start of the tensor, whatever its strides. */
typedef uint64_t method(const struct tensor_view *tensor, size_t bytes);

static char *pool;
static volatile uint64_t sink;
static uint64_t (*xxh3_dispatch)(const void *data, size_t size);

static uint64_t xxh3(const struct tensor_view *tensor, size_t bytes)
{
    return xxh3_dispatch(tensor->data, bytes);
}

static uint64_t digest(const struct tensor_view *tensor, size_t bytes)
{
    (void)bytes;
    return digest_tensor(tensor).low;
}

static uint64_t digest_flat(const struct tensor_view *tensor, size_t bytes)
{
    return digest_bytes(tensor->data, bytes).low;
}

static uint64_t digest_and_sketch(const struct tensor_view *tensor, size_t bytes)
{
    struct sketch sketch;
    uint64_t low = digest(tensor, bytes);
    sketch_tensor(tensor, &sketch);
    return low + sketch.nans;
}

/* libc's widest loads, looking for a byte that the pool does not hold. */
static uint64_t read_memchr(const struct tensor_view *tensor, size_t bytes)
{
    return memchr(tensor->data, 0, bytes) != NULL;
}

/* A word of each cache line, in several streams at once, which some CPUs fetch faster than one. */
ALWAYS_INLINE uint64_t read_lines(const char *data, size_t bytes, size_t streams, ptrdiff_t ahead)
{
    uint64_t sum = 0;
    size_t share = bytes / streams;
    for (size_t at = 0; at < share; at += CACHE_LINE) {
        for (const char *line = data + at; line < data + bytes; line += share) {
            if (ahead)
                prefetch(line, ahead);
            sum += *(const uint64_t *)line;
        }
    }
    return sum;
}

#define READS(X) X(1, 0) X(1, 2048) X(4, 0) X(4, 1024) X(8, 0) X(8, 512)
#define X(streams, ahead)                                                               \
    static uint64_t read_##streams##_##ahead(const struct tensor_view *t, size_t bytes) \
    {                                                                                   \
        return read_lines(t->data, bytes, streams, ahead);                              \
    }
READS(X)
#undef X
#define X(streams, ahead) read_##streams##_##ahead,
static method *const reads[] = {read_memchr, READS(X)};
#undef X

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* GB/s in one trial. From memory, each call gets the part of the pool that was read longest ago. */
static double trial(method *run, const struct workload *workload, bool from_memory)
{
    static size_t offset;
    size_t bytes = dtype_size(workload->dtype), span = bytes;
    for (int d = 0; d < workload->ndim; d++) {
        bytes *= workload->shape[d];
        span += (workload->shape[d] - 1) * workload->strides[d] * dtype_size(workload->dtype);
    }
    span = (span + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    struct tensor_view tensor = {pool, workload->dtype, workload->ndim, workload->shape, workload->strides};
    if (!from_memory)
        sink = run(&tensor, bytes);
    size_t done = 0, enough = smaller(TRIAL_BYTES, 2000 * bytes);
    double start = cpu_seconds();
    for (; done < enough; done += bytes) {
        if (from_memory) {
            offset = offset + span > POOL_BYTES ? 0 : offset;
            tensor.data = pool + offset;
            offset += span + GAP_BYTES;
        }
        sink = run(&tensor, bytes);
    }
    return (double)done / (cpu_seconds() - start) * 1e-9;
}

/* The median, and the first and third quartiles. */
struct figure {
    double median, low, high;
};

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The speed of `run` over that of `base` in the trial before; without a base, in GB/s. */
static struct figure measure(method *run, method *base, const struct workload *workload, bool from_memory)
{
    double values[TRIALS];
    for (int i = 0; i < TRIALS; i++) {
        double below = base ? trial(base, workload, from_memory) : 1;
        values[i] = trial(run, workload, from_memory) / below;
    }
    qsort(values, TRIALS, sizeof *values, ascending);
    return (struct figure){values[TRIALS / 2], values[TRIALS / 4], values[TRIALS - 1 - TRIALS / 4]};
}

static struct figure fastest_read(void)
{
    struct figure best = {0};
    for (size_t i = 0; i < sizeof reads / sizeof *reads; i++) {
        struct figure speed = measure(reads[i], NULL, large, true);
        best = speed.median > best.median ? speed : best;
    }
    return best;
}

static void print_member(const char *key, struct figure figure)
{
    printf(",\n \"%s\": {\"median\": %.3f, \"low\": %.3f, \"high\": %.3f}", key, figure.median, figure.low,
           figure.high);
}

static void print_json(void)
{
    printf("{\"implementation\": \"%s\"", digest_implementation());
    print_member("read_gb_per_s", fastest_read());
    print_member("memchr_gb_per_s", measure(read_memchr, NULL, large, true));
    print_member("digest_gb_per_s", measure(digest, NULL, large, true));
    if (xxh3_dispatch) {
        print_member("memory_over_xxh3", measure(digest, xxh3, large, true));
        print_member("cache_over_xxh3", measure(digest, xxh3, in_cache, false));
    }
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        if (workloads[i].key)
            print_member(workloads[i].key, measure(digest, digest_flat, &workloads[i], true));
    puts("}");
}

static void print_cell(struct figure figure)
{
    printf(" %.2f ± %.2f |", figure.median, (figure.high - figure.low) / 2);
}

static void print_row(const struct workload *workload)
{
    printf("| %s |", workload->name);
    print_cell(measure(digest, xxh3, workload, true));
    print_cell(measure(digest, xxh3, workload, false));
    print_cell(measure(digest, digest_flat, workload, true));
    print_cell(measure(digest, digest_and_sketch, workload, true));
    print_cell(measure(digest, digest_and_sketch, workload, false));
    putchar('\n');
}

static void print_short_calls(void)
{
    puts("\n| bytes, in cache | digest, ns | with the sketch, ns |\n|---|---|---|");
    for (int64_t count = 1; count <= 4096; count *= 8) {
        struct workload vector = {.dtype = DTYPE_FLOAT32, .ndim = 1, {count}, {1}};
        double bytes = (double)count * sizeof(float);
        printf("| %.0f | %.0f | %.0f |\n", bytes, bytes / measure(digest, NULL, &vector, false).median,
               bytes / measure(digest_and_sketch, NULL, &vector, false).median);
    }
}

static void print_tables(const char *word)
{
    printf("The code path is `%s`. From memory, a plain read runs at %.1f GB/s and XXH3 at %.1f GB/s; in "
           "cache, XXH3\n"
           "runs at %.0f GB/s.\n\n",
           digest_implementation(), fastest_read().median, measure(xxh3, NULL, large, true).median,
           measure(xxh3, NULL, in_cache, false).median);
    puts("| layout | speed over XXH3's, from memory | in cache | over contiguous, from memory "
         "| time with the sketch over without, from memory | in cache |\n|---|---|---|---|---|---|");
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        if (strstr(workloads[i].name, word))
            print_row(&workloads[i]);
    print_short_calls();
}

/* Loaded at run time, so that building needs nothing of it. On x86-64, only the dispatcher uses AVX. */
static void load_xxh3(void)
{
    void *library = dlopen("libxxhash.so.0", RTLD_NOW);
#ifdef __x86_64__
    const char *name = "XXH3_64bits_dispatch";
#else
    const char *name = "XXH3_64bits";
#endif
    *(void **)&xxh3_dispatch = library ? dlsym(library, name) : NULL;
    if (!xxh3_dispatch)
        fprintf(stderr, "bench_digest: %s. Debian's libxxhash0 has XXH3.\n", dlerror());
}

int main(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "";
    bool json = strcmp(word, "--json") == 0;
    if (argc > 2 || (*word == '-' && !json)) {
        fputs("usage: bench_digest [--json | WORD]\n", stderr);
        return 2;
    }
    load_xxh3();
    if (!xxh3_dispatch && !json)
        return 1;
    pool = aligned_alloc(CACHE_LINE, POOL_BYTES);
    if (!pool) {
        perror("bench_digest");
        return 1;
    }
    memset(pool, '?', POOL_BYTES); /* an ordinary number in every floating-point type */
    if (json)
        print_json();
    else
        print_tables(word);
    free(pool);
    return 0;
}
