/* The files of a trace, in a directory or in an archive. A path may lead through an archive:
 * `run.tar.gz/NAME` is a file of the one trace that it holds, and `runs.tar.gz/a/NAME` one of several. */
#pragma once

#include "util/error.h"
#include "util/memory.h"

#include <stdint.h>

struct stored_file {
    int descriptor;
    uint64_t start, size, on_disk;
    bool packed;
};

struct stored_listing {
    LIST(const char *) names;
    uint64_t packed_size; /* of its archive, or 0 */
};

/* The trace files in `path`, in the order of their names. Fails if there is none. It unpacks an archive,
 * which the functions below can then see into. */
bool stored_list(const char *path, struct arena *arena, struct stored_listing *listing, struct error *error);

/* Whether `path` is a directory or an archive, or a trace in one. */
bool stored_may_be_trace(const char *path);

bool stored_exists(const char *path);

/* Only a plain file will do: a stranger's folder may hold a pipe that nobody writes to. `flags` are open's.
 */
bool stored_open(const char *path, int flags, struct stored_file *file, struct error *error);
bool stored_read(const struct stored_file *file, void *data, size_t size, uint64_t offset);

/* What it has grown to. */
uint64_t stored_size_now(const struct stored_file *file);
void stored_close(const struct stored_file *file);

/* Drops what has been unpacked. */
void stored_forget(void);
