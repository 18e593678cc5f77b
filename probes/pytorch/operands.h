/* Turns the arguments and results of a dispatcher call into a unit's operands. */
#pragma once

#include "probes/pytorch/unit.h"

/* TENSOR_FAKE if the op computes on any fake tensor, else TENSOR_WRAPPER if it takes a wrapper, else
 * TENSOR_REAL. */
enum tensor_sort operands_sort(const struct torch_operator *op, const struct value *arguments);

/* Whether any tensor among the arguments passes the test. */
bool operands_any(const struct torch_operator *op, const struct value *arguments,
                  bool (*test)(const struct tensor_impl *));

/* Whether the op makes a copy of this host tensor on a GPU. torch.tensor does that, below autograd, with a
 * buffer that it has just allocated and filled without an op. */
bool operands_upload(const struct torch_operator *op, const struct value *arguments,
                     const struct tensor_impl *buffer);

/* Settles the uses that depend on another argument. */
enum use operands_use(const struct torch_operator *op, const struct value *arguments, enum use use);

/* Then the op may run: see unit_run. */
void operands_add_arguments(struct unit *unit, const struct torch_operator *op,
                            const struct value *arguments);
void operands_add_results(struct unit *unit, const struct torch_operator *op, const struct value *results);

/* For a child with TRAIT_GPU_SCRATCH, whose results the unit may hand on. */
void operands_mark_scratch(struct unit *unit, const struct torch_operator *child,
                           const struct value *results);
