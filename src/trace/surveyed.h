/* What a survey knows of one file. Private to src/trace. */
#pragma once

#include "trace/decode.h"
#include "trace/mpi_calls.h"
#include "trace/survey.h"

/* A block, or several that follow one another. */
struct surveyed_block {
    uint64_t offset, end;                  /* in the file */
    struct range_of_run positions, orders; /* the latter from the process's first */
    unsigned char *records;                /* a copy, of a tail that may yet be emptied; or NULL */
    size_t size;
    bool has_inflows;
};

struct surveyed_file {
    LIST(struct surveyed_block) blocks;
    uint64_t entry_bytes;            /* up to which blocks share an entry */
    size_t unjoinable;               /* entries allowed for blocks that have others between them */
    uint64_t first_order, end_order; /* later ops follow a lost one, and are not used */
};

/* survey_index.c: takes over the block's copy of its records. */
void index_add(struct surveyed_file *file, struct surveyed_block block, size_t most_entries);
void surveyed_file_clear(struct surveyed_file *file);

/* Goes along with the ops of a file, and gives each its position. */
struct placing {
    const struct survey *survey;
    const struct surveyed_file *file;
    uint64_t round;
};

static inline uint64_t place_op(struct placing *placing, const struct traced_op *op)
{
    const struct sectioning *sectioning = &placing->survey->sectioning;
    if (!sectioning->by_round)
        return sectioning->by_order ? op->order - placing->file->first_order : op->step;
    uint64_t round = placing->round;
    placing->round += mpi_call_ends_round(op);
    return round;
}

/* An inflow is in the round in which its block begins, so this comes before the block's ops. */
static inline uint64_t place_inflow(const struct placing *placing, const struct inflow *inflow)
{
    const struct sectioning *sectioning = &placing->survey->sectioning;
    uint64_t first = placing->file->first_order;
    return sectioning->by_round    ? placing->round
           : !sectioning->by_order ? inflow->step
           : inflow->order > first ? inflow->order - first
                                   : 0;
}

/* The blocks that may hold ops at these positions with these orders; NULL stands for any. */
struct block_choice {
    const struct ranges *positions, *orders;
    bool inflows; /* and all that hold an inflow */
};

/* survey_windows.c: gives the visitor those blocks, and keeps `placing` at their rounds. False if it cannot.
 */
bool survey_reread(struct placing *placing, const struct block_choice *choice, struct block_visitor *visitor,
                   struct error *error);

/* survey_messages.c */
void traffic_add(struct traffic *traffic, const struct traced_op *op, int rank, uint64_t position);
void traffic_join(struct traffic *all, const struct traffic *of_process);

/* One block, decoded with a pool of its own, so that any thread can do it. */
struct scratch_block {
    struct pool pool;
    struct trace trace;
    struct trace_file file;
};

/* False if the records are malformed; the ops before that are there. Free it in any case. */
bool scratch_decode(struct scratch_block *scratch, const unsigned char *records, size_t size,
                    uint32_t step_offset);
void scratch_free(struct scratch_block *scratch);

void offset_steps(struct trace_file *file, uint32_t offset);

/* Whether it is a tail whose records follow those of blocks further on. */
bool block_is_late(const struct visited_block *block);

/* It has a copy of a tail's records. */
struct surveyed_block block_entry(const struct visited_block *block);

bool survey_open(const struct trace *trace, size_t process, struct stored_file *stored, struct error *error);

/* One file's part in a survey. */
struct file_summary {
    struct trace_file file; /* its state and damage */
    struct section *sections;
    struct exports {
        uint64_t all, shared;
    } * exports; /* for each section, hashes of what was handed to the program, in order */
    struct arena arena;
    const char *gap_op, *gap_reason;
    uint32_t last_step;
    uint64_t op_total, region_total, order_count;
    struct traffic traffic;
    bool has_sketches, trains, has_framework;
};

/* survey_file.c */
void survey_file(const struct survey *survey, size_t process, const struct stored_file *stored,
                 struct file_summary *summary);
void summary_free(struct file_summary *summary);

enum {
    KNOWN_HASH_BITS = 11
};

/* Those of one pool's sites and forms, by their addresses; starts zeroed. */
struct known_hashes {
    struct known_hash {
        const void *of;
        uint64_t hash, with_stack, name;
        enum {
            UNASKED,
            SHARED,
            EXTRA
        } standing; /* of a site */
    } slots[1 << KNOWN_HASH_BITS];
};

/* fingerprints.c: the same for equal ops of any two traces. */
uint64_t op_fingerprint(const struct traced_op *op, struct known_hashes *known);
uint64_t site_fingerprint(const struct op_info *info, bool with_stack, struct known_hashes *known);
uint64_t name_fingerprint(const struct op_info *info, struct known_hashes *known);
bool site_is_shared(const struct op_info *info, const struct shared_sites *shared,
                    struct known_hashes *known);

/* The orders that a file's ops have, in memory that grows only with the holes among them. */
struct order_set {
    uint64_t ceiling; /* orders from there on are only counted; the rest starts zeroed */
    struct map chunks;
    struct order_chunk *last;
    uint64_t last_key;
    uint64_t count, highest, first_repeat;
    bool repeats;
};

void order_set_add(struct order_set *set, uint64_t order);

/* How many orders from 0 on it has once each. */
uint64_t order_set_unbroken(const struct order_set *set);
void order_set_free(struct order_set *set);
