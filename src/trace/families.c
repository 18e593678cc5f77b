#include "trace/families.h"

#include "util/hash.h"

static uint64_t launch_key(const struct trace_file *file)
{
    const char *end = strstr(file->name, PROCESS_SEPARATOR);
    return hash_bytes(0, file->name,
                      end ? (size_t)(end - file->name) : strlen(file->name) - strlen(TRACE_SUFFIX));
}

static struct family *join(struct families *families, const struct trace_file *file)
{
    void **slot = map_slot(&families->by_launch, launch_key(file));
    if (!*slot)
        LIST_ADD(families->all, *slot = allocate(1, sizeof(struct family)));
    return *slot;
}

struct families families_find(const struct trace *trace)
{
    struct families families = {0};
    for (size_t i = 0; i < trace->launches.count; i++)
        join(&families, &trace->launches.items[i])->launch = &trace->launches.items[i];
    for (size_t i = 0; i < trace->processes.count; i++) {
        struct family *family = join(&families, &trace->processes.items[i]);
        LIST_ADD(family->processes, i);
        family->made_its_steps |= trace->processes.items[i].state.ending == ENDING_STEPS;
    }
    for (size_t i = 0; i < trace->aside.count; i++)
        join(&families, &trace->aside.items[i])->aside += !name_is_launch(trace->aside.items[i].name);
    return families;
}

void families_free(struct families *families)
{
    for (size_t i = 0; i < families->all.count; i++) {
        free(families->all.items[i]->processes.items);
        free(families->all.items[i]);
    }
    free(families->all.items);
    map_free(&families->by_launch);
}

const struct family *family_of(const struct families *families, const struct trace_file *file)
{
    static const struct family none;
    const struct family *family = map_get(&families->by_launch, launch_key(file));
    return family ? family : &none;
}
