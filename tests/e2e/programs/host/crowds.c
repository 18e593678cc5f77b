/* Many threads and children, and threads that get in each other's way. */
#include "common.h"

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    THREADS = 4,
    OWN_FILES = 8
};

static pthread_barrier_t barrier;
static atomic_bool over;

static void *mark_with_all(void *unused)
{
    pthread_barrier_wait(&barrier);
    marks("thread", 3);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void threads(const char *number)
{
    long count = strtol(number, NULL, 10);
    pthread_t *all = calloc((size_t)count, sizeof *all);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, 8}) == 0);
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        all[i] = start_thread(mark_with_all, NULL, 64 << 10);
    for (long i = 0; i < count; i++)
        pthread_join(all[i], NULL);
    free(all);
}

static void children(const char *number)
{
    mark("main", 0);
    for (long i = strtol(number, NULL, 10); i > 0; i--) {
        pid_t child = fork();
        if (child == 0) {
            mark("child", 0);
            exit(0);
        }
        wait_well(child);
    }
}

static void *mark_many(void *unused)
{
    marks("thread", MANY);
    return unused;
}

/* Takes each of the recorder's locks, and is a new thread each time. */
static void *churn(void *unused)
{
    ndbisect_region_begin("churn");
    mark("churn", 0);
    ndbisect_region_end("churn");
    return unused;
}

static void *keep_churning(void *unused)
{
    for (int i = 0; i < 500 && !over; i++)
        pthread_join(start_thread(churn, NULL, 0), NULL);
    return unused;
}

static void forks(const char *number)
{
    pthread_t all[THREADS];
    for (int i = 0; i < THREADS; i++)
        all[i] = start_thread(i ? mark_many : keep_churning, NULL, 0);
    for (long i = strtol(number, NULL, 10); i > 0; i--) {
        pid_t child = fork();
        if (child == 0) {
            churn(NULL);
            marks("child", 3);
            _exit(0);
        }
        wait_well(child);
    }
    over = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(all[i], NULL);
}

static void raw_fork(const char *unused)
{
    (void)unused;
    marks("main", 5);
    pid_t child = (pid_t)syscall(SYS_fork);
    if (child == 0) {
        marks("child", 7);
        _exit(0);
    }
    wait_well(child);
    mark("main", 5);
}

static void close_all(void)
{
    for (int file = STDERR_FILENO + 1; file < 300; file++)
        close(file);
}

static void open_own_files(void)
{
    for (int i = 0; i < OWN_FILES; i++)
        (void)!open("own", O_RDWR | O_CREAT, 0600);
}

static void require_own_file_untouched(void)
{
    struct stat status;
    REQUIRE(stat("own", &status) == 0 && status.st_size == 0);
}

static void closing(const char *unused)
{
    (void)unused;
    for (int64_t number = 0; number < MANY; number++) {
        if (number % 1000 == 0) {
            close_all();
            open_own_files();
        }
        mark("main", number);
    }
    require_own_file_untouched();
    REQUIRE(dup(STDERR_FILENO) == STDERR_FILENO + 1 + OWN_FILES);
}

static void *keep_closing(void *unused)
{
    while (!over) {
        close_all();
        open_own_files();
    }
    return unused;
}

/* Each mark of a region is a write of its own. */
static void closing_meanwhile(const char *unused)
{
    (void)unused;
    open_own_files();
    mark("main", 0);
    pthread_t closer = start_thread(keep_closing, NULL, 0);
    for (int64_t number = 1; number < MANY; number++) {
        if (number % 10 == 0)
            churn(NULL);
        mark("main", number);
    }
    over = true;
    pthread_join(closer, NULL);
    require_own_file_untouched();
}

static void *mark_while_cancelled(void *finished)
{
    pthread_cancel(pthread_self());
    marks("thread", MANY);
    *(bool *)finished = true;
    pthread_testcancel();
    return NULL;
}

static void cancelled(const char *unused)
{
    (void)unused;
    bool finished = false;
    void *result;
    pthread_join(start_thread(mark_while_cancelled, &finished, 0), &result);
    REQUIRE(finished && result == PTHREAD_CANCELED);
}

static void *mark_for_ever(void *unused)
{
    for (int64_t number = 0;; number++)
        mark("thread", number);
    return unused;
}

static void exit_among_threads(const char *unused)
{
    (void)unused;
    mark("main", 0);
    for (int i = 0; i < 16; i++)
        start_thread(mark_for_ever, NULL, 0);
}

int main(int count, char **words)
{
    (void)count;
    return play((struct scene[]){{"threads", threads},
                                 {"children", children},
                                 {"forks", forks},
                                 {"raw-fork", raw_fork},
                                 {"closing", closing},
                                 {"closing-meanwhile", closing_meanwhile},
                                 {"cancelled", cancelled},
                                 {"exit-among-threads", exit_among_threads},
                                 {0}},
                words);
}
