/* Uses all that a probe may, from many threads at once. With an argument, it also has a race of its own. */
#include "runtime/crew.h"
#include "runtime/probe.h"
#include "util/hash.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 4,
    ROUNDS = 4,
    OPS = 1500,
    SHORT_LIVED = 8,
    LARGE_BYTES = 16 << 20
};

const struct probe *const probes[] = {NULL};

static const struct call_site site = {.frame_count = 1, .frames = {{"races.c", "work", 1, true}}};
static struct op *_Atomic handed_over;
static pthread_barrier_t start;
static char *large;
static bool planted;
static int unguarded;

static void add(struct op *op, const char *name, const void *data, int64_t size, unsigned flags)
{
    const int64_t shape[] = {2, size / 2 / (int64_t)sizeof(float)};
    op_add_tensor(op, name, &(struct tensor_view){data, DTYPE_FLOAT32, 2, shape},
                  (struct place){(uintptr_t)data}, flags);
}

/* Another thread may end it. */
static void run_op(int number, bool with_large)
{
    const char *name = number % 500 ? "common" : "rare";
    float values[4] = {(float)number};
    struct op *op = op_begin();
    op_captured(op, name);
    add(op, "in", values, sizeof values, 0);
    if (with_large)
        add(op, "large", large, LARGE_BYTES, 0);
    add(op, "out", values, sizeof values, OPERAND_WRITTEN);
    op_add_argument(op, "number", DTYPE_INT32, &number, -1);
    if (number % 7 == 3)
        op = atomic_exchange(&handed_over, op);
    op_end(op, &(struct op_info){name, .site = &site, .phase = number % 2 ? PHASE_BACKWARD : PHASE_FORWARD});
}

static void *run_one_op(void *unused)
{
    run_op(1, false);
    return unused;
}

static void tell_of_the_round(int round)
{
    probe_attached("races", "itself");
    probe_note("round", round % 2 ? "odd" : "even");
    probe_set_rank(0, 1);
    probe_inflow(&(struct inflow){INFLOW_SEED, .call = "seed", .site = &site, .value = (uint64_t)round});
}

static void *work(void *unused)
{
    pthread_barrier_wait(&start);
    if (planted)
        unguarded++;
    crew_note_pool(3);
    run_op(1, true);
    for (int round = 0; round < ROUNDS; round++) {
        tell_of_the_round(round);
        probe_mark(true, "round", NULL);
        for (int number = 0; number < OPS; number++)
            run_op(number, false);
        probe_step_done();
        probe_mark(false, "round", NULL);
        /* Nothing but the runtime orders one of these before another thread's. */
        for (int i = 0; i < SHORT_LIVED; i++) {
            pthread_t thread;
            if (pthread_create(&thread, NULL, run_one_op, NULL) != 0 || pthread_join(thread, NULL) != 0)
                abort();
        }
    }
    return unused;
}

int main(int count, char **words)
{
    (void)words;
    planted = count > 1;
    large = calloc(1, LARGE_BYTES);
    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS + 1);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, work, NULL);
    pthread_barrier_wait(&start);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    op_end(handed_over, &(struct op_info){"common"});
    printf("%d\n", THREADS * (1 + ROUNDS * (OPS + SHORT_LIVED)));
    free(large);
    return 0;
}
