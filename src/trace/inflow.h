/* A call by which something came into a process from outside. It is evidence for a cause, and never an op.
 * Traces store these numbers: only ever append. */
#pragma once

#include "trace/op.h"

enum inflow_kind {
    INFLOW_ENTROPY,
    INFLOW_DRAW,    /* from a generator that was seeded from entropy */
    INFLOW_SEED,    /* `value` is the seed */
    INFLOW_LISTING, /* of `size` names; `value` hashes them in any order, and `sequence` in theirs */
    INFLOW_FILE,    /* of `size` bytes, with the checksum `value` */
    INFLOW_SET,     /* an iteration over `size` strings in the order of their hashes */
    INFLOW_KIND_COUNT
};

enum inflow_flag {
    INFLOW_CLOCK = 1 << 0,    /* the seed is the time */
    INFLOW_PID = 1 << 1,      /* the seed is the process's id */
    INFLOW_LATE = 1 << 2,     /* the site is that of the first draw, and not of the seeding */
    INFLOW_GLOBAL = 1 << 3,   /* the generator is its module's own */
    INFLOW_FORKED = 1 << 4,   /* it was a fork that reseeded the generator */
    INFLOW_ARCHIVE = 1 << 5,  /* the listing is of an archive's members */
    INFLOW_SAMPLED = 1 << 6,  /* the checksum is of parts of the file */
    INFLOW_UNREAD = 1 << 7,   /* no checksum: `value` is the time of the file's last change */
    INFLOW_IN_CHILD = 1 << 8, /* a forked child that had no file of its own made the call */
};

struct inflow {
    enum inflow_kind kind;
    unsigned flags;
    const char *call;
    const char *path;             /* or NULL */
    const struct call_site *site; /* may be NULL in the process, but not once read */
    const struct call_site *made; /* where the generator was made or last seeded; the same */
    uint64_t size, value, sequence;
    uint64_t order; /* of the process's next op */
    uint32_t step;
    bool in_test;   /* set by the reader: a test made the call, and no fixture that tests share */
    uint32_t marks; /* of named regions, that the process had made */
};
