/* Names the ops to capture, in words that stay true when the program is run again; see docs/capture.md.
 * Nothing here allocates. */
#pragma once

#include "digest/tensor.h"
#include "trace/op.h"
#include "util/error.h"

enum {
    MAX_SELECTORS = 16,
    DEFAULT_CAPTURE_SIZE = 256 << 20
};

/* These end a value, so within one they are written as %XX. */
#define SELECTOR_RESERVED ",;%"

struct range {
    uint64_t first, last;
};

/* A NULL text fits any op. */
struct selector {
    const char *op, *node, *layer, *file, *shape;
    struct range line, step, rank;
    struct range nth;     /* from 1, among the ops of one process that fit the rest */
    struct range operand; /* those to save first; empty for the outputs */
};

struct selection {
    struct selector selectors[MAX_SELECTORS];
    int count;
};

static inline bool range_holds(struct range range, uint64_t value)
{
    return value >= range.first && value <= range.last;
}

/* Cuts `text` up, and points into it. */
bool selection_parse(char *text, struct selection *selection, struct error *error);

/* "4096", "64K", "256M", "2GiB" */
bool capture_size_parse(const char *text, uint64_t *bytes, struct error *error);

/* Whether an op's first tensor has the selector's shape. */
bool selector_fits_shape(const struct selector *selector, int ndim, const int64_t *shape);

/* Whether its names and its place in the program fit. */
bool selector_fits_op(const struct selector *selector, const struct op_info *info);
