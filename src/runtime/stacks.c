#include "runtime/stacks.h"

#include "runtime/hooks_entry.h"
#include "util/shield.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
    /* The journal walks a renamed folder by recursion. */
    STACK_BYTES = 512 << 10,
    GUARD_BYTES = 4096,
    MOST_SPARE = 8,
    SMALL_THREAD_STACK = 256 << 10,
    HEADROOM = 64 << 10
};

static char *_Atomic spare[MOST_SPARE];

static char *take_stack(void)
{
    char *stack = NULL;
    for (int i = 0; i < MOST_SPARE; i++)
        if ((stack = atomic_exchange(&spare[i], NULL)))
            return stack;
    int saved_errno = errno;
    stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack != MAP_FAILED)
        mprotect(stack, GUARD_BYTES, PROT_NONE);
    errno = saved_errno;
    return stack == MAP_FAILED ? NULL : stack;
}

static void give_back(char *stack)
{
    for (int i = 0; i < MOST_SPARE; i++)
        if (atomic_compare_exchange_strong(&spare[i], &(char *){NULL}, stack))
            return;
    munmap(stack, STACK_BYTES);
}

/* Without the shield, a second handler would start again at the top of the alternate stack that we left. */
void run_aside(void (*work)(void *context), void *context)
{
    struct shield shield = shield_raise();
    char *stack = take_stack();
    if (stack) {
        call_on_stack(context, work, stack + STACK_BYTES);
        give_back(stack);
    } else {
        work(context);
    }
    shield_lower(shield);
}

/* The library's thread-local variables are cut from each thread's stack, and its hooks run there. */
const pthread_attr_t *stack_with_headroom(const pthread_attr_t *wanted, pthread_attr_t *room)
{
    void *lowest;
    size_t size;
    /* Unless the program brings the stack, glibc has its top at null. */
    if (!wanted || pthread_attr_getstack(wanted, &lowest, &size) != 0 || (uintptr_t)lowest + size != 0 ||
        size == 0 || size >= SMALL_THREAD_STACK)
        return wanted;
    *room = *wanted;
    return pthread_attr_setstacksize(room, size + HEADROOM) == 0 ? room : wanted;
}
