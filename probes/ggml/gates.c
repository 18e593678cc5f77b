#include "probes/ggml/gates.h"

#include "probes/ggml/sharing.h"

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    SPINS = 2000
};

static struct gate *_Atomic gates;

void gate_register(struct gate *gate)
{
    gate->next = gates;
    while (!atomic_compare_exchange_weak(&gates, &gate->next, gate)) {
    }
}

void gate_start(struct gate *gate)
{
    gate->in_use = true;
}

void gate_release(struct gate *gate, const void *node)
{
    unsigned slot = (gate->latest + 1) % GATE_MEMORY;
    atomic_store_explicit(&gate->released[slot], node, memory_order_release);
    atomic_store_explicit(&gate->latest, slot, memory_order_release);
}

const void *gate_latest(const struct gate *gate)
{
    return gate->released[gate->latest];
}

void gate_stop(struct gate *gate)
{
    gate->in_use = false;
    for (int i = 0; i < GATE_MEMORY; i++)
        atomic_store_explicit(&gate->released[i], NULL, memory_order_release);
}

static bool is_held(const void *node, bool look_back)
{
    bool any_in_use = false;
    for (const struct gate *gate = gates; gate; gate = gate->next) {
        if (gate_latest(gate) == node)
            return false;
        for (int i = 0; look_back && i < GATE_MEMORY; i++)
            if (gate->released[i] == node)
                return false;
        any_in_use |= gate->in_use;
    }
    return any_in_use;
}

void gates_wait(const void *node)
{
    for (int spins = 0; spins < SPINS; spins++) {
        if (!is_held(node, false))
            return;
        sharing_help();
        __builtin_ia32_pause();
    }
    while (is_held(node, true)) {
        sharing_help();
        sched_yield();
    }
}
