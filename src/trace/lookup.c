/* Small questions about a trace that has been read. */
#include "trace/decode.h"
#include "trace/names.h"
#include "util/hash.h"

#include <string.h>

enum {
    FEW_NOTES = 256
};

/* Of the notes that were read; more may be added behind them. */
struct note_index {
    size_t covered, count;
    struct trace_note last[]; /* of each key, sorted */
};

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct trace_note *)a)->key, ((const struct trace_note *)b)->key);
}

void notes_index(struct arena *arena, struct trace_file *file)
{
    if (file->notes.count <= FEW_NOTES)
        return;
    struct note_index *index =
        arena_allocate(arena, 1, sizeof *index + file->notes.count * sizeof *index->last);
    struct map seen = {0};
    for (size_t i = index->covered = file->notes.count; i-- > 0;)
        if (!map_increment(&seen, (uintptr_t)file->notes.items[i].key))
            index->last[index->count++] = file->notes.items[i];
    map_free(&seen);
    sort(index->last, index->count, sizeof *index->last, by_key);
    file->note_index = index;
}

const char *file_note(const struct trace_file *file, const char *key)
{
    const struct note_index *index = file->note_index;
    for (size_t i = file->notes.count; i-- > (index ? index->covered : 0);)
        if (strcmp(file->notes.items[i].key, key) == 0)
            return file->notes.items[i].value;
    const struct trace_note *note =
        index ? bsearch(&(struct trace_note){key}, index->last, index->count, sizeof *index->last, by_key)
              : NULL;
    return note ? note->value : NULL;
}

long long file_number(const struct trace_file *file, const char *key, long long otherwise)
{
    const char *value = file_note(file, key);
    return value ? strtoll(value, NULL, 10) : otherwise;
}

const char *trace_note(const struct trace *trace, const char *key)
{
    const char *value = NULL;
    for (size_t i = 0; i < trace->launches.count && !value; i++)
        value = file_note(&trace->launches.items[i], key);
    for (size_t i = 0; i < trace->processes.count && !value; i++)
        value = file_note(&trace->processes.items[i], key);
    return value;
}

uint64_t process_key(const struct trace_file *on_same_host, long long pid)
{
    return hash_mix(hash_pointer(0, file_note(on_same_host, "host")), (uint64_t)pid);
}

bool launch_owns(const struct trace_file *launch, const struct trace_file *process)
{
    return name_is_under_launch(process->name, launch->name);
}

const struct frame *site_location(const struct call_site *site)
{
    for (int i = 0; i < site->frame_count; i++)
        if (site->frames[i].user)
            return &site->frames[i];
    return site->frame_count > 0 ? &site->frames[0] : NULL;
}

bool operand_value(const struct operand *operand, double *value)
{
    const struct form *form = operand->form;
    if (form->count != 1 || !operand_hashed(operand) || form->role == ROLE_GENERATOR ||
        form->dtype == DTYPE_TEXT || form->dtype == DTYPE_UNKNOWN || form->dtype == DTYPE_COMPLEX32 ||
        form->dtype == DTYPE_COMPLEX64 || dtype_size(form->dtype) > sizeof operand->digest.low)
        return false;
    *value = dtype_value(form->dtype, &operand->digest.low);
    return true;
}
