/* Records what runs inside a region that Inductor has compiled for the CPU: its generated kernels, and the
 * ops that it calls. They are evidence about the region, and no ops of their own. */
#pragma once

#include "probes/python/api.h"
#include "probes/pytorch/unit.h"

/* Both need the interpreter's lock, and enclose the call of `graph`, which is this thread's unit. The first
 * returns whether the graph is an optimizer's step. */
bool fused_enter(PyObject *graph);
void fused_leave(void);

/* For every op that the unit calls. */
void fused_start_op(const struct record *record, const struct torch_operator *op,
                    const struct value *arguments);

/* The unit that fused_start_op began for this record, or NULL. fused_end_op must follow. */
struct unit *fused_unit(const struct record *record);
void fused_end_op(void);
