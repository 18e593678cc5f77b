/* Records numbers on several threads of three processes, for tools/kills.py to kill.
 *
 * Usage: victim BOARD DOOMED CUE-THREAD CUE-OP
 * The file BOARD tells which ops have finished. The process numbered DOOMED waits at its end. The thread
 * numbered CUE-THREAD writes a byte as it comes to CUE-OP. */
#define _GNU_SOURCE
#include <ndbisect.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROCESSES = 3,
    THREADS = 3,
    NUMBERS_PER_THREAD = 1000000
};

static struct board {
    int64_t wanted[PROCESSES * THREADS];
    _Atomic int64_t finished[PROCESSES * THREADS], pids[PROCESSES];
} * board;

static long cue_thread, cue_op;

static void *record(void *wanted)
{
    int64_t thread = (int64_t *)wanted - board->wanted;
    for (int64_t op = 0; op < board->wanted[thread]; op++) {
        if (thread == cue_thread && op == cue_op && write(STDOUT_FILENO, "", 1) != 1)
            abort();
        ndbisect_record("number", &(int64_t){thread * NUMBERS_PER_THREAD + op}, NDBISECT_INT64, 1);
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
    int file = count > 4 ? open(words[1], O_RDWR) : -1;
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (board == MAP_FAILED)
        return 2;
    cue_thread = strtol(words[3], NULL, 10);
    cue_op = strtol(words[4], NULL, 10);

    /* The second process is forked, and the third starts the program again. */
    int process = count > 5 ? 2 : 0;
    if (process == 0) {
        board->pids[0] = getpid();
        process = start_child(1);
    }
    if (process == 0 && start_child(2))
        return execl(words[0], words[0], words[1], words[2], words[3], words[4], "again", (char *)NULL);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, record, &board->wanted[process * THREADS + i]) != 0)
            return 2;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (process == strtol(words[2], NULL, 10))
        pause();
    while (wait(NULL) > 0) {
    }
    return 0;
}
