/* Keeps signal handlers and cancellation from a thread while it holds a lock or allocates: a handler may
 * record, fork, exit or never return. The preloaded library may use this. Shields nest, and keep errno. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

enum {
    /* glibc's own. `setuid` and its like send it to every thread, and wait for each under a lock. */
    SIGNAL_SET_IDS = 33
};

struct shield {
    uint64_t mask;
    int cancel_state;
};

static inline struct shield shield_raise(void)
{
    /* A fault while its signal is blocked would kill the program, whatever its handler. */
    const uint64_t blocked =
        ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL) |
          SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGNAL_SET_IDS));
    struct shield shield = {0};
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &shield.mask, sizeof blocked);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &shield.cancel_state);
    return shield;
}

static inline void shield_lower(struct shield shield)
{
    pthread_setcancelstate(shield.cancel_state, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &shield.mask, NULL, sizeof shield.mask);
}

static inline struct shield shield_lock(pthread_mutex_t *lock)
{
    struct shield shield = shield_raise();
    pthread_mutex_lock(lock);
    return shield;
}

static inline void shield_unlock(pthread_mutex_t *lock, struct shield shield)
{
    pthread_mutex_unlock(lock);
    shield_lower(shield);
}
