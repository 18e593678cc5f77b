/* What a survey knows of one file. Private to src/trace. */
#pragma once

#include "trace/decode.h"
#include "trace/survey.h"

/* A block, or several that follow one another. */
struct surveyed_block {
    uint64_t offset, end; /* in the file */
    struct range_of_run positions;
    unsigned char *records; /* a copy, of a tail that may yet be emptied; or NULL */
    size_t size;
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

/* survey_windows.c: gives the visitor the blocks that may hold these positions. False if it cannot. */
bool survey_reread(const struct survey *survey, size_t process, const struct ranges *positions,
                   struct block_visitor *visitor, struct error *error);

static inline uint64_t position_in(const struct survey *survey, const struct surveyed_file *file,
                                   uint64_t order, uint32_t step)
{
    return survey->sectioning.by_order ? order - file->first_order : step;
}

static inline uint64_t position_of_inflow(const struct survey *survey, const struct surveyed_file *file,
                                          const struct inflow *inflow)
{
    return position_in(survey, file, inflow->order > file->first_order ? inflow->order : file->first_order,
                       inflow->step);
}

/* Those of all its operands, as far as a digest is due. */
static inline unsigned op_flags(const struct traced_op *op)
{
    unsigned flags = 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        unsigned own = op->operands[i].form->flags;
        flags |= own & OPERAND_SHAPE_ONLY ? own & OPERAND_UNCOVERED : own;
    }
    return flags;
}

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
    uint64_t op_total, region_total;
    bool has_sketches, trains;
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

/* The orders that a file's ops have, in memory that grows only with the holes among them; starts zeroed. */
struct order_set {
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
