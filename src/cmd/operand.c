#include "cmd/operand.h"

#include "trace/stored.h"
#include "util/words.h"

enum {
    MOST_NAME_BYTES = 300
};

struct trace_operand operand_split(struct pool *pool, const char *word)
{
    for (size_t length = stored_may_be_trace(word) ? 0 : strlen(word); length-- > 1;)
        if (word[length] == ':' && stored_may_be_trace(pool_intern(pool, word, length)))
            return (struct trace_operand){pool_intern(pool, word, length), word + length + 1};
    return (struct trace_operand){word};
}

static const char *list_regions(struct arena *arena, const struct named_regions *regions)
{
    const char *list = NULL;
    for (size_t i = 0; i < regions->all.count; i++) {
        const struct named_region *region = &regions->all.items[i];
        if (list && strlen(list) + strlen(region->name) > MOST_NAME_BYTES)
            return arena_format(arena, "its regions are %s, and %zu more that `ndbisect show --json` lists",
                                list, regions->all.count - i);
        list = words_join(arena, list, ", ",
                          arena_format(arena, "'%s'%s", region->name, region->open ? " (open)" : ""));
    }
    return list ? arena_format(arena, "its regions are %s", list)
                : "it has none: `ndbisect mark` and ndbisect.region make them";
}

const struct named_region *operand_region(const struct trace *trace, const char *name, struct error *error)
{
    const struct named_region *region = named_region_called(trace, name);
    if (region && !region->open)
        return region;
    struct arena arena = {0};
    const char *list = list_regions(&arena, trace->regions);
    if (!region)
        error_set(error, "%s has no region '%s'; %s", trace->path, name, list);
    else if (region->marker->state.role == FILE_LAUNCH && region->marker->state.ending == ENDING_NONE)
        error_set(error, "the region '%s' of %s is still open: end it with `ndbisect mark --end`; %s", name,
                  trace->path, list);
    else
        error_set(error, "the region '%s' of %s is still open: its process has not come to its end; %s", name,
                  trace->path, list);
    arena_free(&arena);
    return NULL;
}
