/* The control file of a launch, through which `ndbisect mark` reaches its processes. Each of them maps it, so
 * a mark is in force as soon as it is stored. Only its owner can open it, and it goes when the launch ends.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct control {
    _Atomic uint32_t marks; /* how many have been made, shifted above CONTROL_OPEN */
    char boot[60];          /* tells one machine's memory from another's */
};

enum {
    CONTROL_OPEN = 1, /* a region is open */
    CONTROL_SHIFT = 1
};

/* Whether the environment asks that nothing be recorded outside regions. */
bool control_starts_paused(void);

bool name_is_control(const char *name);
void control_create(const char *launch_path);

/* Async-signal-safe. */
void control_remove(const char *launch_path);

/* For a process of the launch, which counts as running for as long as it has the mapping. NULL on failure. */
const struct control *control_join(const char *launch_path);

/* For whoever marks. NULL with errno ENOENT or ESRCH if the launch has ended, EACCES if it is another user's,
 * and EREMOTE if it runs on another machine. */
struct control *control_open(const char *launch_path);
void control_close(const struct control *control);
