#include "scopes.h"

#include "probes/python/cache.h"
#include "probes/python/intern.h"

#include <errno.h>
#include <stdio.h>

enum {
    MAX_DEPTH = 16,
    MAX_PATH_BYTES = 512
};

/* A scope that is too deep, or that there is no room to name, goes by the name of the one around it. */
static _Thread_local struct {
    uint64_t depth;
    const char *paths[MAX_DEPTH + 1];
} scopes;

static const char *current_path(void)
{
    return scopes.paths[scopes.depth < MAX_DEPTH ? scopes.depth : MAX_DEPTH];
}

void scope_begin(const char *name)
{
    const char *outer = current_path(), *path = NULL;
    if (++scopes.depth > MAX_DEPTH)
        return;
    if (name && *name && !intern_scarce()) {
        char text[MAX_PATH_BYTES];
        int saved_errno = errno;
        snprintf(text, sizeof text, "%s%s%s", outer ? outer : "", outer ? "." : "", name);
        errno = saved_errno;
        path = intern_text(text);
    }
    scopes.paths[scopes.depth] = path ? path : outer;
}

void scope_end(void)
{
    scopes.depth -= scopes.depth > 0;
}

const struct call_site *scope_apply(const struct call_site *site)
{
    const char *path = current_path();
    if (!path || (site && site->layer))
        return site;
    uint64_t key = cache_mix(cache_mix(CACHE_SCOPED_SITE, (uintptr_t)site), (uintptr_t)path);
    const struct call_site *scoped = cache_get(key);
    if (!scoped) {
        int saved_errno = errno;
        cache_put(key, scoped = site_in_layer(site, path));
        errno = saved_errno;
    }
    return scoped ? scoped : site;
}
