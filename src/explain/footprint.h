/* What one run did to files. It has full paths, so it is kept beside the recipe and never in the trace. */
#pragma once

#include "job/journal.h"
#include "trace/trace.h"

enum {
    RUN_VALUE_SIZE = 16
};

struct file_use {
    struct file_facts before, after, spare;
    /* The first sight of it as it was before the run; the facts are empty if there was none. */
    struct journal_record seen;
    uint64_t checksum; /* of what was read; 0 if unknown */
    bool touched;      /* the job may have changed it; else `before` is known only of a parent */
    bool written;      /* it was opened for writing */
    bool renamed;      /* the job made, removed or replaced its name */
    bool changed;
    bool replaced_by_other; /* as by an editor that saved it meanwhile */
    const char *path;
};

struct footprint {
    struct arena arena;
    LIST(struct file_use *) files; /* by path, so a folder precedes what is in it */
    struct map by_path;
    const char *home;         /* the job's working directory */
    char run[RUN_VALUE_SIZE]; /* what {run} stood for, or "" */
    int64_t started;          /* in nanoseconds */
    bool left_files;          /* it was not undone */
    /* These are not stored. */
    bool partial; /* the log was full */
    LIST(const char *) stores;
    LIST(pid_t) processes;
    const char *refusal; /* a clause on a file that could not be kept, or NULL */
};

/* footprint.c: from the journal's log, and the files as they are now. */
struct footprint *footprint_read(const struct journal *journal);

struct footprint *footprint_new(const char *home);
void footprint_free(struct footprint *footprint);
struct file_use *footprint_add(struct footprint *footprint, const char *path);

/* NULL if the run did nothing to it. */
struct file_use *footprint_find(const struct footprint *footprint, const char *path);

/* Empty if a folder on the way has become a link: that leads to files which are none of the run's. */
struct file_facts facts_now(const char *path);

static inline bool use_created(const struct file_use *use)
{
    return use->changed && !use->before.mode;
}

static inline bool facts_same_file(const struct file_facts *a, const struct file_facts *b)
{
    return a->mode && b->mode && a->device == b->device && a->inode == b->inode;
}

static inline bool facts_same_version(const struct file_facts *a, const struct file_facts *b)
{
    return a->mode && b->mode && a->size == b->size && a->modified == b->modified;
}

/* A few names for a message. */
struct names {
    const char *text;
    size_t count;
};

/* The path, from the job's working directory on if it lies there. */
const char *footprint_name(const struct footprint *footprint, const char *path);
void names_add(struct arena *arena, struct names *names, const char *name);

/* "a, b, c and 4 more" */
const char *names_text(struct arena *arena, const struct names *names);

/* footprint_store.c */
void footprint_save(struct footprint *footprint, const char *recipe);

/* NULL unless this user recorded the trace here, under the launcher. */
struct footprint *footprint_load(const struct trace *trace);

/* 0 if the file cannot be read. */
uint64_t file_checksum(const char *path);
bool files_equal(const char *a, const char *b);
