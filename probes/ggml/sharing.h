/* Shares hashing with the CPU backend's threads that wait at a gate, so that no thread starts or wakes. */
#pragma once

#include "digest/digest.h"
#include "probes/ggml/plan.h"

/* The caller does all that no other thread has begun. */
struct digest sharing_digest(const struct tensor_view *tensor, int threads);

/* The digest of each row, in `room`; NULL if the rows are not dense, or not worth sharing. */
const struct digest *sharing_rows(struct scratch *room, struct region whole, struct rows rows, int threads);

/* For a thread that waits. */
void sharing_help(void);

void sharing_forked(void);
