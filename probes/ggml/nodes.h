/* Records one node: as one op for each token if it keeps the tokens of a batch apart, and otherwise as one.
 */
#pragma once

#include "probes/ggml/masks.h"
#include "probes/ggml/plan.h"
#include "runtime/probe.h"

/* Starts zeroed, and serves one node after another. */
struct recording {
    struct plan plan;
    struct masks masks;
    const char *backend;
    int threads;

    /* Of the node that has begun. They differ if the backend computes several with one kernel. */
    struct step *first, *last;
    struct op **ops;
    int64_t op_count;
    const char *gap;
    const struct tensor *mask;  /* NULL unless it is a part of an attention */
    const struct sight *sights; /* of its rows, if it has a mask */
    struct scratch op_room, gathered, row_digests;
};

/* Hashes the inputs. `fused` is NULL, or the node that the same kernel computes from this one. */
void node_begin(struct recording *recording, const struct tensor *node, const struct tensor *fused);

/* The same for a node whose inputs cannot be read; `gap` says why. */
void node_begin_blind(struct recording *recording, const struct tensor *node, const char *gap);

/* Both do nothing if no node has begun. `gap` is NULL, or why the output cannot be read. */
void node_end(struct recording *recording, const char *gap);
void node_discard(struct recording *recording);

/* operands.c: each adds an operand to every op of the node. */
void add_source(struct recording *recording, const struct step *step, int index);
void add_output(struct recording *recording);
void add_uncovered(struct recording *recording, const struct tensor *tensor, unsigned flags, const char *gap);
