/* Signal handlers that interrupt the recorder, and stacks that have little room for it. */
#include "common.h"

#include <alloca.h>
#include <dirent.h>
#include <limits.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>

enum {
    INTERVAL_MICROSECONDS = 50,
    PAINT = 0x5A,
    STACK_BYTES = 64 << 10
};

double cblas_ddot(int count, const double *x, int x_step, const double *y, int y_step);
double cblas_dasum(int count, const double *x, int step);

static const double values[] = {3, -4};
static volatile sig_atomic_t handled, wanted, is_child;
static void (*volatile action)(void);
static sigjmp_buf restart;

static void arm(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, INTERVAL_MICROSECONDS + handled % 23}}, NULL);
}

static void handle(int number)
{
    (void)number;
    int saved_errno = errno;
    action();
    if (!is_child && ++handled < wanted)
        arm();
    errno = saved_errno;
}

static void work(int64_t number)
{
    mark("main", number);
    REQUIRE(cblas_ddot(2, values, 1, values, 1) == 25);
}

/* Prints how many marks the main line and the handler made. */
static void interrupt(void (*how)(void), int times)
{
    static volatile int64_t number;
    work(number++);
    action = how;
    wanted = times;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_RESTART}, NULL);
    if (sigsetjmp(restart, 1))
        handled++;
    if (handled < wanted)
        arm();
    while (handled < wanted && !is_child)
        work(number++);
    if (is_child) {
        marks("child", 3);
        _exit(0);
    }
    printf("%lld %d\n", (long long)number, (int)handled);
}

static void record(void)
{
    mark("handler", handled);
    REQUIRE(cblas_dasum(2, values, 1) == 7);
}

static void use_files(void)
{
    struct stat status;
    REQUIRE(close(open("log.tmp", O_WRONLY | O_CREAT | O_TRUNC, 0600)) == 0);
    REQUIRE(rename("log.tmp", "log") == 0 && close(open("log", O_RDONLY)) == 0);
    REQUIRE(stat("log", &status) == 0 && access("log", R_OK) == 0 && unlink("log") == 0);
}

/* The child returns into the op that was interrupted, and only once the parent has gone on. */
static void fork_and_return(void)
{
    if (fork() == 0) {
        is_child = 1;
        usleep(2000);
    }
}

static void leave(void)
{
    _exit(0);
}

static void jump(void)
{
    siglongjmp(restart, 1);
}

static void in_handler(const char *what)
{
    if (strcmp(what, "record") == 0)
        interrupt(record, 1500);
    if (strcmp(what, "files") == 0)
        interrupt(use_files, 300);
    if (strcmp(what, "fork") == 0)
        interrupt(fork_and_return, 100);
    if (strcmp(what, "_exit") == 0)
        interrupt(leave, 1);
    if (strcmp(what, "jump") == 0) {
        interrupt(jump, 1000);
        REQUIRE(cblas_dasum(2, values, 1) == 7);
    }
    for (int status; wait(&status) > 0;)
        REQUIRE(status == 0);
}

static pid_t victim;

static void as_a_crash_handler(int number)
{
    (void)number;
    use_files();
    kill(victim, SIGTERM);
    execl("./absent", "absent", (char *)NULL);
    _exit(0);
}

/* Prints how much of the alternate stack a handler took. */
static void alternate_stack(const char *unused)
{
    (void)unused;
    unsigned char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(stack, PAINT, STACK_BYTES);
    pid_t child = fork();
    if (child == 0) {
        if ((victim = fork()) == 0)
            pause();
        mark("main", 0);
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = as_a_crash_handler, .sa_flags = SA_ONSTACK},
                  NULL);
        raise(SIGUSR1);
    }
    wait_well(child);
    int untouched = 0;
    while (stack[untouched] == PAINT)
        untouched++;
    printf("%d\n", STACK_BYTES - untouched);
}

static void use_every_hook(void)
{
    marks("thread", MANY);
    REQUIRE(cblas_ddot(2, values, 1, values, 1) == 25);
    use_files();
    REQUIRE(close(open("data", O_RDONLY)) == 0 && closedir(fdopendir(open(".", O_RDONLY))) == 0);
}

static void *on_small_stack(void *taken)
{
    memset(alloca((size_t)taken + 1), 0, (size_t)taken + 1);
    use_every_hook();
    return NULL;
}

static void small_stack(const char *whose)
{
    pthread_t thread;
    pthread_attr_t attributes;
    if (strcmp(whose, "glibc's") == 0) {
        thread = start_thread(on_small_stack, (void *)8192, PTHREAD_STACK_MIN);
    } else {
        char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(mprotect(stack, STACK_BYTES / 2, PROT_NONE) == 0);
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stack + STACK_BYTES / 2, STACK_BYTES / 2);
        REQUIRE(pthread_create(&thread, &attributes, on_small_stack, NULL) == 0);
    }
    pthread_join(thread, NULL);
}

int main(int count, char **words)
{
    (void)count;
    return play((struct scene[]){{"in-handler", in_handler},
                                 {"alternate-stack", alternate_stack},
                                 {"small-stack", small_stack},
                                 {0}},
                words);
}
