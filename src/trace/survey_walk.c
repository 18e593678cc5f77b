/* Goes through the ops of a file without keeping them, and picks out the sites that two traces share. */
#include "trace/resumed.h"
#include "trace/surveyed.h"
#include "util/text.h"

enum {
    SAMPLED_OPS = 20000
};

struct walk {
    struct block_visitor visitor;
    op_visitor *visit;
    void *context;
    struct known_hashes known;
    LIST(struct surveyed_block) late;
};

static void walk_records(struct walk *walk, const unsigned char *records, size_t size)
{
    struct scratch_block scratch;
    scratch_decode(&scratch, records, size, 0);
    memset(&walk->known, 0, sizeof walk->known);
    for (size_t i = 0; i < scratch.file.ops.count && !walk->visitor.done; i++)
        walk->visitor.done = !walk->visit(walk->context, &scratch.file.ops.items[i]);
    scratch_free(&scratch);
}

static bool walk_block(void *context, const struct visited_block *block)
{
    struct walk *walk = context;
    if (block_is_late(block))
        LIST_ADD(walk->late, block_entry(block));
    else
        walk_records(walk, block->records, block->size);
    return true;
}

static void walk_file(struct walk *walk, const struct trace *trace, size_t process)
{
    const struct trace_file *known = &trace->processes.items[process];
    struct trace_file file = {known->name, known->state};
    struct trace words = {0};
    struct error ignored;
    struct stored_file stored;
    if (!survey_open(trace, process, &stored, &ignored))
        return;
    walk->visitor = (struct block_visitor){walk_block, walk};
    decode_blocks(&words, &file, &stored, &(struct read_meter){.visitor = &walk->visitor});
    stored_close(&stored);
    for (size_t i = 0; i < walk->late.count; i++) {
        walk_records(walk, walk->late.items[i].records, walk->late.items[i].size);
        free(walk->late.items[i].records);
    }
    free(walk->late.items);
    arena_free(&words.arena);
}

void trace_walk(const struct trace *trace, size_t process, op_visitor *visit, void *context)
{
    walk_file(&(struct walk){.visit = visit, .context = context}, trace, process);
}

struct sample {
    struct walk walk;
    const struct shared_sites *shared;
    struct map sites;
    size_t ops;
};

static bool take_site(void *context, const struct traced_op *op)
{
    struct sample *sample = context;
    map_increment(&sample->sites, site_fingerprint(op->info, sample->shared->by_stack, &sample->walk.known));
    return ++sample->ops < SAMPLED_OPS;
}

static bool has_other_code(const struct trace *trace, const struct trace *other)
{
    for (size_t i = 0;
         i < trace->processes.count && trace->processes.items[i].rank == trace->processes.items[0].rank;
         i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->notes.count; j++) {
            const char *key = process->notes.items[j].key;
            if ((starts_with(key, "source.") || starts_with(key, "build.") || starts_with(key, "probe.")) &&
                trace_note(trace, key) != trace_note(other, key))
                return true;
        }
    }
    return false;
}

bool traces_have_other_code(const struct trace *a, const struct trace *b)
{
    return has_other_code(a, b) && has_other_code(b, a);
}

void shared_sites_find(struct shared_sites *shared, const struct trace *a, const struct trace *b)
{
    const struct trace *traces[] = {a, b};
    const size_t trainers[] = {resumed_trainer(a), resumed_trainer(b)};
    if (trainers[0] == SIZE_MAX || trainers[1] == SIZE_MAX)
        return;
    shared->by_stack = !traces_have_other_code(a, b);
    struct sample *samples = allocate(2, sizeof *samples);
    for (int i = 0; i < 2; i++) {
        samples[i] = (struct sample){{.visit = take_site, .context = &samples[i]}, shared};
        walk_file(&samples[i].walk, traces[i], trainers[i]);
    }
    for (size_t i = 0; i < samples[0].sites.capacity; i++) {
        uint64_t key = samples[0].sites.entries[i].key;
        if (key && map_get(&samples[1].sites, key))
            map_increment(&shared->keys, key);
    }
    for (int i = 0; i < 2; i++)
        map_free(&samples[i].sites);
    free(samples);
}
