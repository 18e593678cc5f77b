/* Where in a file the ops of some positions lie, in memory that does not grow with the file. */
#include "trace/surveyed.h"

enum {
    LEAST_ENTRIES = 8
};

static bool join(struct surveyed_block *entry, const struct surveyed_block *next, uint64_t most_bytes)
{
    if (entry->end != next->offset || entry->records || next->records ||
        next->end - entry->offset > most_bytes)
        return false;
    entry->end = next->end;
    entry->has_inflows |= next->has_inflows;
    range_widen(&entry->positions, next->positions);
    range_widen(&entry->orders, next->orders);
    return true;
}

void index_add(struct surveyed_file *file, struct surveyed_block block, size_t most_entries)
{
    if (file->blocks.count && join(&file->blocks.items[file->blocks.count - 1], &block, file->entry_bytes))
        return;
    LIST_ADD(file->blocks, block);
    if (file->blocks.count <= most_entries + LEAST_ENTRIES + file->unjoinable)
        return;
    struct surveyed_block *entries = file->blocks.items;
    uint64_t twice_mean = 2 * (block.end / file->blocks.count);
    file->entry_bytes = twice_mean > file->entry_bytes ? twice_mean : file->entry_bytes + twice_mean / 2;
    size_t kept = 1;
    for (size_t i = 1; i < file->blocks.count; i++)
        if (!join(&entries[kept - 1], &entries[i], file->entry_bytes))
            entries[kept++] = entries[i];
    file->blocks.count = kept;
    file->unjoinable = kept > most_entries ? 2 * kept - most_entries : 0;
}

void surveyed_file_clear(struct surveyed_file *file)
{
    for (size_t i = 0; i < file->blocks.count; i++)
        free(file->blocks.items[i].records);
    free(file->blocks.items);
    *file = (struct surveyed_file){.first_order = file->first_order, .end_order = file->end_order};
}
