/* Keeps a footprint beside its recipe. Only this machine reads the file, so it holds the structures as they
 * are. */
#include "explain/footprint.h"

#include "job/recipes.h"
#include "util/file_limit.h"
#include "util/hash.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

enum {
    STORED_BYTES = offsetof(struct file_use, path),
    FORMAT = 1 << 16 | STORED_BYTES,
    BLOCK_BYTES = 64 << 10,
    LARGEST_SUMMED = 16 << 20,
    ALL_SUMMED = 64 << 20
};

struct header {
    int64_t format, started, left_files;
    char run[RUN_VALUE_SIZE];
};

uint64_t file_checksum(const char *path)
{
    static char block[BLOCK_BYTES];
    FILE *file = S_ISREG(facts_at(path).mode) ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    uint64_t sum = 0;
    for (size_t count; (count = fread(block, 1, sizeof block, file)) > 0;)
        sum = hash_bytes(sum, block, count);
    sum = ferror(file) ? 0 : sum | 1;
    fclose(file);
    return sum;
}

bool files_equal(const char *a, const char *b)
{
    static char blocks[2][BLOCK_BYTES];
    FILE *files[] = {fopen(a, "re"), fopen(b, "re")};
    bool equal = files[0] && files[1];
    for (size_t count = 1; equal && count > 0;) {
        count = fread(blocks[0], 1, BLOCK_BYTES, files[0]);
        equal =
            fread(blocks[1], 1, BLOCK_BYTES, files[1]) == count && memcmp(blocks[0], blocks[1], count) == 0;
    }
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i])
            fclose(files[i]);
    return equal;
}

/* With a checksum, a file that is only touched or checked out again does not count as changed. */
static void add_checksums(struct footprint *footprint)
{
    uint64_t summed = 0;
    for (size_t i = 0; i < footprint->files.count; i++) {
        struct file_use *use = footprint->files.items[i];
        if (use->seen.touch == TOUCH_READ && !use->changed &&
            facts_same_version(&use->seen.facts, &use->after) && use->after.size <= LARGEST_SUMMED &&
            summed + use->after.size <= ALL_SUMMED) {
            use->checksum = file_checksum(use->path);
            summed += use->after.size;
        }
    }
}

static bool footprint_path(char path[PATH_MAX], const char *recipe)
{
    if (!recipe || !recipes_path(path, recipe))
        return false;
    stpcpy(path + strlen(path), RECIPE_FILES_SUFFIX);
    return true;
}

static void write_footprint(FILE *stream, const struct footprint *footprint)
{
    struct header header = {FORMAT, footprint->started, footprint->left_files};
    memcpy(header.run, footprint->run, sizeof header.run);
    fwrite(&header, sizeof header, 1, stream);
    fwrite(footprint->home, strlen(footprint->home) + 1, 1, stream);
    for (size_t i = 0; i < footprint->files.count; i++) {
        const struct file_use *use = footprint->files.items[i];
        if (use->changed || use->seen.facts.mode) {
            fwrite(use->path, strlen(use->path) + 1, 1, stream);
            fwrite(use, STORED_BYTES, 1, stream);
        }
    }
}

void footprint_save(struct footprint *footprint, const char *recipe)
{
    char path[PATH_MAX], *bytes = NULL;
    size_t size = 0;
    FILE *stream = !footprint->partial && footprint_path(path, recipe) ? open_memstream(&bytes, &size) : NULL;
    if (!stream)
        return;
    add_checksums(footprint);
    write_footprint(stream, footprint);
    bool fits = fclose(stream) == 0 && within_file_limit(size);
    int file = fits ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (file >= 0) {
        bool whole = write(file, bytes, size) == (ssize_t)size;
        if (close(file) != 0 || !whole)
            unlink(path);
    }
    free(bytes);
}

static struct footprint *read_footprint(FILE *stream)
{
    struct header header;
    struct footprint *footprint = NULL;
    char *path = NULL;
    size_t room = 0;
    if (fread(&header, sizeof header, 1, stream) == 1 && header.format == FORMAT &&
        getdelim(&path, &room, '\0', stream) > 0) {
        footprint = footprint_new(path);
        footprint->started = header.started;
        footprint->left_files = header.left_files;
        memcpy(footprint->run, header.run, sizeof header.run - 1);
    }
    while (footprint && getdelim(&path, &room, '\0', stream) > 0) {
        if (path[0] != '/' || strlen(path) >= PATH_MAX ||
            fread(footprint_add(footprint, path), STORED_BYTES, 1, stream) != 1) {
            footprint_free(footprint);
            footprint = NULL;
        }
    }
    free(path);
    return footprint;
}

struct footprint *footprint_load(const struct trace *trace)
{
    char path[PATH_MAX];
    if (!trace || !footprint_path(path, trace_note(trace, RECIPE_NOTE)))
        return NULL;
    struct file_facts facts = facts_at(path);
    bool trusted = S_ISREG(facts.mode) && facts.owner == geteuid() && !(facts.mode & (S_IWGRP | S_IWOTH));
    FILE *stream = trusted ? fopen(path, "re") : NULL;
    if (!stream)
        return NULL;
    struct footprint *footprint = read_footprint(stream);
    fclose(stream);
    return footprint;
}
