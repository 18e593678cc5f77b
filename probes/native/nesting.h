/* Keeps track of the library call that a thread is in, which a callback, an error handler or a signal handler
 * may leave by longjmp or an exception. A call is known by the place of its hook's return address. */
#pragma once

#include <stdbool.h>

/* In the function that the program called. */
#define RETURN_SLOT ((const void *const *)__builtin_dwarf_cfa() - 1)

enum nesting {
    NESTING_NONE,
    NESTING_INSIDE,
    NESTING_UNSURE /* in a signal handler, on another stack, or below code without unwind tables */
};

/* Where a new call stands to the watched one, which it abandons if that was left. Walks the stack if there is
 * one, so a library's own calls should be told apart first. Keeps errno. */
enum nesting nesting_of(const void *const *slot);

/* As call_inside, for a new call. One in doubt is not inside, so that it is recorded. */
bool nesting_encloses(const void *const *slot);

/* False if the thread has a watched call already. `abandon` may be NULL. */
bool nesting_watch(const void *const *slot, void (*abandon)(void));

/* A call that has returned may have been taken for left, by one on another stack. */
bool nesting_is_watched(const void *const *slot);

/* If the call is watched, takes the thread back to the depth of calls that it had before. */
void nesting_end(const void *const *slot);
