#include "probes/tensorflow/inspect.h"

#include "runtime/symbols.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

struct library_search {
    int skip;
    char path[PATH_MAX];
};

static int match_library(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    struct library_search *search = data;
    if (!strstr(library->dlpi_name, "/libtensorflow") || search->skip-- > 0)
        return 0;
    snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

/* One library per walk, since dlopen must not be called while the walk holds the loader's lock. */
void *find_symbol(const char *name)
{
    for (int index = 0;; index++) {
        struct library_search search = {.skip = index};
        if (!dl_iterate_phdr(match_library, &search))
            return symbol_in(RTLD_NEXT, name);
        void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!library)
            continue;
        void *symbol = symbol_in(library, name);
        dlclose(library);
        if (symbol)
            return symbol;
    }
}

void *find_original(const char *name)
{
    void *symbol = symbol_in(RTLD_NEXT, name);
    symbol = symbol ? symbol : find_symbol(name);
    return symbol ? symbol : symbol_anywhere(name, NULL);
}

bool find_symbol_name(const void *address, const char *prefix, char *name, size_t size)
{
    Dl_info unused;
    struct link_map *library;
    if (!dladdr1(address, &unused, (void **)&library, RTLD_DL_LINKMAP))
        return false;
    const char *names = NULL;
    size_t names_size = 0;
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            names = (const char *)entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRSZ)
            names_size = entry->d_un.d_val;
    }
    const char *found = is_readable(names, 1) ? memmem(names, names_size, prefix, strlen(prefix)) : NULL;
    if (found)
        snprintf(name, size, "%s", found);
    return found;
}

/* The kernel answers EFAULT where a load would crash. */
bool is_readable(const void *address, size_t size)
{
    int ends[2];
    if (!address || size > PIPE_BUF || pipe2(ends, O_CLOEXEC) != 0)
        return false;
    bool readable = write(ends[1], address, size) == (ssize_t)size;
    close(ends[0]);
    close(ends[1]);
    return readable;
}

bool is_string(const void *address)
{
    const struct cxx_string *string = address;
    if (!is_readable(string, sizeof *string))
        return false;
    size_t capacity = string->data == string->local ? sizeof string->local - 1 : string->capacity;
    return string->length <= capacity && string->length < PIPE_BUF &&
           is_readable(string->data, string->length + 1) && string->data[string->length] == '\0';
}

bool is_instance(const void *address, const char *name)
{
    if (!is_readable(address, WORD))
        return false;
    const void *type_slot = (const void *)(word_at(address, 0) - WORD);
    if (!is_readable(type_slot, WORD) || !is_readable(pointer_at(type_slot, 0), 2 * WORD))
        return false;
    return is_readable(class_of(address), strlen(name) + 1) && strstr(class_of(address), name);
}
