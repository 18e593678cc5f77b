#include "explain/footprint.h"

#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

enum {
    MOST_NAMES = 3
};

struct reading {
    struct footprint *footprint;
    struct map made;      /* the inodes that the run made */
    struct map processes; /* by pid */
    LIST(const struct journal_entry *) temporaries;
    struct map unremoved; /* the paths of those that no call was seen to remove */
};

struct footprint *footprint_new(const char *home)
{
    struct footprint *footprint = allocate(1, sizeof *footprint);
    footprint->home = arena_format(&footprint->arena, "%s", home);
    return footprint;
}

void footprint_free(struct footprint *footprint)
{
    if (!footprint)
        return;
    free(footprint->files.items);
    free(footprint->stores.items);
    free(footprint->processes.items);
    map_free(&footprint->by_path);
    arena_free(&footprint->arena);
    free(footprint);
}

struct file_use *footprint_find(const struct footprint *footprint, const char *path)
{
    return footprint ? map_get(&footprint->by_path, hash_text(0, path)) : NULL;
}

struct file_use *footprint_add(struct footprint *footprint, const char *path)
{
    void **slot = map_slot(&footprint->by_path, hash_text(0, path));
    if (!*slot) {
        struct file_use *use = *slot = arena_allocate(&footprint->arena, 1, sizeof *use);
        use->path = arena_format(&footprint->arena, "%s", path);
        LIST_ADD(footprint->files, use);
    }
    return *slot;
}

const char *footprint_name(const struct footprint *footprint, const char *path)
{
    const char *rest = path_below(path, footprint->home);
    return !rest ? path : *rest ? rest + 1 : ".";
}

void names_add(struct arena *arena, struct names *names, const char *name)
{
    if (names->count++ < MOST_NAMES)
        names->text = words_join(arena, names->text, ", ", arena_format(arena, "%s", name));
}

const char *names_text(struct arena *arena, const struct names *names)
{
    return names->count > MOST_NAMES ? arena_format(arena, "%s and %s more", names->text,
                                                    words_number(arena, names->count - MOST_NAMES))
                                     : names->text;
}

static uint64_t inode_key(const struct file_facts *facts)
{
    return hash_mix(facts->device, facts->inode);
}

static bool was_made(const struct reading *reading, const struct file_facts *facts)
{
    return facts->mode && map_get(&reading->made, inode_key(facts));
}

static bool parent_is_new(const struct footprint *footprint, const char *path)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(strrchr(path, '/') - path), path);
    const struct file_use *use = footprint_find(footprint, parent);
    return use && use->touched && !S_ISDIR(use->before.mode);
}

/* A file of the run's own at a name that is new to the log got there by a rename that was not seen. */
static struct file_use *touch(struct reading *reading, const char *path, const struct file_facts *facts)
{
    struct file_use *use = footprint_add(reading->footprint, path);
    if (use->touched)
        return use;
    use->touched = true;
    if (parent_is_new(reading->footprint, path))
        use->before = (struct file_facts){0};
    else if (!use->before.mode)
        use->before = was_made(reading, facts) ? use->spare : *facts;
    return use;
}

static void take_sight(struct reading *reading, const struct journal_entry *entry)
{
    const struct journal_record *record = &entry->record;
    if (!record->facts.mode || was_made(reading, &record->facts))
        return;
    struct file_use *use = footprint_add(reading->footprint, entry->path);
    if ((!use->seen.facts.mode || (use->seen.touch == TOUCH_LOOK && record->touch == TOUCH_READ)) &&
        (!use->touched || facts_same_version(&use->before, &record->facts)))
        use->seen = *record;
}

static void take_making(struct reading *reading, const struct journal_entry *entry)
{
    map_increment(&reading->made, inode_key(&entry->record.facts));
    if (!starts_with(strrchr(entry->path, '/'), "/.tmp") || !S_ISREG(entry->record.facts.mode))
        return;
    map_increment(&reading->unremoved, hash_text(0, entry->path));
    LIST_ADD(reading->temporaries,
             arena_copy(&reading->footprint->arena, entry, sizeof entry->record + entry->record.length + 1));
}

static void take_store(struct footprint *footprint, const char *path)
{
    if (!LIST_HAS_TEXT(footprint->stores, path))
        LIST_ADD(footprint->stores, arena_format(&footprint->arena, "%s", path));
}

static void take(struct reading *reading, const struct journal_entry *entry)
{
    struct footprint *footprint = reading->footprint;
    const struct journal_record *record = &entry->record;
    struct file_use *use;
    if (map_increment(&reading->processes, (uint64_t)record->pid) == 0)
        LIST_ADD(footprint->processes, record->pid);
    switch (record->touch) {
    case TOUCH_READ:
    case TOUCH_LOOK:
        take_sight(reading, entry);
        break;
    case TOUCH_NAME:
        if (map_get(&reading->unremoved, hash_text(0, entry->path)))
            *map_slot(&reading->unremoved, hash_text(0, entry->path)) = NULL;
        /* fall through */
    case TOUCH_WRITE:
    case TOUCH_ATTRIBUTES:
        use = touch(reading, entry->path, &record->facts);
        use->written |= record->touch == TOUCH_WRITE;
        use->renamed |= record->touch == TOUCH_NAME;
        break;
    case TOUCH_PARENT:
        use = footprint_add(footprint, entry->path);
        if (!use->touched && !use->before.mode)
            use->before = record->facts;
        break;
    case TOUCH_SPARE:
        use = footprint_add(footprint, entry->path);
        if (!use->spare.mode && !was_made(reading, &record->facts))
            use->spare = record->facts;
        break;
    case TOUCH_MADE:
        take_making(reading, entry);
        break;
    case TOUCH_REFUSED:
        footprint->refusal =
            arena_format(&footprint->arena, "%s could not be kept (%s)",
                         footprint_name(footprint, entry->path), strerror((int)record->order));
        break;
    default:
        take_store(footprint, entry->path);
    }
}

/* A record that a full disk cut short is passed over. */
static bool next_entry(FILE *log, struct journal_entry *entry)
{
    for (struct journal_record *record = &entry->record; fread(record, sizeof *record, 1, log) == 1;) {
        size_t read = 0;
        if (record->magic == JOURNAL_MAGIC && record->touch < TOUCH_KINDS && record->length < PATH_MAX)
            read = fread(entry->path, 1, record->length, log);
        entry->path[read] = '\0';
        if (entry->path[0] == '/' && strlen(entry->path) == record->length)
            return true;
        fseek(log, 1 - (long)(sizeof *record + read), SEEK_CUR);
    }
    return false;
}

static void find_unseen_renames(struct reading *reading)
{
    struct map inodes = {0}, folders = {0};
    struct arena *arena = &reading->footprint->arena;
    for (size_t i = 0; i < reading->temporaries.count; i++)
        if (map_get(&reading->unremoved, hash_text(0, reading->temporaries.items[i]->path)))
            map_increment(&inodes, inode_key(&reading->temporaries.items[i]->record.facts));
    for (size_t i = 0; inodes.count > 0 && i < reading->temporaries.count; i++) {
        const char *temporary = reading->temporaries.items[i]->path;
        const char *folder =
            arena_format(arena, "%.*s", (int)(strrchr(temporary, '/') + 1 - temporary), temporary);
        DIR *directory = map_increment(&folders, hash_text(0, folder)) == 0 ? opendir(folder) : NULL;
        for (const struct dirent *entry; directory && (entry = readdir(directory));) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s%s", folder, entry->d_name);
            struct file_facts facts = facts_at(path);
            if (S_ISREG(facts.mode) && map_get(&inodes, inode_key(&facts)))
                touch(reading, path, &facts);
        }
        if (directory)
            closedir(directory);
    }
    map_free(&inodes);
    map_free(&folders);
}

struct file_facts facts_now(const char *path)
{
    char resolved[PATH_MAX];
    bool direct = path_resolve(AT_FDCWD, path, false, resolved) && strcmp(resolved, path) == 0;
    return direct ? facts_at(path) : (struct file_facts){0};
}

static bool has_changed(const struct journal *journal, const struct file_use *use)
{
    char copy[PATH_MAX];
    if (use->before.mode != use->after.mode)
        return true;
    if (!use->before.mode || S_ISDIR(use->before.mode))
        return false;
    if (!facts_same_file(&use->before, &use->after) || !facts_same_version(&use->before, &use->after))
        return true;
    /* The time of a change is coarse, and a program can set it. */
    return kept_path(copy, journal->folder, KEPT_COPY, &use->before) && S_ISREG(facts_at(copy).mode) &&
           !files_equal(copy, use->path);
}

static int by_path(const void *a, const void *b)
{
    return strcmp((*(struct file_use *const *)a)->path, (*(struct file_use *const *)b)->path);
}

struct footprint *footprint_read(const struct journal *journal)
{
    struct footprint *footprint = footprint_new(journal->home);
    struct reading reading = {footprint};
    struct journal_entry entry;
    footprint->started =
        facts_at(arena_format(&footprint->arena, "%s/" JOURNAL_SCOPE, journal->folder)).modified;
    FILE *log = fopen(arena_format(&footprint->arena, "%s/" JOURNAL_LOG, journal->folder), "re");
    while (log && next_entry(log, &entry))
        take(&reading, &entry);
    footprint->partial = log && !journal->keeps && ftell(log) >= JOURNAL_LONGEST_RECORDING;
    if (log)
        fclose(log);
    find_unseen_renames(&reading);
    LIST_SORT(footprint->files, by_path);
    for (size_t i = 0; i < footprint->files.count; i++) {
        struct file_use *use = footprint->files.items[i];
        use->after = use->touched ? facts_now(use->path) : facts_at(use->path);
        use->changed = use->touched && has_changed(journal, use);
        use->replaced_by_other = use->changed && !use->renamed && S_ISREG(use->before.mode) &&
                                 S_ISREG(use->after.mode) && !facts_same_file(&use->before, &use->after) &&
                                 !was_made(&reading, &use->after);
    }
    map_free(&reading.made);
    map_free(&reading.processes);
    map_free(&reading.unremoved);
    free(reading.temporaries.items);
    return footprint;
}
