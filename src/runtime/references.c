/* Mends the references that the dynamic linker binds otherwise than a hook needs: weak ones that find only a
 * hook, which a program may test to learn whether a library is there, and those that RTLD_DEEPBIND takes past
 * the hooks. */
#include "runtime/hooks_entry.h"
#include "runtime/runtime.h"
#include "runtime/symbols.h"
#include "util/hash.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    GNU_HASH_START = 5381
};

struct reference {
    void **slot;
    const Elf64_Sym *symbol;
    const char *name;
    void *target; /* what it is to hold */
};

/* The library that this thread has just asked for with RTLD_DEEPBIND. */
static _Thread_local struct {
    uint64_t name, loads;
} deep;
static _Atomic uint64_t loads;
static atomic_bool cleared;

/* The dynamic linker leaves the addresses in a read-only dynamic section relative. */
static const void *address_in(const struct link_map *object, Elf64_Addr address)
{
    return (const void *)(address < object->l_addr ? object->l_addr + address : address);
}

static const void *table_in(const struct link_map *object, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return address_in(object, entry->d_un.d_ptr);
    return NULL;
}

static int fill_slot(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    const struct reference *reference = data;
    void **slot = reference->slot;
    uintptr_t page_size = (uintptr_t)getpagesize(), page = (uintptr_t)slot & -page_size;
    bool writable = false, sealed = false;
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_LOAD && part->p_flags & PF_W)
            writable |= start <= (uintptr_t)slot && (uintptr_t)slot < end;
        else if (part->p_type == PT_GNU_RELRO)
            sealed = (start & -page_size) <= page && page < (end & -page_size);
    }
    if (writable && (!sealed || mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) == 0))
        *slot = reference->target;
    if (writable && sealed)
        mprotect((void *)page, page_size, PROT_READ);
    return writable;
}

/* `mend` returns whether it has set a target. */
static void mend_references(const struct link_map *object, bool with_calls,
                            bool (*mend)(struct reference *, void *), void *context)
{
    Elf64_Xword values[DT_JMPREL + 1] = {0}, relative_count = 0;
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL)
            values[entry->d_tag] = entry->d_un.d_val;
        else if (entry->d_tag == DT_RELACOUNT)
            relative_count = entry->d_un.d_val;
    }
    const Elf64_Sym *symbols = address_in(object, values[DT_SYMTAB]);
    const char *names = address_in(object, values[DT_STRTAB]);
    for (int calls = 0; calls <= with_calls && values[DT_SYMTAB]; calls++) {
        const Elf64_Rela *all = address_in(object, values[calls ? DT_JMPREL : DT_RELA]);
        for (size_t i = calls ? 0 : relative_count; i < values[calls ? DT_PLTRELSZ : DT_RELASZ] / sizeof *all;
             i++) {
            uint64_t type = ELF64_R_TYPE(all[i].r_info);
            if ((type != R_X86_64_GLOB_DAT && type != R_X86_64_JUMP_SLOT && type != R_X86_64_64) ||
                all[i].r_addend)
                continue;
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(all[i].r_info)];
            struct reference reference = {(void **)(object->l_addr + all[i].r_offset), symbol,
                                          names + symbol->st_name};
            if (symbol->st_shndx == SHN_UNDEF && mend(&reference, context))
                dl_iterate_phdr(fill_slot, &reference);
        }
    }
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = GNU_HASH_START;
    while (*name)
        hash = hash * 33 + (unsigned char)*name++;
    return hash;
}

/* Reads the library's table of symbols, since to ask dlsym takes a dlopen, which would run constructors
 * before their turn. */
static bool defines(const struct link_map *object, const char *name)
{
    const Elf64_Sym *symbols = table_in(object, DT_SYMTAB);
    const char *names = table_in(object, DT_STRTAB);
    const uint32_t *gnu = table_in(object, DT_GNU_HASH), *old = table_in(object, DT_HASH);
    uint32_t first = 0, end = old ? old[1] : 0;
    if (gnu && gnu[0] > 0) {
        /* After four numbers and a filter of 64-bit words come the buckets, then chains that end in an odd
         * word. */
        const uint32_t *buckets = gnu + 4 + 2 * (size_t)gnu[2], *chains = buckets + gnu[0];
        first = end = buckets[gnu_hash(name) % gnu[0]];
        while (first && !(chains[end++ - gnu[1]] & 1)) {
        }
    }
    for (uint32_t i = first; i < end; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0)
            return true;
    return false;
}

static bool finds_only_a_hook(struct reference *reference, void *context)
{
    (void)context;
    if (ELF64_ST_BIND(reference->symbol->st_info) != STB_WEAK || !symbol_is_ours(*reference->slot))
        return false;
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
        if (!symbol_is_ours(object->l_ld) && defines(object, reference->name))
            return false;
    return strcmp(reference->name, "__gmon_start__") != 0 && hook_named(reference->name);
}

void references_clear_weak(void)
{
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
        mend_references(object, false, finds_only_a_hook, NULL);
    cleared = true;
}

/* The start-up code of each library calls this if there is one, after its references are bound and before its
 * constructors run. A program that is built for gprof has its own. */
PROBE_EXPORT void library_starts(void) __asm__("__gmon_start__");

void library_starts(void)
{
    int saved_errno = errno;
    const struct link_map *object = cleared && loads ? symbols_object_at(__builtin_return_address(0)) : NULL;
    if (object)
        mend_references(object, false, finds_only_a_hook, NULL);
    errno = saved_errno;
}

static uint64_t file_name_hash(const char *path)
{
    const char *slash = strrchr(path, '/');
    return hash_text(1, slash ? slash + 1 : path);
}

void *references_note_dlopen(const char *path, int flags)
{
    static void *(*_Atomic real)(const char *, int);
    int saved_errno = errno;
    if (!real)
        real = symbol_in(RTLD_NEXT, "dlopen");
    if (!(flags & RTLD_NOLOAD))
        loads++;
    if (flags & RTLD_DEEPBIND && path && settings.traced) {
        void *loaded = real(path, RTLD_LAZY | RTLD_NOLOAD);
        if (loaded) {
            dlclose(loaded);
        } else {
            deep.name = file_name_hash(path);
            deep.loads = loads;
        }
    }
    errno = saved_errno;
    return real;
}

static bool passes_a_hook(struct reference *reference, void *handle)
{
    const struct hook *hook = hook_named(reference->name);
    void *real = hook ? symbol_in(handle, reference->name) : NULL;
    reference->target = real ? hook_thunk_for(hook, real) : NULL;
    return real != NULL;
}

/* The program gets at the library's code by dlsym. The libraries that came with it follow it in the list. */
void references_hook_deep(void *handle)
{
    const struct link_map *object = handle;
    /* A sanitizer that is starting cannot yet pass on the look-up of a thread-local variable. */
    if (handle == RTLD_DEFAULT || handle == RTLD_NEXT || !deep.name ||
        file_name_hash(object->l_name) != deep.name)
        return;
    int saved_errno = errno;
    deep.name = 0;
    for (; object; object = loads == deep.loads ? object->l_next : NULL)
        mend_references(object, true, passes_a_hook, handle);
    errno = saved_errno;
}
