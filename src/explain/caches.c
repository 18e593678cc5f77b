#include "explain/caches.h"

#include "util/file_limit.h"
#include "util/hash.h"
#include "util/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define CACHES "compiler-caches"

/* A larger cache takes longer to copy than most programs do to compile. */
enum {
    MOST_FILES = 20000,
    MOST_BYTES = 512 << 20
};

typedef const char *default_place(struct arena *arena, const struct recipe *recipe);
static default_place inductor_default, home_directory;

static const struct cache {
    const char *variable, *name;
    default_place *otherwise; /* NULL if the variable is left unset */
    const char *within;       /* where the cache lies below the variable's folder, or NULL */
} caches[] = {
    {"TORCHINDUCTOR_CACHE_DIR", "torchinductor_copy", inductor_default},
    /* While this is unset, Inductor keeps Triton's kernels in its own cache. */
    {"TRITON_CACHE_DIR", "triton"},
    {"TRITON_HOME", "triton-home", home_directory, ".triton"},
    {"JAX_COMPILATION_CACHE_DIR", "jax"},
};

static const char *first_set(const struct recipe *recipe, const char *const *names, const char *otherwise)
{
    for (; *names; names++)
        if (recipe_variable(recipe, *names) && *recipe_variable(recipe, *names))
            return recipe_variable(recipe, *names);
    return otherwise;
}

static const char *inductor_default(struct arena *arena, const struct recipe *recipe)
{
    const struct passwd *user = getpwuid(getuid());
    return arena_format(arena, "%s/torchinductor_%s",
                        first_set(recipe, (const char *[]){"TMPDIR", "TEMP", "TMP", NULL}, "/tmp"),
                        first_set(recipe, (const char *[]){"LOGNAME", "USER", "LNAME", "USERNAME", NULL},
                                  user ? user->pw_name : ""));
}

static const char *home_directory(struct arena *arena, const struct recipe *recipe)
{
    (void)arena;
    return first_set(recipe, (const char *[]){"HOME", NULL}, "/");
}

static FTS *open_tree(const char *path)
{
    return fts_open((char *[]){(char *)path, NULL}, FTS_COMFOLLOW | FTS_PHYSICAL | FTS_NOCHDIR, NULL);
}

/* Inductor finds its precompiled headers in one place, wherever its cache is. */
static FTSENT *next_entry(FTS *tree)
{
    FTSENT *entry = tree ? fts_read(tree) : NULL;
    if (entry && entry->fts_info == FTS_D &&
        (strcmp(entry->fts_name, "precompiled_headers") == 0 || strcmp(entry->fts_name, CACHES) == 0) &&
        entry->fts_level > 0)
        fts_set(tree, entry, FTS_SKIP);
    return entry;
}

static void close_tree(FTS *tree)
{
    if (tree)
        fts_close(tree);
}

static bool is_small(const char *path)
{
    size_t files = 0;
    off_t bytes = 0;
    FTS *tree = open_tree(path);
    for (const FTSENT *entry; files <= MOST_FILES && bytes <= MOST_BYTES && (entry = next_entry(tree));
         files++)
        bytes += entry->fts_info == FTS_F ? entry->fts_statp->st_size : 0;
    close_tree(tree);
    return files <= MOST_FILES && bytes <= MOST_BYTES;
}

/* Half a file would be taken for a whole one. */
static void copy_file(const FTSENT *entry, const char *path)
{
    if (!within_file_limit((uint64_t)entry->fts_statp->st_size + 1))
        return;
    int from = open(entry->fts_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int to = from < 0 ? -1
                      : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             0600 | (entry->fts_statp->st_mode & 0100));
    ssize_t sent = 1;
    while (to >= 0 && sent > 0)
        sent = sendfile(to, from, NULL, MOST_BYTES);
    if (to >= 0 && (close(to) != 0 || sent < 0))
        unlink(path);
    if (from >= 0)
        close(from);
}

static void copy_tree(const char *from, const char *to)
{
    FTS *tree = is_small(from) ? open_tree(from) : NULL;
    for (const FTSENT *entry; (entry = next_entry(tree));) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%s", to, entry->fts_path + strlen(from)) >= (int)sizeof path)
            continue;
        if (entry->fts_info == FTS_D)
            mkdir(path, 0700);
        else if (entry->fts_info == FTS_F)
            copy_file(entry, path);
    }
    close_tree(tree);
}

const struct recipe *recipe_with_caches(struct arena *arena, const struct recipe *recipe, const char *folder)
{
    folder = arena_format(arena, "%s/" CACHES, folder);
    if (mkdir(folder, 0700) != 0 && errno != EEXIST)
        return recipe;
    for (const struct cache *cache = caches; cache < caches + COUNT_OF(caches); cache++) {
        const char *own = first_set(recipe, (const char *[]){cache->variable, NULL},
                                    cache->otherwise ? cache->otherwise(arena, recipe) : NULL);
        /* A bucket is shared with other machines, and no folder to copy. */
        if (!own || strstr(own, "://"))
            continue;
        const char *copy = arena_format(arena, "%s/%s", folder, cache->name),
                   *within = cache->within ? cache->within : ".";
        if (mkdir(copy, 0700) == 0)
            copy_tree(arena_format(arena, "%s/%s/%s", own[0] == '/' ? "" : recipe->directory, own, within),
                      arena_format(arena, "%s/%s", copy, within));
        recipe = recipe_with_variable(arena, recipe, cache->variable, copy);
    }
    return recipe;
}

void caches_use(struct arena *arena, const char *folder)
{
    char path[PATH_MAX];
    if (!realpath(folder, path))
        return;
    const struct recipe *recipe = recipe_with_caches(arena, recipe_here(arena, (char *[]){NULL}), path);
    for (const struct cache *cache = caches; cache < caches + COUNT_OF(caches); cache++)
        if (recipe_variable(recipe, cache->variable))
            setenv(cache->variable, recipe_variable(recipe, cache->variable), true);
}

size_t caches_count_files(struct arena *arena, const char *folder)
{
    size_t files = 0;
    FTS *tree = open_tree(arena_format(arena, "%s/" CACHES, folder));
    for (const FTSENT *entry; (entry = next_entry(tree));)
        files += entry->fts_info == FTS_F && entry->fts_statp->st_size > 0;
    close_tree(tree);
    return files;
}

void caches_remove(struct arena *arena, const char *folder)
{
    tree_remove(arena_format(arena, "%s/" CACHES, folder));
}
