/* Asks the kernel whether memory can be read, where a load would crash. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096
};

/* By its number. The kernel reads the mask before it refuses the invalid request. Changes errno. */
static inline bool page_is_readable(uintptr_t page)
{
    return page &&
           (syscall(SYS_rt_sigprocmask, -1, page * PAGE_BYTES, NULL, sizeof(uint64_t)), errno == EINVAL);
}
