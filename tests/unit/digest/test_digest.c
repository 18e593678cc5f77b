/* Every digest kernel that this CPU can run, against long division. */
#include "digest/digest.h"
#include "digest/kernel.h"
#include "tests/unit/digest/random_tensor.h"
#include "tests/unit/suite.h"

#include <string.h>

/* Shares no arithmetic with the library: the remainder is doubled and reduced, one bit at a time. */
static uint128 oracle(const char *data, size_t size)
{
    const uint128 prime = (uint128)0x9E3779B97F4A8204 << 64 | UINT64_MAX;
    uint128 remainder = 0;
    while (size--) {
        for (int bit = 7; bit >= 0; bit--) {
            uint64_t overflows = (uint64_t)(remainder >> 127);
            remainder = remainder << 1 | ((unsigned char)data[size] >> bit & 1);
            remainder -= prime * (overflows | (remainder >= prime));
        }
    }
    return remainder;
}

static uint128 number(struct digest digest)
{
    return (uint128)digest.high << 64 | digest.low;
}

static void check_kernels(const struct tensor_view *view, const char *row_major, size_t size, int label)
{
    uint128 expected = oracle(row_major, size);
    for (const struct digest_kernel *const *kernel = digest_kernels; *kernel; kernel++)
        if (cpu_has((*kernel)->needs))
            ck_assert_msg(strided_digest(*kernel, view) == expected, "%s, case %d", (*kernel)->name, label);
    ck_assert(number(digest_tensor(view)) == expected);
    ck_assert(number(digest_bytes(row_major, size)) == expected);
    atomic_fetch_xor(&cpu_features, CPU_AMD);
    ck_assert_msg(number(digest_tensor(view)) == expected, "as on another maker's CPU, case %d", label);
    atomic_fetch_xor(&cpu_features, CPU_AMD);
}

static void check_and_free(struct test_tensor *tensor, int label)
{
    check_kernels(&tensor->view, tensor->row_major, tensor->size, label);
    test_tensor_free(tensor);
}

static void check_bytes(const char *data, int64_t size)
{
    check_kernels(&(struct tensor_view){data, DTYPE_UINT8, 1, &size, NULL}, data, (size_t)size, (int)size);
}

static void check_length(int64_t size, uint64_t *seed)
{
    for (int at_end = 0; at_end < 2; at_end++) {
        struct guarded memory = guarded_map((size_t)size, at_end);
        fill_bytes(memory.data, (size_t)size, seed);
        check_bytes(memory.data, size);
        memset(memory.data, UINT8_MAX, (size_t)size);
        check_bytes(memory.data, size);
        guarded_unmap(&memory);
    }
}

START_TEST(known_vectors)
{
    unsigned char bytes[256];
    float floats[1024];
    for (int i = 0; i < 256; i++)
        bytes[i] = (unsigned char)i;
    for (int i = 0; i < 1024; i++)
        floats[i] = (float)i;
    ck_assert(digest_equal(digest_bytes(bytes, sizeof bytes),
                           (struct digest){0xf54e38bc4e8619bf, 0x0c2f5e22f1cd0e5d}));
    ck_assert(digest_equal(digest_bytes(floats, sizeof floats),
                           (struct digest){0x764df329681d4624, 0x2018df0de028c40d}));
    ck_assert(number(digest_bytes(NULL, 0)) == 0);
}
END_TEST

START_TEST(every_short_length_and_block_edges)
{
    uint64_t seed = 1;
    for (int size = 0; size <= 1100; size++)
        check_length(size, &seed);
    for (int blocks = 1; blocks <= 2; blocks++)
        for (int extra = -66; extra <= 66; extra += 3)
            check_length(blocks * BLOCK_BYTES + extra, &seed);
    for (int vectors = 1; vectors <= 9; vectors++)
        for (int extra = -33; extra <= 66; extra += 33)
            check_length(vectors * ROUND_STEPS * 32 + extra, &seed);
    /* Where the scalar chains join in, and where the vectors' share beside them fills a block. */
    for (int extra = -100; extra <= 500; extra += 7) {
        check_length(2048 + extra, &seed);
        check_length(BLOCK_BYTES + BLOCK_STEPS / 4 * 3 * CACHE_LINE + extra, &seed);
    }
    check_length(1000003, &seed);
}
END_TEST

START_TEST(numbers_next_to_the_prime_are_fully_reduced)
{
    for (int offset = -2; offset <= 2; offset++) {
        char data[1024] = {0};
        for (int i = 0; i < 16; i++)
            data[i] = (char)((PRIME + offset) >> 8 * i);
        for (int size = 16; size <= 1024; size *= 2)
            check_bytes(data, size);
    }
}
END_TEST

START_TEST(random_layouts)
{
    uint64_t seed = 2;
    for (int i = 0; i < 3000; i++) {
        struct test_tensor tensor;
        test_tensor_random(&tensor, &seed);
        check_and_free(&tensor, i);
    }
}
END_TEST

START_TEST(transposes_across_tile_edges)
{
    static const enum dtype dtypes[] = {DTYPE_UINT8, DTYPE_FLOAT16, DTYPE_FLOAT32, DTYPE_FLOAT64,
                                        DTYPE_COMPLEX128};
    uint64_t seed = 3 + _i;
    int64_t tallest = TILE_MAX_COLUMN_BYTES / (int64_t)dtype_size(dtypes[_i]);
    for (int i = 0; i < 60; i++) {
        int64_t columns = i % 2 ? 1 + i / 2 : TILE_MAX_COLUMNS - 10 + i / 2;
        int64_t rows = i % 2 ? tallest - 2 + i / 2 % 7 : 1 + i;
        struct test_tensor tensor = {{.dtype = dtypes[_i], .ndim = 2}, {columns, rows}, {1, columns}};
        test_tensor_fill(&tensor, &seed);
        check_and_free(&tensor, i);
    }
}
END_TEST

/* Channels-last images, whose height times width crosses the bands of rows and ends anywhere in a vector. */
START_TEST(few_and_many_channels)
{
    static const enum dtype dtypes[] = {DTYPE_FLOAT32,  DTYPE_UINT8,   DTYPE_FLOAT32,
                                        DTYPE_BFLOAT16, DTYPE_FLOAT32, DTYPE_INT64};
    uint64_t seed = 8;
    for (int i = 0; i < 240; i++) {
        int64_t channels = 2 + (int64_t)(test_random(&seed) % (i % 2 ? 24 : 6));
        int64_t pixels =
            ROUND_STEPS * (i % 2 ? 1 + i % 7 : 8 + i % 5 * 4) + (int64_t)(test_random(&seed) % 19) - 9;
        struct test_tensor tensor = {{.dtype = dtypes[i % 6], .ndim = 3},
                                     {1 + i % 5 / 4, channels, pixels},
                                     {channels * pixels, 1, channels}};
        test_tensor_fill(&tensor, &seed);
        check_and_free(&tensor, i);
    }
}
END_TEST

START_TEST(transposes_whose_rows_are_pages_apart)
{
    uint64_t seed = 10;
    for (int i = 0; i < 60; i++) {
        int64_t columns = 8 + (int64_t)(test_random(&seed) % 50),
                rows = 30 + (int64_t)(test_random(&seed) % 100);
        struct test_tensor tensor = {{.dtype = i % 3 ? DTYPE_FLOAT32 : DTYPE_FLOAT64, .ndim = 2},
                                     {columns, rows},
                                     {1, i % 4 ? 1024 : -1024}};
        test_tensor_fill(&tensor, &seed);
        check_and_free(&tensor, i);
    }
}
END_TEST

/* Attention heads, whose runs are whole cache lines. */
START_TEST(runs_of_whole_lines)
{
    uint64_t seed = 9;
    for (int i = 0; i < 150; i++) {
        int64_t run = 16 * (1 + (int64_t)(test_random(&seed) % (i % 8 ? 4 : 40))), heads = 1 + i % 3;
        int64_t tokens = 2 + (int64_t)(test_random(&seed) % (6000 / run)), stride = heads * run + i % 5;
        struct test_tensor tensor = {
            {.dtype = DTYPE_FLOAT32, .ndim = 3}, {heads, tokens, run}, {run, i % 7 ? stride : -stride, 1}};
        test_tensor_fill(&tensor, &seed);
        check_and_free(&tensor, i);
    }
}
END_TEST

START_TEST(most_dimensions)
{
    uint64_t seed = 4;
    struct test_tensor tensor = {{.dtype = DTYPE_INT16, .ndim = TENSOR_MAX_DIMS}};
    for (int d = 0; d < TENSOR_MAX_DIMS; d++) {
        tensor.shape[d] = d % 5 ? 1 : 2;
        tensor.strides[d] = d % 5 ? INT64_MAX : (int64_t)(test_random(&seed) % 1000) - 500;
    }
    test_tensor_fill(&tensor, &seed);
    check_and_free(&tensor, 0);
}
END_TEST

/* Far too large to read. */
START_TEST(huge_broadcast_is_a_repeated_concat)
{
    const float row[3] = {1, 2, 3};
    struct digest expected = digest_bytes(row, sizeof row);
    for (int doublings = 0; doublings < 58; doublings++) {
        struct tensor_view view = {row, DTYPE_FLOAT32, 2, (int64_t[]){INT64_C(1) << doublings, 3},
                                   (int64_t[]){0, 1}};
        ck_assert(digest_equal(digest_tensor(&view), expected));
        expected = digest_concat(expected, sizeof row << doublings, expected);
    }
}
END_TEST

START_TEST(concat_joins_any_split)
{
    static char data[70000];
    uint64_t seed = 5;
    for (int i = 0; i < 500; i++) {
        size_t size = test_random(&seed) % (i % 2 ? sizeof data : 40), head = test_random(&seed) % (size + 1);
        fill_bytes(data, size, &seed);
        struct digest joined =
            digest_concat(digest_bytes(data, head), head, digest_bytes(data + head, size - head));
        ck_assert(digest_equal(joined, digest_bytes(data, size)));
    }
}
END_TEST

START_TEST(parts_of_any_layout_add_up)
{
    uint64_t seed = 7;
    for (int i = 0; i < 2000; i++) {
        struct test_tensor tensor;
        test_tensor_random(&tensor, &seed);
        unsigned parts = 1 + test_random(&seed) % (i % 4 ? 8 : 70);
        struct digest total = {0};
        for (unsigned part = parts; part--;)
            total = digest_add(total, digest_part(&tensor.view, part, parts));
        ck_assert_msg(digest_equal(total, digest_bytes(tensor.row_major, tensor.size)), "case %d", i);
        test_tensor_free(&tensor);
    }
}
END_TEST

/* An element belongs to the part whose digest it changes. */
START_TEST(parts_are_about_equal)
{
    enum {
        COUNT = 3 * 5 * 70,
        PARTS = 4
    };
    static const int64_t shape[] = {1, 3, 5, 70},
                         strides[][4] = {{1050, 350, 70, 1}, {1050, 1, 210, 3}, {1, 1, 3, 15}};
    char data[COUNT] = {0};
    struct tensor_view view = {data, DTYPE_UINT8, 4, shape, strides[_i]};
    int shares[PARTS] = {0};
    for (int at = 0; at < COUNT; data[at++] = 0) {
        data[at] = 1;
        for (unsigned part = 0; part < PARTS; part++)
            shares[part] += number(digest_part(&view, part, PARTS)) != 0;
    }
    for (int part = 0; part < PARTS; part++)
        ck_assert_double_eq_tol(shares[part], (double)COUNT / PARTS, 0.06 * COUNT / PARTS);
}
END_TEST

START_TEST(locate_finds_one_changed_element_and_not_two_far_apart)
{
    enum {
        COUNT = 300
    };
    uint64_t seed = 6, index, distance;
    for (int i = 0; i < 2000; i++) {
        size_t size = (size_t)1 << i % 4, changed = test_random(&seed) % COUNT;
        char data[COUNT * sizeof(uint64_t)];
        fill_bytes(data, sizeof data, &seed);
        struct digest before = digest_bytes(data, COUNT * size);
        ck_assert(!digest_locate(before, before, size, COUNT, &index, &distance));

        char *element = &data[changed * size];
        uint128 old = oracle(element, size);
        for (size_t byte = test_random(&seed) % size; byte < size; byte += 1 + test_random(&seed) % size)
            element[byte] = (char)(element[byte] ^ (1 + test_random(&seed) % UINT8_MAX));
        uint128 new = oracle(element, size);
        ck_assert(digest_locate(before, digest_bytes(data, COUNT * size), size, COUNT, &index, &distance));
        ck_assert_uint_eq(index, changed);
        ck_assert(distance == (old > new ? old - new : new - old));

        data[(changed + COUNT / 2) % COUNT * size] ^= 1;
        ck_assert(!digest_locate(before, digest_bytes(data, COUNT * size), size, COUNT, &index, &distance));
    }
    ck_assert(!digest_locate((struct digest){1}, (struct digest){2}, 16, COUNT, &index, &distance));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("digest");
    TCase *cases = tcase_create("digest"), *slow = tcase_create("many layouts");
    tcase_set_timeout(cases, 120);
    tcase_set_timeout(slow, 120);
    tcase_set_tags(slow, "slow");
    tcase_add_test(cases, known_vectors);
    tcase_add_test(cases, every_short_length_and_block_edges);
    tcase_add_test(cases, numbers_next_to_the_prime_are_fully_reduced);
    tcase_add_test(slow, random_layouts);
    tcase_add_loop_test(slow, transposes_across_tile_edges, 0, 5);
    tcase_add_test(slow, few_and_many_channels);
    tcase_add_test(slow, transposes_whose_rows_are_pages_apart);
    tcase_add_test(slow, runs_of_whole_lines);
    tcase_add_test(cases, most_dimensions);
    tcase_add_test(cases, huge_broadcast_is_a_repeated_concat);
    tcase_add_test(cases, concat_joins_any_split);
    tcase_add_test(slow, parts_of_any_layout_add_up);
    tcase_add_loop_test(slow, parts_are_about_equal, 0, 3);
    tcase_add_test(cases, locate_finds_one_changed_element_and_not_two_far_apart);
    suite_add_tcase(suite, cases);
    suite_add_tcase(suite, slow);
    return suite;
}
