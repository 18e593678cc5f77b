/* The writer's own checksum and compression, with zlib as the oracle. */
#include "tests/unit/suite.h"
#include "trace/blocks.h"

#include <stdlib.h>

static uint64_t state;

static uint32_t below(uint32_t limit)
{
    return (uint32_t)((test_random(&state) >> 32) * limit >> 32);
}

/* Noise between copies of every length, from every distance. */
static unsigned char *make_records(uint32_t size)
{
    unsigned char *bytes = malloc(size ? size : 1);
    for (uint32_t at = 0; at < size;) {
        uint32_t reach = 1U << below(18), distance = below(2) && at ? 1 + below(reach < at ? reach : at) : 0;
        for (uint32_t left = 1 + below(1U << below(10)); left > 0 && at < size; left--, at++)
            bytes[at] = distance ? bytes[at - distance] : (unsigned char)below(256);
    }
    return bytes;
}

START_TEST(the_checksum_is_zlibs)
{
    for (uint32_t size = 0; size < 600; size++) {
        unsigned char *bytes = make_records(size);
        uint32_t start = below(UINT32_MAX);
        ck_assert_uint_eq(checksum_records(start, bytes, size), checksum(start, bytes, size));
        free(bytes);
    }
}
END_TEST

static size_t round_trip(const unsigned char *bytes, uint32_t size)
{
    struct deflater deflater;
    unsigned char *stream = malloc(deflated_bound(size)), *back = malloc(size + 1);
    uLongf back_size = size + 1;
    uLong length = deflate_records(&deflater, bytes, size, stream), used = length;
    ck_assert_int_eq(uncompress2(back, &back_size, stream, &used), Z_OK);
    ck_assert_uint_eq(used, length);
    ck_assert_uint_eq(back_size, size);
    ck_assert_mem_eq(back, bytes, size);
    free(stream);
    free(back);
    return length;
}

START_TEST(zlib_inflates_what_was_deflated)
{
    for (uint32_t round = 0; round < 400; round++) {
        uint32_t size = round < 40 ? round : below(1U << below(20));
        unsigned char *bytes = make_records(size);
        round_trip(bytes, size);
        free(bytes);
    }
}
END_TEST

START_TEST(the_dearest_bytes_fit_and_the_cheapest_shrink)
{
    static unsigned char bytes[1 << 18];
    ck_assert_uint_lt(round_trip(bytes, sizeof bytes), sizeof bytes / 50);
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(144 + below(112));
    ck_assert_uint_gt(round_trip(bytes, sizeof bytes), sizeof bytes);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("trace packing");
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, the_checksum_is_zlibs);
    tcase_add_test(tests, zlib_inflates_what_was_deflated);
    tcase_add_test(tests, the_dearest_bytes_fit_and_the_cheapest_shrink);
    suite_add_tcase(suite, tests);
    return suite;
}
