/* What the pins do to a program. Each function leaves things as they are unless its pin is in force, and
 * keeps errno. A `caller` is the return address of a call into the C library. */
#pragma once

#include "runtime/pinned.h"

#include <dirent.h>
#include <stddef.h>

/* entropy.c. These three return whether they have put pinned numbers in the place of entropy. */
bool pin_bytes(void *bytes, size_t size, const void *caller);
bool pin_device(const char *path, int descriptor, const void *caller);
bool pin_random_device(unsigned *value, const void *caller);

/* The seed to use instead of one that may be the time or the pid. */
uint64_t pin_seed(uint64_t seed);
void pin_clock_start(void);

/* listings.c */
typedef struct dirent *folder_reader(DIR *folder);

struct dirent *pin_listing_next(DIR *folder, folder_reader *read);
void pin_listing_sort(struct dirent **entries, size_t count);
void pin_listing_forget(const DIR *folder);

/* The index of the next entry; NULL if the folder is not being sorted. */
size_t *pin_listing_position(DIR *folder, folder_reader *read);

/* memory.c. False if it has set a variable that takes effect only as a program starts. */
bool pin_memory_start(void);
void pin_memory_numpy(void *const *api);

/* settings.c: sets the variables that libraries read as they load. */
void pin_variables(void);

/* Puts all pins in force. */
void pins_apply(char **command);

/* python.c */
void pin_python_start(void);
