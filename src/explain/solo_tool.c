/* The modules of src/explain/ndbisect_solo, built into the command so that an installation is two files. */
#include "explain/ndbisect_solo/solo_python.h"
#include "explain/solo.h"
#include "util/embed.h"
#include "util/hash.h"

#include <errno.h>
#include <sys/stat.h>

/* Its folder is first on the path, so the name must be one that no framework imports. */
#define PACKAGE "ndbisect_solo"

#define MODULES(X) \
    X(calls)       \
    X(for_tensorflow) X(for_torch) X(main) X(pieces) X(reference) X(replay) X(script) X(settings) X(trials)

#define INCLUDE(name) EMBED_TEXT(solo_source_##name, "src/explain/ndbisect_solo/" #name ".py");
MODULES(INCLUDE)

static const struct {
    const char *path, *source;
} files[] = {{"__main__.py", "from " PACKAGE ".main import main\n\nmain()\n"},
             {PACKAGE "/__init__.py", ""},
#define ROW(name) {PACKAGE "/" #name ".py", solo_source_##name},
             MODULES(ROW)};

bool solo_tool_unpack(struct arena *arena, const char *folder, struct error *error)
{
    mkdir(arena_format(arena, "%s/" PACKAGE, folder), 0700);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *path = arena_format(arena, "%s/%s", folder, files[i].path);
        FILE *file = fopen(path, "wxe");
        bool written = file && fputs(files[i].source, file) >= 0;
        if (!file || fclose(file) != 0 || !written)
            return FAIL(error, "cannot write %s: %s", path, strerror(errno));
    }
    return true;
}
