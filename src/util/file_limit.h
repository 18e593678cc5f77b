/* The limit on a file's size, which ends a process with SIGXFSZ if it writes past it. The preloaded library
 * may use this. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

/* Fails with EFBIG. */
static inline bool within_file_limit(uint64_t length)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && length > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    return true;
}
