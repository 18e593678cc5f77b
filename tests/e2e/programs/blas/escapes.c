/* Calls that are left or suspended from a callback, and what the program does after them. */
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#define I4(value) (&(int){value})
#define IS(name) (strcmp(words[1], name) == 0)

enum {
    STACK_BYTES = 1 << 18
};

void dgees_(const char *, const char *, int (*)(void), int *, double *, int *, int *, double *, double *,
            double *, int *, double *, int *, int *, int *, size_t, size_t);
double cblas_dasum(int count, const double *x, int step);

static sigjmp_buf escape;
static char stacks[2][STACK_BYTES];
static ucontext_t contexts[3];
static int (*selecting)(void);

static void solve(void)
{
    double a = 1, real, imaginary, vector, work[64];
    int count, flag, info;
    dgees_("N", "S", selecting, I4(1), &a, I4(1), &count, &real, &imaginary, &vector, I4(1), work, I4(64),
           &flag, &info, 1, 1);
}

static void add(void)
{
    cblas_dasum(2, (double[]){3, -4}, 1);
}

static void add_in_parallel(void)
{
#pragma omp parallel num_threads(2)
    add();
}

/* Leaves the stack that it passes over as it was. */
static void deeper(void (*work)(void))
{
    volatile char room[1 << 16];
    room[0] = 0;
    work();
    room[1] = room[0];
}

static void on_signal(int number)
{
    if (number == SIGUSR1)
        siglongjmp(escape, 1);
    add();
}

static int raise_to_leave(void)
{
    return raise(SIGUSR1);
}

static int raise_to_add(void)
{
    return raise(SIGUSR2);
}

static int add_inside(void)
{
    deeper(add);
    return 0;
}

/* Each callback is called twice. */
static int add_elsewhere(void)
{
    static int calls;
    return calls++ ? 0 : swapcontext(&contexts[1], &contexts[2]);
}

static void make_coroutine(int index, void (*work)(void), char *stack)
{
    getcontext(&contexts[index]);
    contexts[index].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    contexts[index].uc_link = &contexts[index - 1];
    makecontext(&contexts[index], work, 0);
}

int main(int count, char **words)
{
    (void)count;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal}, NULL);
    if (IS("lower-stack") || IS("higher-stack")) {
        selecting = add_elsewhere;
        make_coroutine(1, solve, stacks[IS("lower-stack")]);
        make_coroutine(2, add, stacks[IS("higher-stack")]);
        swapcontext(&contexts[0], &contexts[1]);
    } else {
        selecting = IS("callback") ? add_inside : IS("handler") ? raise_to_add : raise_to_leave;
        if (!sigsetjmp(escape, 1))
            solve();
    }
    deeper(IS("jump-to-region") ? add_in_parallel : add);
}
