/* Records a large array before, inside and after a parallel region, and in a forked child. Prints how many
 * threads read it after the region, then how many there are at each point. */
#define _GNU_SOURCE 1
#include <dirent.h>
#include <ndbisect.h>
#include <omp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    COUNT = 1 << 20,
    PAGE = 4096
};

static _Alignas(PAGE) uint32_t large[COUNT];
static atomic_int readers;

static int record(void)
{
    ndbisect_record("large", large, NDBISECT_UINT32, COUNT);
    DIR *tasks = opendir("/proc/self/task");
    int threads = -2;
    while (readdir(tasks))
        threads++;
    closedir(tasks);
    return threads;
}

static void note_reader(int number, siginfo_t *fault, void *context)
{
    static _Thread_local int seen;
    (void)number, (void)context;
    readers += !seen++;
    mprotect((char *)fault->si_addr - (uintptr_t)fault->si_addr % PAGE, PAGE, PROT_READ);
}

int main(void)
{
    omp_set_num_threads(3);
    for (uint32_t i = 0; i < COUNT; i++)
        large[i] = i * i;
    int before = record(), inside = 0, status = 1;
#pragma omp parallel
#pragma omp master
    inside = record();

    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = note_reader, .sa_flags = SA_SIGINFO}, NULL);
    mprotect(large, sizeof large, PROT_NONE);
    int after = record();
    mprotect(large, sizeof large, PROT_READ);
    if (fork() == 0)
        _exit(record());
    wait(&status);
    omp_set_num_threads(1);
    printf("readers %d\n%d %d %d %d %d\n", readers, before, inside, after, WEXITSTATUS(status), record());
}
