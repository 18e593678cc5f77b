/* Walks through a .tar.gz or .tar file, in the ustar, GNU or pax style. Private to src/trace. */
#pragma once

#include "util/error.h"

#include <limits.h>
#include <stdint.h>
#include <zlib.h>

enum member_kind {
    MEMBER_FILE,
    MEMBER_HARD_LINK,
    MEMBER_SYMBOLIC_LINK,
    MEMBER_SPARSE,
    MEMBER_OTHER
};

struct tar_member {
    enum member_kind kind;
    char name[PATH_MAX], link[PATH_MAX];
    uint64_t size;
};

/* Starts with the first four set, and the rest zeroed. */
struct tar {
    gzFile input;
    const char *path;
    struct error *error;
    uint64_t on_disk; /* less than its size, if the file is sparse */
    uint64_t position, next_header, members;
    bool ended; /* as it should */
};

/* False at the end, or if it fails. */
bool tar_next(struct tar *tar, struct tar_member *member);

/* The next bytes of the member. */
bool tar_read(struct tar *tar, void *data, size_t size);
