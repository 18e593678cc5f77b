/* Holds the CPU backend's other threads at a node until what comes before it has been hashed. */
#pragma once

#include <stdatomic.h>

enum {
    /* The first thread gets further than one node ahead only in a build that leaves out barriers. */
    GATE_MEMORY = 64
};

/* One for each graph that is being computed; starts zeroed, and is never freed once it is registered. */
struct gate {
    struct gate *next;
    atomic_bool in_use;
    atomic_uint latest;
    const void *_Atomic released[GATE_MEMORY];
};

void gate_register(struct gate *gate);

/* For the first thread. */
void gate_start(struct gate *gate);
void gate_release(struct gate *gate, const void *node);
const void *gate_latest(const struct gate *gate);
void gate_stop(struct gate *gate);

/* For the others, which cannot tell whose graph they work on. Returns at once if no gate is in use. */
void gates_wait(const void *node);
