/* The digests of a model's weights, each taken once. */
#pragma once

#include "digest/digest.h"
#include "probes/ggml/regions.h"

/* Whether it is a leaf in a buffer of weights, or a view of one. */
bool is_weight(struct ggml *ggml, const struct tensor *tensor);

/* Whether its buffer keeps it in another layout than the model's file does. */
bool is_repacked(const struct ggml *ggml, const struct tensor *tensor);

/* Of a weight in host memory, as the file has it. False if that is not known and cannot be read. */
bool weight_digest(const struct ggml *ggml, const struct tensor *tensor, const struct region *region,
                   int threads, struct digest *digest);

/* A node is about to write to the tensor. */
void weights_written(const struct ggml *ggml, const struct tensor *tensor);

void weights_forked(void);
