/* The pins that are in force in this process, and the numbers that stand in for its entropy. All of it works
 * without a trace, and before the library's constructor has run. */
#pragma once

#include "job/pins.h"

#include <stdint.h>

enum {
    ROLE_ENTRY_BYTES = 64
};

const struct pins *pinned(void);
bool pinned_at_all(void);

void pinned_start(char **command);

/* The same in every run for the same thread of the same process: made from the rank, and from the order in
 * which its ancestors started their children. */
uint64_t pinned_role(void);

/* This thread's next number for a purpose. Draws for one purpose do not move those for another. */
uint64_t pinned_draw(const char *purpose);

/* Gives a new thread a role that the one that started it has drawn. */
void pinned_take_role(uint64_t role);

/* Whether this is the child of a fork, and still the same program. */
bool pinned_forked(void);

/* The variable that gives a program that is about to be run its role; false if it needs none. Safe in the
 * child of a vfork. `present` is the value that it would get otherwise, or NULL. */
bool pinned_role_entry(char entry[ROLE_ENTRY_BYTES], const char *program, bool spawning, const char *present);
