/* Spares the program's stacks, which may be as small as a signal handler's. */
#pragma once

#include <pthread.h>

/* Calls `work` on a stack of the library's own, behind a shield, and leaves errno as `work` does.
 * Async-signal-safe. No call site can be found from there. */
void run_aside(void (*work)(void *context), void *context);

/* The attributes to start a thread with: `wanted`, or a copy in `room` with a larger stack. */
const pthread_attr_t *stack_with_headroom(const pthread_attr_t *wanted, pthread_attr_t *room);
