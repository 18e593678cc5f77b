/* Records numbers on several threads of three processes, for tools/kills.py to kill.
 *
 * Usage: victim BOARD
 * The file BOARD holds the plan, and tells which ops have finished. */
#include <ndbisect.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    PROCESSES = 3,
    THREADS = 3,
    NUMBERS_PER_THREAD = 1000000,
    NAME_BYTES = 300 /* so that tails fill soon */
};

static struct board {
    int64_t doomed; /* this process waits at its end */
    /* As that thread comes to that op, it has the kernel send the signal after the delay. */
    int64_t cue_thread, cue_op, signal, nanoseconds;
    int64_t wanted[PROCESSES * THREADS];
    _Atomic int64_t finished[PROCESSES * THREADS], pids[PROCESSES];
} * board;

static void give_cue(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = (int)board->signal};
    if (write(STDOUT_FILENO, "", 1) != 1 || timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
        timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, board->nanoseconds + 1}}, NULL) != 0)
        abort();
}

static void *record(void *wanted)
{
    int64_t thread = (int64_t *)wanted - board->wanted;
    for (int64_t op = 0; op < board->wanted[thread]; op++) {
        int64_t number = thread * NUMBERS_PER_THREAD + op;
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%0*lld", NAME_BYTES - 1, (long long)number);
        if (thread == board->cue_thread && op == board->cue_op)
            give_cue();
        ndbisect_record(name, &number, NDBISECT_INT64, 1);
        board->finished[thread] = op + 1;
    }
    return NULL;
}

static int start_child(int process)
{
    pid_t parent = getpid(), child = fork();
    if (child < 0 || (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)))
        _exit(1);
    if (child > 0)
        board->pids[process] = child;
    return child == 0 ? process : 0;
}

int main(int count, char **words)
{
    int file = count > 1 ? open(words[1], O_RDWR) : -1;
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (board == MAP_FAILED)
        return 2;

    /* The second process is forked, and the third starts the program again. */
    int process = count > 2 ? 2 : 0;
    if (process == 0) {
        board->pids[0] = getpid();
        process = start_child(1);
    }
    if (process == 0 && start_child(2))
        return execl(words[0], words[0], words[1], "again", (char *)NULL);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, record, &board->wanted[process * THREADS + i]) != 0)
            return 2;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (process == board->doomed)
        pause();
    while (wait(NULL) > 0) {
    }
    return 0;
}
