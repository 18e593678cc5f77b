/* What a series of studies adds up to. */
#pragma once

#include "explain/trials.h"

struct changes {
    struct lab *lab;
    size_t studied; /* the lab's first so many origins */
    struct levers levers;
};

/* Moves the origins of the lab's finding, so that `study->origin` is void afterwards. */
void changes_add(struct changes *changes, const struct study *study, const struct attempt *attempt);
void changes_conclude(const struct changes *changes);
