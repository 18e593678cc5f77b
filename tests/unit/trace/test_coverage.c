/* Which traces are whole, and what is said of the others. */
#include "tests/unit/trace/sample.h"
#include "trace/wrappers.h"
#include "util/hash.h"

#include <errno.h>
#include <unistd.h>

static void finish_with_an_op(struct writer *writer, enum ending ending, int status)
{
    struct tail *tail = tail_create(writer);
    sample_add_op(tail, 1, 0, 0);
    tail_free(tail);
    sample_finish(writer, ending, status);
}

static void add_launch(const char *name)
{
    sample_finish(sample_create(name, NULL), ENDING_EXIT, 0);
}

static void add_rank(const char *name, const char *rank, const char *pid)
{
    finish_with_an_op(sample_create(name, "process.rank", rank, "process.world_size", "3", "process.pid", pid,
                                    "host", "a", NULL),
                      ENDING_EXIT, 0);
}

static void expect(const char *problems)
{
    const char *found = sample_problems(sample_read(NULL));
    ck_assert_str_eq(found, problems);
}

static const struct {
    struct file_state launch, trainer, worker;
    const char *problems;
} endings[] = {
#define EXIT(number)                              \
    {                                             \
        .ending = ENDING_EXIT, .status = (number) \
    }
#define ENDS(how)       \
    {                   \
        .ending = (how) \
    }
    {EXIT(0), EXIT(0), EXIT(0), ""},
    {EXIT(0), ENDS(ENDING_EXEC), ENDS(ENDING_BY_JOB), ""},
    {EXIT(3), EXIT(3), ENDS(ENDING_NONE), "the command exited with status 3"},
    {ENDS(ENDING_NONE), EXIT(0), EXIT(0), "the command crashed, was killed, or is still running"},
    {EXIT(0), EXIT(1), EXIT(0), "process 1 (rank 0) exited with status 1"},
    {EXIT(0), EXIT(0), ENDS(ENDING_NONE), "process 2 (rank 0) crashed, was killed, or is still running"},
    {ENDS(ENDING_STEPS), ENDS(ENDING_STEPS), ENDS(ENDING_NONE), ""},
    {EXIT(1), ENDS(ENDING_STEPS), EXIT(1), ""},
    {ENDS(ENDING_STEPS), EXIT(1), ENDS(ENDING_STEPS), "process 1 (rank 0) exited with status 1"},
};

START_TEST(how_processes_end)
{
    sample_finish(sample_create(SAMPLE_LAUNCH, NULL), endings[_i].launch.ending, endings[_i].launch.status);
    struct writer *trainer = sample_create("job-0+a.ndt", "process.pid", "1", NULL);
    writer_set_progress(trainer, 3);
    finish_with_an_op(trainer, endings[_i].trainer.ending, endings[_i].trainer.status);
    finish_with_an_op(sample_create("job-0+b.ndt", "process.pid", "2", NULL), endings[_i].worker.ending,
                      endings[_i].worker.status);
    expect(endings[_i].problems);
}
END_TEST

START_TEST(missing_files)
{
    sample_write(1, 5, 1);
    expect("");
    ck_assert(trace_mark_progress(sample_path(SAMPLE_LAUNCH), 3));
    expect("the files of 2 processes are missing");
    unlink(sample_path(SAMPLE_LAUNCH));
    expect("the file that says how the command ended is missing");
}
END_TEST

START_TEST(a_probe_that_was_off)
{
    add_launch(SAMPLE_LAUNCH);
    finish_with_an_op(sample_create(SAMPLE_PROCESS, "failed.pytorch", "it is too old", NULL), ENDING_EXIT, 0);
    expect("the pytorch probe was off: it is too old");
}
END_TEST

START_TEST(idle_launches_count_only_if_recording_failed)
{
    sample_write(1, 5, 1);
    sample_finish(sample_create("grep-0.ndt", NULL), ENDING_EXIT, 1);
    expect("");
    ck_assert(trace_mark_failure(sample_path("grep-0.ndt"), ENOSPC));
    ck_assert_ptr_nonnull(strstr(sample_problems(sample_read(NULL)), "recording stopped early: No space"));
}
END_TEST

START_TEST(ranks)
{
    add_launch("job-0.ndt");
    add_rank("job-0+a.ndt", "2", "10");
    add_rank("job-0+b.ndt", "0", "11");
    expect("rank 1 is missing: the trace holds 2 of 3 ranks; its host may have recorded elsewhere, or not at "
           "all: " WRAPPER_UNKNOWN);
    add_launch("host-0.ndt");
    add_rank("host-0+a.ndt", "1", "12");
    expect("");
    add_rank("host-0+b.ndt", "0", "13");
    expect("the directory mixes the files of several runs");
}
END_TEST

START_TEST(a_worker_has_the_rank_of_its_nearest_ancestor_on_its_host)
{
    add_rank("job-0+a.ndt", "1", "10");
    add_rank("job-0+b.ndt", "2", "11");
    finish_with_an_op(sample_create("job-0+c.ndt", "process.ancestors", "30 11 10", "host", "a", NULL),
                      ENDING_EXIT, 0);
    finish_with_an_op(sample_create("job-0+d.ndt", "process.ancestors", "11", "host", "b", NULL), ENDING_EXIT,
                      0);
    const struct trace *trace = sample_read(NULL);
    for (size_t i = 0; i < trace->processes.count; i++) {
        static const int expected[] = {1, 2, 2, 0};
        const struct trace_file *process = &trace->processes.items[i];
        ck_assert_int_eq(process->rank, expected[process->name[strlen("job-0+")] - 'a']);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("trace coverage");
    TCase *tests = sample_case("all");
    tcase_add_loop_test(tests, how_processes_end, 0, COUNT_OF(endings));
    tcase_add_test(tests, missing_files);
    tcase_add_test(tests, a_probe_that_was_off);
    tcase_add_test(tests, idle_launches_count_only_if_recording_failed);
    tcase_add_test(tests, ranks);
    tcase_add_test(tests, a_worker_has_the_rank_of_its_nearest_ancestor_on_its_host);
    suite_add_tcase(suite, tests);
    return suite;
}
