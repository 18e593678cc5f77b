/* Call sites in compiled code, for probes that need more than call_site_here. */
#pragma once

#include "probes/native/nesting.h"
#include "trace/op.h"

/* The site of a function that this thread is about to have run, such as the body of an OpenMP region: its
 * first line, then the thread's callers. Valid for the life of the process; NULL if none is the user's. */
const struct call_site *native_site_at(const void *function);

/* As call_site_here, but a return address in the user's compiled code comes before a script that called it.
 */
const struct call_site *native_site_first(const void *caller);

/* Whether this thread is below a hook whose return address lies at `slot`. Keeps errno. */
enum nesting native_nesting_in(const void *const *slot);
