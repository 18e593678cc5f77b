/* The keys by which ops pair, in passes from the surest to the weakest. Private to align*.c. */
#pragma once

#include "bisect/run.h"

/* 0 leaves the op out of the pass. */
typedef uint64_t key_function(const struct event *event);

struct pass {
    key_function *key;
    bool equal_counts; /* pairs only keys that both runs have equally often, each on one thread */
    bool tentative;
    bool any_thread;   /* with equal_counts: on however many threads */
    bool of_two_calls; /* runs only between two named regions */
    bool after_edits;  /* runs only if the user's source files differ */
};

key_function key_lineage;

/* Each ends with a pass that has no key. */
extern const struct pass passes_by_token[], passes_by_content[], passes_by_position[];
