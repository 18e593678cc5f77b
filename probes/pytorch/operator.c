#include "probes/pytorch/operator.h"

#include "probes/pytorch/layout.h"
#include "probes/pytorch/rules.h"
#include "probes/pytorch/schema.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    BUCKETS = 2039 /* a prime, as schemas lie at regular distances */
};

struct entry {
    struct torch_operator op;
    const void *schema;
    size_t argument_bytes;
    struct entry *next;
    char names[];
};

static _Atomic(struct entry *) buckets[BUCKETS];

/* A FunctionSchema starts with its name, its overload's name, and the vector of its arguments. */
static const char *schema_name(const void *schema)
{
    return FIELD(char *, schema, 0);
}

static const char *schema_overload(const void *schema)
{
    return FIELD(char *, schema, torch.string_size);
}

static size_t schema_argument_bytes(const void *schema)
{
    const char *const *vector = &FIELD(const char *, schema, 2 * torch.string_size);
    return vector[1] - vector[0];
}

/* A library can be unloaded, and another operator's schema put at the same address. */
static bool describes(const struct entry *entry, const void *schema)
{
    if (entry->schema != schema || entry->op.traits & TRAIT_BUILT_IN)
        return entry->schema == schema;
    return entry->argument_bytes == schema_argument_bytes(schema) &&
           strcmp(entry->op.name, schema_name(schema)) == 0 &&
           strcmp(entry->op.overload, schema_overload(schema)) == 0;
}

/* The schema lies in the dispatcher's OperatorEntry, after a copy of the two names. */
static bool describe(struct torch_operator *op, const void *schema)
{
    const char *operator_entry = (const char *)schema - 2 * torch.string_size;
    const char *name = schema_name(operator_entry);
    if (!name || strcmp(name, op->name) != 0)
        return false;
    struct cxx_string description;
    torch.describe_operator(&description, operator_entry);
    bool understood = schema_describe(op, description.text);
    torch.free_string(&description);
    if (understood)
        rules_apply(op);
    return understood;
}

static struct entry *new_entry(const void *schema)
{
    size_t name_size = strlen(schema_name(schema)) + 1, overload_size = strlen(schema_overload(schema)) + 1;
    struct entry *entry = calloc(1, sizeof *entry + name_size + overload_size);
    if (!entry)
        return NULL;
    entry->schema = schema;
    entry->argument_bytes = schema_argument_bytes(schema);
    entry->op.name = memcpy(entry->names, schema_name(schema), name_size);
    entry->op.overload = memcpy(entry->names + name_size, schema_overload(schema), overload_size);
    if (describe(&entry->op, schema))
        return entry;
    free(entry);
    return NULL;
}

const struct torch_operator *operator_find(const void *schema)
{
    _Atomic(struct entry *) *bucket = &buckets[(uintptr_t)schema % BUCKETS];
    struct entry *first = atomic_load_explicit(bucket, memory_order_acquire);
    for (const struct entry *entry = first; entry; entry = entry->next)
        if (describes(entry, schema))
            return &entry->op;

    /* Two threads may both add it; either entry will do. */
    struct entry *entry = new_entry(schema);
    if (!entry)
        return NULL;
    entry->next = first;
    while (!atomic_compare_exchange_weak(bucket, &entry->next, entry))
        continue;
    return &entry->op;
}

int operator_argument(const struct torch_operator *op, const char *name)
{
    for (int i = 0; i < op->argument_count; i++)
        if (strcmp(op->arguments[i].name, name) == 0)
            return i;
    return -1;
}
