/* Adds to a captured op all that it takes to call it again: its arguments as JSON, the interpreter, and the
 * settings of the process. src/explain/ndbisect_solo/calls.py reads it. */
#pragma once

#include "runtime/probe.h"

#include <stdio.h>

struct call_note {
    FILE *json; /* the probe prints the members of one object here */
    struct op *op;
    char *text;
    size_t size;
    int saved_errno;
};

enum tensor_values {
    VALUES_UNUSED,   /* the op does not read them */
    VALUES_CAPTURED, /* they are an operand's, found by their digest */
    VALUES_INLINE    /* the trace has no such operand, so the note holds them */
};

/* False if the op is not being captured. */
bool call_note_begin(struct call_note *note, struct op *op, const char *name, const char *framework);
void call_note_end(struct call_note *note);

/* Each prints one JSON value. `traits` are words, and `obstacle` a noun phrase; neither is escaped. */
void call_note_tensor(struct call_note *note, const struct tensor_view *tensor, enum tensor_values values,
                      const char *traits);
void call_note_bytes(struct call_note *note, const void *bytes, size_t size);
void call_note_obstacle(struct call_note *note, const char *obstacle);

/* The program that runs this process's scripts. */
void call_note_interpreter(const char *path);
