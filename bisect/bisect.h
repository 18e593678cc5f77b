/* Two traces in, a finding out. This library does no input or output of its own; docs/architecture.md has the
 * method. */
#pragma once

#include "bisect/finding.h"

struct bisect_options {
    double tolerance;                    /* 0 compares bits; more needs sketches in both traces */
    void (*progress)(const char *stage); /* may be NULL */
    bool overview;
    bool cut_short;        /* one run failed, so that it does less says nothing */
    uint32_t steps;        /* to compare, however the runs went on; 0 for all */
    struct window *window; /* see window.h; NULL for whole traces */
};

/* The traces must have been read with one pool. */
__attribute__((returns_nonnull)) struct finding *bisect(const struct trace *a, const struct trace *b,
                                                        const struct bisect_options *options);
