/* What the writer is given, the reader gives back. */
#include "tests/unit/trace/sample.h"
#include "trace/describe.h"
#include "trace/kernels.h"
#include "util/hash.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 4,
    OPS_PER_THREAD = 6000
};

/* From none, through a first tail and a grown one, to several compressed blocks. */
static const size_t op_counts[] = {0, 1, 60, 400, 5000, 20000};

START_TEST(random_ops)
{
    sample_write((uint64_t)_i, op_counts[_i], 1 + _i % 3);
    const struct trace *trace = sample_read(NULL);
    ck_assert_uint_eq(sample_check(trace, (uint64_t)_i), op_counts[_i]);
    ck_assert_uint_eq(trace->op_count, op_counts[_i]);
    ck_assert_ptr_null(trace->processes.items[0].damage);
}
END_TEST

struct job {
    struct writer *writer;
    _Atomic uint64_t next_order;
    _Atomic uint32_t threads;
};

static void *write_ops(void *context)
{
    struct job *job = context;
    uint32_t thread = job->threads++;
    struct tail *tail = tail_create(job->writer);
    for (int i = 0; i < OPS_PER_THREAD; i++) {
        sample_add_op(tail, 9, job->next_order++, thread);
        if (i % 1000 == 0)
            ck_assert(writer_add_notes(job->writer, &(struct note){"key", "value"}, 1));
    }
    tail_free(tail);
    return NULL;
}

START_TEST(threads_share_a_file)
{
    struct job job = {sample_create(SAMPLE_PROCESS, NULL)};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, write_ops, &job), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    sample_finish(job.writer, ENDING_EXIT, 0);

    const struct trace *trace = sample_read(NULL);
    const struct trace_file *process = &trace->processes.items[0];
    ck_assert_uint_eq(sample_check(trace, 9), THREADS * OPS_PER_THREAD);
    ck_assert_uint_eq(process->notes.count, THREADS * OPS_PER_THREAD / 1000);
    size_t counts[THREADS] = {0};
    for (size_t i = 0; i < process->ops.count; i++)
        counts[process->ops.items[i].thread]++;
    for (int i = 0; i < THREADS; i++)
        ck_assert_uint_eq(counts[i], OPS_PER_THREAD);
}
END_TEST

START_TEST(every_finished_op_survives_a_kill)
{
    _Atomic uint64_t *finished =
        mmap(NULL, sizeof *finished, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        struct writer *writer = sample_create(SAMPLE_PROCESS, NULL);
        for (struct tail *tail = tail_create(writer);; ++*finished)
            sample_add_op(tail, 3, *finished, 0);
    }
    while (*finished < 1 + 700 * (uint64_t)_i && waitpid(child, NULL, WNOHANG) == 0)
        usleep(100);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);

    const struct trace *trace = sample_read(NULL);
    size_t count = sample_check(trace, 3);
    ck_assert(count > 0 && (count == *finished || count == *finished + 1));
    ck_assert_ptr_null(trace->processes.items[0].damage);
    ck_assert_int_eq(trace->processes.items[0].state.ending, ENDING_NONE);
}
END_TEST

static const struct traced_op *round_trip(const struct op_info *info, const struct operand_fields *operands,
                                          size_t count)
{
    struct writer *writer = sample_create(SAMPLE_PROCESS, NULL);
    struct tail *tail = tail_create(writer);
    struct operand_buffer buffer = {0};
    bool added = true;
    for (size_t i = 0; i < count; i++)
        added &= operand_buffer_add(&buffer, &operands[i]);
    ck_assert(added && tail_add_op(tail, info, (struct op_stamp){0}, &buffer));
    free(buffer.bytes);
    tail_free(tail);
    sample_finish(writer, ENDING_EXIT, 0);
    const struct trace *trace = sample_read(NULL);
    ck_assert_uint_eq(trace->op_count, 1);
    ck_assert_uint_eq(trace->processes.items[0].ops.items[0].operand_count, count);
    return &trace->processes.items[0].ops.items[0];
}

START_TEST(an_op_on_a_device_is_filled_in_later)
{
    static const int64_t size = 40;
    static const struct sketch blank, late = {.squares = 3};
    const struct tensor_view view = {NULL, DTYPE_FLOAT32, 1, &size};
    const struct child children[] = {{"cublasSgemm", "math=TF32", CHILD_CALL},
                                     {"_Z4gemmILi2EEvPf", NULL, CHILD_CALL_KERNEL}};
    const struct stream_place place = {3, 1, 2, {{1, 7}, {2, UINT64_MAX}}};
    struct operand_buffer buffer = {0};
    size_t positions[2];
    for (int i = 0; i < 2; i++) {
        positions[i] = buffer.size;
        ck_assert(
            operand_buffer_add(&buffer, &(struct operand_fields){"x", ROLE_TENSOR, OPERAND_INFERRED, &view,
                                                                 .sketch = &blank, .awaited = true}));
    }
    operand_buffer_give_up(&buffer, positions[0], OPERAND_UNCOVERED);
    operand_buffer_fill(&buffer, positions[1], (struct digest){5, 6}, &late);

    /* Streams finish in any order. */
    struct writer *writer = sample_create(SAMPLE_PROCESS, NULL);
    struct tail *tail = tail_create(writer);
    ck_assert(
        tail_add_op(tail, &(struct op_info){"later"}, (struct op_stamp){1}, &(struct operand_buffer){0}));
    ck_assert(tail_add_op(tail, &(struct op_info){"mm", .child_count = 2, .children = children},
                          (struct op_stamp){.place = &place}, &buffer));
    free(buffer.bytes);
    tail_free(tail);
    sample_finish(writer, ENDING_EXIT, 0);

    const struct trace *trace = sample_read(NULL);
    const struct traced_op *op = trace->processes.items[0].ops.items;
    ck_assert(trace->op_count == 2 && !op[1].place && op[1].info->child_count == 0);
    ck_assert(op->operands[0].form->flags == (OPERAND_INFERRED | OPERAND_UNCOVERED) &&
              !op->operands[0].sketch);
    ck_assert(op->operands[1].digest.high == 6 && op->operands[1].sketch->squares == 3);
    ck_assert(op->place->stream == 3 && op->place->device == 1 && op->place->unordered_count == 2);
    ck_assert(op->place->unordered[0].since == 7 && op->place->unordered[1].since == UINT64_MAX);
    ck_assert(op->info->child_count == 2 && !op->info->children[1].settings);
    ck_assert_str_eq(child_call(&op->info->children[1])->settings, "math=TF32");
    struct arena arena = {0};
    ck_assert_str_eq(describe_child(&arena, &op->info->children[1]), "gemm<2>");
    arena_free(&arena);
}
END_TEST

START_TEST(an_op_larger_than_a_tail)
{
    enum {
        COUNT = 30000
    };
    static struct operand_fields operands[COUNT];
    static struct tensor_view views[COUNT];
    static int64_t sizes[COUNT];
    static char name[10000];
    memset(name, 'x', sizeof name - 1);
    for (int i = 0; i < COUNT; i++) {
        sizes[i] = i;
        views[i] = (struct tensor_view){NULL, DTYPE_FLOAT32, 1, &sizes[i]};
        operands[i] = (struct operand_fields){.tensor = &views[i], .digest = {(uint64_t)i}};
    }
    operands[0].name = name;
    const struct traced_op *op = round_trip(&(struct op_info){name}, operands, COUNT);
    for (uint64_t i = 0; i < COUNT; i++)
        if (op->operands[i].form->count != i || op->operands[i].digest.low != i)
            ck_abort_msg("operand %d is wrong", (int)i);
    ck_assert_uint_eq(strlen(op->info->name), 4096);
    ck_assert_uint_eq(strlen(op->operands[0].form->name), 512);
}
END_TEST

static const struct {
    int64_t shape[2], strides[2], low, high;
    uint64_t count;
    bool dense;
} layouts[] = {
    {{2, 3}, {3, 1}, 0, 24, 6, true},
    {{2, 3}, {1, 2}, 0, 24, 6, true},
    {{2, 3}, {-3, 1}, -12, 12, 6, true},
    {{2, 3}, {10, 1}, 0, 52, 6, false},
    {{2, 3}, {0, 1}, 0, 12, 6, false},
    {{0, 3}, {3, 1}, 0, 0, 0, false},
    {{INT64_C(1) << 40, INT64_C(1) << 40}, {1, 1}, 0, 0, 0, false},
};

START_TEST(spans)
{
    const struct tensor_view view = {NULL, DTYPE_FLOAT32, 2, layouts[_i].shape, layouts[_i].strides};
    const struct operand_fields operand = {.tensor = &view, .flags = OPERAND_UNCOVERED};
    const struct form *form = round_trip(&(struct op_info){"op"}, &operand, 1)->operands[0].form;
    ck_assert_int_eq(form->low, layouts[_i].low);
    ck_assert_int_eq(form->high, layouts[_i].high);
    ck_assert_uint_eq(form->count, layouts[_i].count);
    ck_assert_int_eq(form->dense, layouts[_i].dense);
}
END_TEST

static const struct {
    enum dtype dtype;
    uint64_t bits;
    const char *text;
} values[] = {
    {DTYPE_FLOAT32, 0x3DCCCCCD, "0.1"},
    {DTYPE_FLOAT32, 0x3F800001, "1.0000001"},
    {DTYPE_FLOAT32, 0xFF800000, "-inf"},
    {DTYPE_FLOAT64, 0x3FF0000000000001, "1.0000000000000002"},
    {DTYPE_INT8, 0xFF, "-1"},
    {DTYPE_INT64, INT64_MAX, "9223372036854775807"},
    {DTYPE_UINT64, UINT64_MAX, "18446744073709551615"},
    {DTYPE_COMPLEX64, 0x3F8000003F800000, NULL},
    {DTYPE_TEXT, 'a', NULL},
};

START_TEST(a_single_number_is_its_digest)
{
    struct arena arena = {0};
    const struct tensor_view view = {.dtype = values[_i].dtype};
    const struct operand_fields operand = {.tensor = &view, .digest = {values[_i].bits}};
    const char *text = describe_value(&arena, round_trip(&(struct op_info){"op"}, &operand, 1)->operands);
    ck_assert_pstr_eq(text, values[_i].text);
    arena_free(&arena);
}
END_TEST

START_TEST(notes_and_marks)
{
    struct writer *writer = sample_create(SAMPLE_PROCESS, "a", "1", "empty", "", "a", "2", NULL);
    writer_set_progress(writer, 41);
    writer_set_failure(writer, ENOSPC);
    sample_finish(writer, ENDING_EXIT, -1);
    const struct trace_file *file = &sample_read(NULL)->processes.items[0];
    ck_assert_int_eq(file_number(file, "a", 0), 2);
    ck_assert_str_eq(file_note(file, "empty"), "");
    ck_assert_ptr_null(file_note(file, "b"));
    ck_assert_uint_eq(process_steps(file), 40);
    ck_assert(file->state.ending == ENDING_EXIT && file->state.status == 255 &&
              file->state.failure == ENOSPC);

    ck_assert(trace_mark_ending(sample_path(SAMPLE_PROCESS), ENDING_STEPS, 0));
    ck_assert(trace_mark_ending(sample_path(SAMPLE_PROCESS), ENDING_SIGNAL, SIGTERM));
    ck_assert_int_eq(sample_read(NULL)->processes.items[0].state.ending, ENDING_STEPS);
}
END_TEST

START_TEST(other_files_are_never_written)
{
    static const char text[] = "a file of the user's, which is longer than the header of a trace";
    size_t size;
    sample_store(SAMPLE_PROCESS, text, sizeof text);
    ck_assert(!writer_create(sample_path(SAMPLE_PROCESS), FILE_PROCESS) && errno == EEXIST);
    ck_assert(!trace_mark_ending(sample_path(SAMPLE_PROCESS), ENDING_EXIT, 0));
    ck_assert(!trace_mark_progress(sample_path(SAMPLE_PROCESS), 1));
    ck_assert(!trace_mark_failure(sample_path(SAMPLE_PROCESS), EIO));
    ck_assert_str_eq((char *)sample_load(SAMPLE_PROCESS, &size), text);
}
END_TEST

static uint64_t any_width(uint64_t *random)
{
    uint64_t number = test_random(random);
    return number >> test_random(random) % 64;
}

static struct inflow random_inflow(uint64_t *random, struct call_site *site, struct code_address *addresses)
{
    static const char *const texts[] = {"open", "caf\xe9", "a b\n", "/lib/libm.so"};
    *site = (struct call_site){.address_count = (int)(test_random(random) % (CALL_SITE_MAX_ADDRESSES + 1)),
                               .addresses = addresses};
    for (int i = 0; i < site->address_count; i++)
        addresses[i] = (struct code_address){texts[i % COUNT_OF(texts)], "ab12", any_width(random)};
    struct inflow inflow = {.call = texts[test_random(random) % COUNT_OF(texts)], .site = site};
    inflow.kind = test_random(random) % INFLOW_KIND_COUNT;
    inflow.flags = test_random(random) % (2 * INFLOW_IN_CHILD);
    uint64_t *numbers[] = {&inflow.size, &inflow.value, &inflow.sequence, &inflow.order};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = any_width(random);
    inflow.step = (uint32_t)(any_width(random) % UINT32_MAX);
    return inflow;
}

/* `marks` numbers them, since blocks come in any order. */
START_TEST(random_inflows_addresses_and_rows)
{
    enum {
        COUNT = 4000,
        MOST_ROWS = 40
    };
    struct writer *writer = sample_create(SAMPLE_PROCESS, NULL);
    struct tail *tail = tail_create(writer);
    static struct call_site sites[COUNT]; /* the writer knows a site by its address */
    struct call_site site;
    struct code_address addresses[CALL_SITE_MAX_ADDRESSES];
    uint32_t hashes[MOST_ROWS];
    for (uint32_t i = 0; i < COUNT; i++) {
        struct inflow inflow = random_inflow(&(uint64_t){i}, &sites[i], addresses);
        inflow.marks = i;
        for (uint32_t j = 0; j < MOST_ROWS; j++)
            hashes[j] = (uint32_t)hash_mix(i, j);
        ck_assert(tail_add_inflow(tail, &inflow) &&
                  tail_add_rows(tail, &(struct row_hashes){inflow.order, i, 1 + i % MOST_ROWS, hashes}));
    }
    tail_free(tail);
    sample_finish(writer, ENDING_EXIT, 0);

    const struct trace_file *file = sample_read(NULL)->processes.items;
    ck_assert(!file->damage && file->inflows.count == COUNT && file->rows.count == COUNT);
    bool same = true;
    for (size_t i = 0; i < COUNT; i++) {
        const struct inflow *got = &file->inflows.items[i];
        struct inflow given = random_inflow(&(uint64_t){got->marks}, &site, addresses);
        same &= got->kind == given.kind && got->flags == given.flags && got->size == given.size &&
                got->value == given.value && got->sequence == given.sequence && got->order == given.order &&
                got->step == given.step && strcmp(got->call, given.call) == 0 &&
                got->site->address_count == site.address_count;
        for (int j = 0; same && j < site.address_count; j++)
            same = got->site->addresses[j].offset == addresses[j].offset &&
                   strcmp(got->site->addresses[j].module, addresses[j].module) == 0;
        const struct row_hashes *rows = &file->rows.items[i];
        same &= rows->count == 1 + rows->operand % MOST_ROWS &&
                rows->order == random_inflow(&(uint64_t){rows->operand}, &site, addresses).order;
        for (uint32_t j = 0; j < rows->count; j++)
            same &= rows->hashes[j] == (uint32_t)hash_mix(rows->operand, j);
    }
    ck_assert(same);
}
END_TEST

/* In a child, since Check writes files too. SIGXFSZ would kill it. */
START_TEST(a_file_size_limit_is_an_error_and_no_signal)
{
    int status;
    if (fork() == 0) {
        struct writer *writer = sample_create(SAMPLE_PROCESS, NULL);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0});
        bool refused = !tail_create(writer) && errno == EFBIG;
        refused &= !writer_create(sample_path(SAMPLE_LAUNCH), FILE_LAUNCH) && errno == EFBIG;
        _exit(refused && trace_mark_failure(sample_path(SAMPLE_PROCESS), EFBIG) ? 0 : 1);
    }
    wait(&status);
    ck_assert_int_eq(status, 0);
    ck_assert_int_eq(sample_read(NULL)->processes.items[0].state.failure, EFBIG);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("trace round trip");
    TCase *tests = sample_case("all"), *slow = sample_case("many ops");
    tcase_set_tags(slow, "slow");
    tcase_add_loop_test(slow, random_ops, 0, COUNT_OF(op_counts));
    tcase_add_test(slow, threads_share_a_file);
    tcase_add_loop_test(slow, every_finished_op_survives_a_kill, 0, 12);
    tcase_add_test(tests, an_op_on_a_device_is_filled_in_later);
    tcase_add_test(tests, an_op_larger_than_a_tail);
    tcase_add_loop_test(tests, spans, 0, COUNT_OF(layouts));
    tcase_add_loop_test(tests, a_single_number_is_its_digest, 0, COUNT_OF(values));
    tcase_add_test(tests, notes_and_marks);
    tcase_add_test(tests, random_inflows_addresses_and_rows);
    tcase_add_test(tests, other_files_are_never_written);
    tcase_add_test(tests, a_file_size_limit_is_an_error_and_no_signal);
    suite_add_tcase(suite, tests);
    suite_add_tcase(suite, slow);
    return suite;
}
