#include "lines/lines.h"

#include "lines/binary.h"
#include "lines/frames.h"
#include "lines/source_text.h"
#include "notebook/notebook.h"
#include "trace/families.h"
#include "trace/writer.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

#include <inttypes.h>
#include <limits.h>

struct resolver {
    struct arena arena;
    struct map binaries; /* by module and build */
    LIST(struct binary *) opened;
    struct map known; /* the values of notes, by key */
    LIST(struct note) added;
    bool own;
};

static void resolver_free(struct resolver *resolver)
{
    for (size_t i = 0; i < resolver->opened.count; i++)
        binary_close(resolver->opened.items[i]);
    free(resolver->opened.items);
    free(resolver->added.items);
    map_free(&resolver->binaries);
    map_free(&resolver->known);
    arena_free(&resolver->arena);
}

static struct binary *binary_of(struct resolver *resolver, const struct code_address *address)
{
    static char missing;
    void **slot =
        map_slot(&resolver->binaries, hash_pointer(hash_pointer(0, address->module), address->build));
    if (!*slot && (*slot = binary_open(&resolver->arena, address->module, address->build, resolver->own)))
        LIST_ADD(resolver->opened, (struct binary *)*slot);
    *slot = *slot ? *slot : &missing;
    return *slot == &missing ? NULL : *slot;
}

static const char *known_note(const struct resolver *resolver, const char *key)
{
    return map_get(&resolver->known, hash_text(0, key));
}

static void add_note(struct resolver *resolver, const char *key, const char *value)
{
    *map_slot(&resolver->known, hash_text(0, key)) = (void *)value;
    if (value && *value)
        LIST_ADD(resolver->added, (struct note){key, value});
}

/* A file that was edited after the build is not what ran. */
static void note_source(struct resolver *resolver, const char *path, time_t built)
{
    const char *key = arena_format(&resolver->arena, "source.%s", path);
    struct source_text source;
    if (known_note(resolver, key) || frames_in_library(path))
        return;
    bool current = source_text_read(&resolver->arena, path, &source) && source.modified <= built;
    add_note(resolver, key, current ? arena_format(&resolver->arena, "%08lx", source.checksum) : "");
}

static const char *field(struct arena *arena, const char *text)
{
    return text ? arena_format(arena, "%.*s", (int)strcspn(text, "\t\n"), text) : "";
}

/* As the value of a "code." note; NULL if there is no telling. */
static const char *resolve(struct resolver *resolver, const struct code_address *address)
{
    struct arena *arena = &resolver->arena;
    const char *key = arena_format(arena, "code.%s+%" PRIx64, address->build, address->offset);
    const char *value = known_note(resolver, key);
    struct binary *binary = value ? NULL : binary_of(resolver, address);
    if (!binary)
        return value;
    struct frame frames[MAX_INLINED];
    for (int i = 0, count = binary_frames(binary, address->offset, frames); i < count; i++) {
        value = words_join(arena, value, "\n",
                           arena_format(arena, "%d\t%s\t%s", frames[i].line, field(arena, frames[i].file),
                                        field(arena, frames[i].function)));
        if (resolver->own && frames[i].file)
            note_source(resolver, frames[i].file, binary_modified(binary));
    }
    add_note(resolver, key, value);
    return value;
}

void lines_store(const char *launch_path)
{
    struct pool pool = {0};
    struct resolver resolver = {.own = true};
    struct trace *trace = trace_read_sites(launch_path, &pool);
    for (size_t i = 0; i < trace->native_sites.count; i++)
        for (int j = 0; j < trace->native_sites.items[i]->address_count; j++)
            resolve(&resolver, &trace->native_sites.items[i]->addresses[j]);
    /* If this fails, the lines are looked up when the trace is read. */
    struct writer *writer = resolver.added.count ? writer_reopen(launch_path) : NULL;
    if (writer) {
        writer_add_notes(writer, resolver.added.items, resolver.added.count);
        writer_free(writer);
    }
    resolver_free(&resolver);
    trace_free(trace);
    pool_free(&pool);
}

static const char *take_field(struct pool *pool, const char **at)
{
    size_t length = strcspn(*at, "\t\n");
    const char *text = length ? pool_intern(pool, *at, length) : NULL;
    *at += length + ((*at)[length] == '\t');
    return text;
}

static int parse_frames(struct pool *pool, const struct code_address *address, const char *at,
                        struct frame *frames)
{
    int count = 0;
    do {
        const char *number = take_field(pool, &at), *file = take_field(pool, &at);
        const char *function = take_field(pool, &at), *module = basename(address->module);
        long line = number && file ? strtol(number, NULL, 10) : 0;
        frames[count++] = line > 0 && line <= INT_MAX
                              ? (struct frame){file, function, (int)line}
                              : (struct frame){pool_intern(pool, module, strlen(module)), function,
                                               .offset = address->offset};
    } while (*at++ == '\n' && count < MAX_INLINED);
    return count;
}

static const struct call_site *resolve_site(struct resolver *resolver, struct pool *pool,
                                            const struct call_site *recorded)
{
    struct frame stack[CALL_SITE_MAX_ADDRESSES * MAX_INLINED];
    int count = 0;
    for (int i = 0; i < recorded->address_count; i++) {
        const char *value = resolve(resolver, &recorded->addresses[i]);
        count += parse_frames(pool, &recorded->addresses[i], value ? value : "", stack + count);
    }
    struct call_site site;
    memset(&site, 0, sizeof site);
    site.layer = recorded->layer;
    frames_select(stack, count, &site);
    return pool_intern(pool, &site, sizeof site);
}

/* A process gets its launch's checksums, beside those of its scripts. */
static void take_notes(struct resolver *resolver, struct trace *trace, const struct family *family)
{
    for (size_t i = 0; i < family->launch->notes.count; i++) {
        const struct trace_note *note = &family->launch->notes.items[i];
        if (starts_with(note->key, "code."))
            *map_slot(&resolver->known, hash_text(0, note->key)) = (void *)note->value;
        for (size_t j = 0; starts_with(note->key, "source.") && j < family->processes.count; j++)
            LIST_ADD(trace->processes.items[family->processes.items[j]].notes, *note);
    }
}

static void place_ops(struct trace *trace, const struct map *sites, struct trace_file *process)
{
    struct map placed = {0};
    for (size_t i = 0; i < process->ops.count; i++) {
        struct traced_op *op = &process->ops.items[i];
        if (op->info->site->address_count == 0)
            continue;
        void **slot = map_slot(&placed, (uintptr_t)op->info);
        if (!*slot) {
            struct op_info info;
            memcpy(&info, op->info, sizeof info);
            info.site = map_get(sites, (uintptr_t)info.site);
            *slot = (void *)pool_intern(trace->pool, &info, sizeof info);
        }
        op->info = *slot;
    }
    map_free(&placed);
}

static void place_inflows(const struct map *sites, struct trace_file *process)
{
    for (size_t i = 0; i < process->inflows.count; i++) {
        struct inflow *inflow = &process->inflows.items[i];
        if (inflow->site->address_count > 0)
            inflow->site = map_get(sites, (uintptr_t)inflow->site);
    }
}

void lines_apply(struct trace *trace)
{
    struct resolver resolver = {0};
    struct map sites = {0};
    cells_apply(trace);
    if (trace->native_sites.count == 0)
        return;
    struct families families = families_find(trace);
    for (size_t i = 0; i < trace->launches.count; i++)
        take_notes(&resolver, trace, family_of(&families, &trace->launches.items[i]));
    families_free(&families);
    for (size_t i = 0; i < trace->native_sites.count; i++) {
        const struct call_site *recorded = trace->native_sites.items[i];
        *map_slot(&sites, (uintptr_t)recorded) = (void *)resolve_site(&resolver, trace->pool, recorded);
    }
    for (size_t i = 0; i < trace->processes.count; i++) {
        place_ops(trace, &sites, &trace->processes.items[i]);
        place_inflows(&sites, &trace->processes.items[i]);
    }
    map_free(&sites);
    resolver_free(&resolver);
}
