/* What a survey knows of one file. Private to src/trace. */
#pragma once

#include "trace/decode.h"
#include "trace/survey.h"

struct surveyed_block {
    uint64_t offset;
    uint32_t first, last;   /* sections */
    unsigned char *records; /* a copy, of a tail that may yet be emptied; or NULL */
    size_t size;
};

struct surveyed_file {
    LIST(struct surveyed_block) blocks;
    uint64_t first_order, end_order; /* later ops follow a lost one, and are not used */
    uint64_t order_count;            /* from the first to the last that is used */
};

static inline size_t section_of(const struct survey *survey, const struct surveyed_file *file, uint64_t order,
                                uint32_t step)
{
    return section_at(&survey->sectioning, survey->sectioning.by_order ? order - file->first_order : step);
}

static inline size_t section_of_inflow(const struct survey *survey, const struct surveyed_file *file,
                                       const struct inflow *inflow)
{
    return section_of(survey, file, inflow->order > file->first_order ? inflow->order : file->first_order,
                      inflow->step);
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
bool block_is_late(bool is_tail, const unsigned char *records, size_t size);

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
    bool has_sketches;
};

/* survey_file.c */
void survey_file(const struct survey *survey, size_t process, const struct stored_file *stored,
                 struct file_summary *summary);
void summary_free(struct file_summary *summary);
void surveyed_file_clear(struct surveyed_file *file);

enum {
    KNOWN_HASH_BITS = 11
};

/* Those of one pool's sites and forms, by their addresses; starts zeroed. */
struct known_hashes {
    struct known_hash {
        const void *of;
        uint64_t hash, with_stack;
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
