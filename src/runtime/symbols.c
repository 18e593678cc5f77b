#include "runtime/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The linker's names for the bounds of this library. */
extern const char __ehdr_start[] __attribute__((visibility("hidden"))),
    _end[] __attribute__((visibility("hidden")));

dlsym_function *symbols_real_dlsym(void)
{
    static dlsym_function *_Atomic real;
    if (!real)
        real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return real;
}

void *symbol_in(void *handle, const char *name)
{
    void *address = symbols_real_dlsym()(handle, name);
    if (!address)
        dlerror();
    return address;
}

const struct link_map *symbols_object_at(const void *address)
{
    /* dladdr1 also searches all of the library's symbols. */
    struct found_object found;
    if (glibc_find_object && glibc_find_object((uintptr_t)address, &found) == 0)
        return found.map;
    Dl_info info;
    struct link_map *object = NULL;
    return dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

bool symbol_is_ours(const void *address)
{
    return (uintptr_t)address >= (uintptr_t)__ehdr_start && (uintptr_t)address < (uintptr_t)_end;
}

static void *open_loaded(const char *path)
{
    void *handle = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        dlerror();
    return handle;
}

void *symbols_library_at(const void *address, const char **path)
{
    const struct link_map *object = symbols_object_at(address);
    if (!object)
        return NULL;
    *path = object->l_name;
    return open_loaded(object->l_name);
}

bool symbols_precede_ours(const void *caller)
{
    const struct link_map *object = symbols_object_at(caller),
                          *earlier = symbols_object_at(symbol_is_ours)->l_prev;
    while (earlier && earlier != object)
        earlier = earlier->l_prev;
    return earlier != NULL;
}

/* In a library and those that it needs. */
static void *symbol_under(const char *path, const char *name)
{
    void *handle = open_loaded(path);
    if (!handle)
        return NULL;
    void *address = symbol_in(handle, name);
    dlclose(handle);
    return address && !symbol_is_ours(address) ? address : NULL;
}

static const char *file_name(const void *address)
{
    const struct link_map *object = symbols_object_at(address);
    const char *slash = object ? strrchr(object->l_name, '/') : NULL;
    return slash ? slash + 1 : "";
}

/* As libcublas.so.12 and libcublas.so.13, between which the linker chooses by the symbol's version. */
static bool other_major_version(const void *a, const void *b)
{
    const char *left = file_name(a), *right = file_name(b), *suffix = strstr(left, ".so.");
    return suffix && strncmp(left, right, (size_t)(suffix - left) + strlen(".so.")) == 0 &&
           strcmp(left, right) != 0;
}

void *symbol_for_caller(const char *name, const void *caller)
{
    const struct link_map *object = symbols_object_at(caller);
    void *global = symbol_in(RTLD_NEXT, name), *own = object ? symbol_under(object->l_name, name) : NULL;
    return global && !(own && other_major_version(global, own)) ? global : own;
}

struct library_search {
    int index, wanted;
    char path[PATH_MAX];
};

static int copy_wanted_path(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct library_search *search = data;
    if (search->index++ != search->wanted)
        return 0;
    snprintf(search->path, sizeof search->path, "%s", info->dlpi_name);
    return 1;
}

/* dlopen cannot be called from inside dl_iterate_phdr. */
void *symbol_anywhere(const char *name, const void *except)
{
    struct library_search search = {.wanted = -1};
    dl_iterate_phdr(copy_wanted_path, &search);
    for (search.wanted = search.index - 1; search.wanted >= 0; search.wanted--) {
        search.index = 0;
        void *address = dl_iterate_phdr(copy_wanted_path, &search) ? symbol_under(search.path, name) : NULL;
        if (address && address != except)
            return address;
    }
    return NULL;
}
