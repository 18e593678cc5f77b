/* The most that the reader takes from a file that may come from anyone; see docs/trace-format.md. */
#pragma once

#include "util/error.h"

#include <stdint.h>

enum {
    MOST_FILES = 1 << 18,
    MOST_NOTES = 1 << 20, /* in a file, without its marks */
    MOST_BLOCK_RECORDS = 1 << 22,
    MOST_OPERANDS = 1 << 20,
    MOST_OPEN_TESTS = 256, /* in a process */
    MOST_ANCESTORS_READ = 64,
    LONGEST_TEXT = 4096,
    LONGEST_NOTE_KEY = 8192,
    LONGEST_NOTE_VALUE = 1 << 20,
    /* No release's writer shrinks even a run of zeros more than 229 times. */
    MOST_GROWTH = 256,
    FREE_RECORD_MIB = 16,
    FREE_ARCHIVE_MIB = 256,
    FREE_PACKED_RECORD_MIB = 64,
    FREE_TENSOR_MIB = 256,
    MOST_MEMBERS = 1 << 20,
    MOST_STRETCHES = 1 << 22, /* a process's part in a region */
    /* Powers of two. */
    SHARED_NOTE_BITS = 22,
    ATTEMPT_FILE_BITS = 23,
    MARK_CHILD_BITS = 29
};

static inline uint64_t growth_limit(uint64_t stored, unsigned free_mib)
{
    return ((uint64_t)free_mib << 20) + MOST_GROWTH * stored;
}

struct trace;
bool files_within_ceilings(const struct trace *trace, struct error *error);
bool attempts_within_ceilings(const struct trace *trace, struct error *error);
bool regions_within_ceilings(const struct trace *trace, struct error *error);
