/* Threads of the library's own, which hash for a program whose pool of threads cannot be borrowed. */
#pragma once

#include "digest/digest.h"

enum {
    /* More could not read memory any faster. */
    MOST_HASHING_THREADS = 64
};

/* Hashes on up to `threads`, counting the caller, which waits for none that has not begun. If the helpers are
 * at another tensor, or cannot be started, it does all the work itself. Keeps errno. */
struct digest helpers_digest(const struct tensor_view *tensor, int threads);

void helpers_forked(void);
