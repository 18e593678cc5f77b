/* The files of the traces in an archive. They are unpacked into one temporary file that has no name, so a
 * member's name is never a path on this machine, and nothing stays behind however the command ends. Private
 * to src/trace. */
#pragma once

#include "trace/tar.h"
#include "util/map.h"
#include "util/memory.h"

struct archived {
    const char *name;
    enum member_kind kind; /* MEMBER_OTHER for a folder */
    uint64_t start, size;  /* in the spool */
};

struct archive {
    const char *path;
    const char *failure; /* or NULL */
    int spool;
    uint64_t packed_size, spool_size;
    LIST(struct archived *) members;
    struct map by_name;
    LIST(const char *) traces; /* their folders, each "" or with a slash at its end */
    const char *root;          /* the one of these that holds all others, or NULL */
    struct arena arena;
};

/* Never NULL: see its `failure`. */
struct archive *archive_unpack(const char *path);
void archive_free(struct archive *archive);

/* `name` is taken from the root, or else from the top. */
const struct archived *archive_find(const struct archive *archive, const char *name);

/* The folder that `name` means: one of the archive's `traces`, or NULL. */
const char *archive_trace(const struct archive *archive, const char *name, struct error *error);
