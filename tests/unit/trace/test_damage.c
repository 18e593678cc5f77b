/* A damaged trace never crashes the reader, never gives a wrong op, and never loses one without saying so. */
#include "tests/unit/trace/sample.h"
#include "trace/blocks.h"
#include "trace/describe.h"
#include "util/hash.h"

#include <unistd.h>

enum {
    SEED = 5,
    FEW_OPS = 12,
    MANY_OPS = 2500 /* enough for compressed blocks */
};

static struct block_header *block_at(unsigned char *bytes, size_t offset)
{
    return (struct block_header *)(bytes + offset);
}

static size_t block_after(unsigned char *bytes, size_t offset)
{
    return offset + block_span(block_at(bytes, offset)->size);
}

static size_t find_block(unsigned char *bytes, size_t size, enum block_type type)
{
    for (size_t offset = sizeof(struct file_header); offset < size; offset = block_after(bytes, offset)) {
        if (block_at(bytes, offset)->type == type)
            return offset;
    }
    ck_abort_msg("there is no block of type %d", type);
    return 0;
}

static size_t read_truncated(const unsigned char *bytes, size_t size)
{
    sample_store(SAMPLE_PROCESS, bytes, size);
    const struct trace *trace = sample_read(NULL);
    ck_assert_msg(strstr(sample_problems(trace), "is truncated"), "at %zu: %s", size, sample_problems(trace));
    return sample_check(trace, SEED);
}

START_TEST(truncation)
{
    size_t size, most = 0;
    sample_write(SEED, MANY_OPS, 1 + _i);
    unsigned char *bytes = sample_load(SAMPLE_PROCESS, &size);
    for (size_t length = 0; length < sizeof(struct file_header); length++)
        ck_assert_uint_eq(read_truncated(bytes, length), 0);
    for (size_t offset = sizeof(struct file_header); offset < size; offset = block_after(bytes, offset)) {
        const struct block_header *block = block_at(bytes, offset);
        size_t body = offset + sizeof *block, used = (uint32_t)block->commit;
        const size_t places[] = {offset,
                                 offset + 1,
                                 body - 1,
                                 body,
                                 body + used / 2,
                                 body + used - 1,
                                 offset + block_span(block->size) - 1};
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            size_t count = read_truncated(bytes, places[i]);
            most = count > most ? count : most;
        }
    }
    /* What came before the cut is still read. */
    ck_assert_uint_gt(most, 50);
}
END_TEST

/* Returns whether the change was noticed. If it was not, it must have been in bytes that mean nothing. */
static bool read_flipped(const char *name, unsigned char *bytes, size_t size, size_t at, int mask, size_t ops)
{
    struct error error;
    bytes[at] ^= mask;
    sample_store(name, bytes, size);
    bytes[at] ^= mask;
    const struct trace *trace = sample_read(&error);
    if (!trace) {
        ck_assert_uint_lt(at, offsetof(struct file_header, role));
        return true;
    }
    size_t count = sample_check(trace, SEED);
    if (*sample_problems(trace))
        return true;
    ck_assert_msg(count == ops, "a change at byte %zu lost ops in silence", at);
    ck_assert_str_eq(trace_note(trace, "launch.word"), "train");
    ck_assert_str_eq(trace_note(trace, "process.pid"), "7");
    return false;
}

START_TEST(every_byte_that_means_something_is_checked)
{
    const char *name = _i ? SAMPLE_LAUNCH : SAMPLE_PROCESS;
    uint64_t random = 1;
    size_t size;
    sample_write(SEED, FEW_OPS, 2);
    unsigned char *bytes = sample_load(name, &size);
    for (size_t at = 0; at < sizeof(struct file_header); at++)
        for (int mask = 1; mask < 16; mask++)
            ck_assert_msg(read_flipped(name, bytes, size, at, mask, FEW_OPS), "byte %zu", at);
    for (size_t offset = sizeof(struct file_header); offset < size; offset = block_after(bytes, offset)) {
        size_t end = offset + sizeof(struct block_header) + (uint32_t)block_at(bytes, offset)->commit;
        for (size_t at = offset; at < end; at++) {
            int mask = 1 << test_random(&random) % 8;
            ck_assert_msg(read_flipped(name, bytes, size, at, mask, FEW_OPS), "byte %zu", at);
        }
    }
}
END_TEST

START_TEST(flips_in_a_long_trace)
{
    uint64_t random = 2;
    size_t size, noticed = 0;
    sample_write(SEED, MANY_OPS, 1);
    unsigned char *bytes = sample_load(SAMPLE_PROCESS, &size);
    for (int trial = 0; trial < 100; trial++) {
        size_t at = test_random(&random) % size;
        noticed +=
            read_flipped(SAMPLE_PROCESS, bytes, size, at, 1 + (int)(test_random(&random) % 255), MANY_OPS);
    }
    ck_assert_uint_gt(noticed, 20);
}
END_TEST

/* As a power cut leaves them. */
START_TEST(zeroed_pages)
{
    size_t size;
    sample_write(SEED, MANY_OPS, 1);
    unsigned char *bytes = sample_load(SAMPLE_PROCESS, &size);
    size_t offset = find_block(bytes, size, _i ? BLOCK_DEFLATED : BLOCK_TAIL);
    memset(bytes + offset + offsetof(struct block_header, commit), 0, 4096);
    sample_store(SAMPLE_PROCESS, bytes, size);
    const struct trace *trace = sample_read(NULL);
    ck_assert_ptr_nonnull(strstr(sample_problems(trace), "is damaged at byte"));
    ck_assert_uint_lt(sample_check(trace, SEED), MANY_OPS);
}
END_TEST

static void store_with_length(unsigned char *bytes, size_t size)
{
    ((struct file_header *)bytes)->length = seal(size);
    sample_store(SAMPLE_PROCESS, bytes, size);
}

/* As in a copy that was made while the program ran: its checksums are all good. */
START_TEST(a_missing_block)
{
    size_t size;
    sample_write(SEED, MANY_OPS, 1);
    unsigned char *bytes = sample_load(SAMPLE_PROCESS, &size);
    size_t offset = find_block(bytes, size, BLOCK_DEFLATED), span = block_span(block_at(bytes, offset)->size);
    memmove(bytes + offset, bytes + offset + span, size - offset - span);
    ((struct file_header *)bytes)->ending = seal(_i ? ENDING_EXIT : ENDING_NONE);
    store_with_length(bytes, size - span);
    const struct trace *trace = sample_read(NULL);
    ck_assert_ptr_nonnull(strstr(sample_problems(trace), _i ? "ops are missing" : "still running"));
    ck_assert_uint_lt(sample_check(trace, SEED), MANY_OPS);
}
END_TEST

/* As a process leaves it that dies between compressing a tail and emptying it. */
START_TEST(a_block_that_is_there_twice)
{
    size_t size;
    sample_write(SEED, MANY_OPS, 1);
    unsigned char *bytes = sample_load(SAMPLE_PROCESS, &size), *longer = allocate(2, size);
    size_t offset = find_block(bytes, size, BLOCK_DEFLATED), span = block_span(block_at(bytes, offset)->size);
    memcpy(mempcpy(longer, bytes, size), bytes + offset, span);
    store_with_length(longer, size + span);
    free(longer);
    const struct trace *trace = sample_read(NULL);
    ck_assert_str_eq(sample_problems(trace), "");
    ck_assert_uint_eq(sample_check(trace, SEED), MANY_OPS);
}
END_TEST

START_TEST(a_thread_that_was_cut_off_by_exit_costs_no_other_op)
{
    struct writer *writer = sample_create(SAMPLE_PROCESS, NULL);
    struct tail *busy = tail_create(writer), *cut_off = tail_create(writer);
    for (uint64_t order = 0; order < 10; order++)
        if (order != 4)
            sample_add_op(busy, SEED, order, 0);
    tail_free(busy);
    tail_free(cut_off);
    sample_finish(writer, ENDING_EXIT, 0);
    const struct trace *trace = sample_read(NULL);
    ck_assert_uint_eq(trace->op_count, 9);
    ck_assert_ptr_null(trace->processes.items[0].damage);
}
END_TEST

/* Uses all that a report would, so that a sanitizer sees any value that the reader should not have let by. */
static void use_ops(const struct trace_file *process)
{
    struct arena arena = {0};
    for (size_t i = 0; i < process->ops.count; i++) {
        const struct traced_op *op = &process->ops.items[i];
        bool sound = describe_op(&arena, op) && kind_name(op->info->kind) && op->info->phase < PHASE_COUNT;
        for (uint32_t j = 0; j < op->operand_count; j++) {
            const struct form *form = op->operands[j].form;
            describe_value(&arena, &op->operands[j]);
            sound &= describe_shape(&arena, form) && role_name(form->role) && form->low <= form->high;
        }
        if (!sound)
            ck_abort_msg("op %zu is unsound", i);
    }
    arena_free(&arena);
}

START_TEST(malformed_records_with_good_checksums)
{
    uint64_t random = 3;
    size_t size, refused = 0;
    sample_write(SEED, FEW_OPS, 1);
    unsigned char *bytes = sample_load(SAMPLE_PROCESS, &size), *changed = allocate(size, 1);
    size_t offset = find_block(bytes, size, BLOCK_TAIL);
    for (int trial = 0; trial < 4000; trial++) {
        struct block_header *block = block_at(memcpy(changed, bytes, size), offset);
        unsigned char *records = (unsigned char *)(block + 1);
        uint32_t used = (uint32_t)block->commit;
        for (int changes = 1 + trial % 3; changes > 0; changes--) {
            size_t at = test_random(&random) % used;
            if (trial % 5 == 0)
                memset(records + at, 0xFF, test_random(&random) % 12);
            else
                records[at] = (unsigned char)test_random(&random);
        }
        if (trial % 7 == 0)
            used = (uint32_t)(test_random(&random) % used);
        block->commit = commit_word(used, checksum(CHECKSUM_SEED, records, used));
        sample_store(SAMPLE_PROCESS, changed, size);
        const struct trace *trace = sample_read(NULL);
        use_ops(&trace->processes.items[0]);
        refused += *sample_problems(trace) != '\0';
    }
    free(changed);
    ck_assert_uint_gt(refused, 1000);
}
END_TEST

START_TEST(sizes_that_lie)
{
    static const uint32_t raw_sizes[] = {0, 3, 100000, 1 << 24};
    const unsigned char records[] = {RECORD_BEGIN, 2, 1, 0};
    unsigned char deflated[64];
    uLongf size = sizeof deflated;
    ck_assert_int_eq(compress(deflated, &size, records, sizeof records), Z_OK);
    struct writer *writer = sample_create(SAMPLE_PROCESS, NULL);
    struct block_header header = {.type = BLOCK_DEFLATED, .raw_size = raw_sizes[_i]};
    ck_assert(writer_append(writer, &header, deflated, (uint32_t)size));
    sample_finish(writer, ENDING_EXIT, 0);
    ck_assert_pstr_eq(sample_read(NULL)->processes.items[0].damage, "is damaged at byte 48");
}
END_TEST

START_TEST(what_is_no_trace)
{
    struct error error;
    ck_assert(!sample_read(&error) && strstr(error.message, "is empty"));
    sample_store("notes.txt", "text", 4);
    ck_assert(!sample_read(&error) && strstr(error.message, "is not a trace"));
    sample_store(SAMPLE_LAUNCH, "text", 4);
    ck_assert(!sample_read(&error) && strstr(error.message, "was not written by ndbisect"));
    unlink(sample_path(SAMPLE_LAUNCH));
    ck_assert_int_eq(symlink("nowhere", sample_path(SAMPLE_LAUNCH)), 0);
    ck_assert(!sample_read(&error) && strstr(error.message, "cannot read"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("trace damage");
    TCase *tests = sample_case("all");
    tcase_add_loop_test(tests, truncation, 0, 2);
    tcase_add_loop_test(tests, every_byte_that_means_something_is_checked, 0, 2);
    tcase_add_test(tests, flips_in_a_long_trace);
    tcase_add_loop_test(tests, zeroed_pages, 0, 2);
    tcase_add_loop_test(tests, a_missing_block, 0, 2);
    tcase_add_test(tests, a_block_that_is_there_twice);
    tcase_add_test(tests, a_thread_that_was_cut_off_by_exit_costs_no_other_op);
    tcase_add_test(tests, malformed_records_with_good_checksums);
    tcase_add_loop_test(tests, sizes_that_lie, 0, 4);
    tcase_add_test(tests, what_is_no_trace);
    suite_add_tcase(suite, tests);
    return suite;
}
