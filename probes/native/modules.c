#include "modules.h"

#include "probes/python/intern.h"
#include "runtime/probe.h"
#include "runtime/symbols.h"
#include "util/build_id.h"
#include "util/hash.h"
#include "util/patterns.h"
#include "util/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

enum {
    MAX_INITIAL = 256,
    MAX_KNOWN = 4096
};

/* Their builds say nothing about the numbers. */
static const char *const system_modules[] = {
    "ld-linux*",    "ld-2.*",         "linux-vdso*", "libc.so*",      "libc-2.*",
    "libpthread*",  "libdl[.-]*",     "librt[.-]*",  "libgcc_s*",     "libffi[.-]*",
    "libndbisect*", "lib[almt]san.*", "libubsan.*",  "libclang_rt.*",
};

/* Language runtimes, and the libraries that are observed or that those are made of. */
static const char *const library_modules[] = {
    "libm.so*",    "libm-2.*",      "libmvec*",      "libstdc++*",     "libc++*",     "libgfortran*",
    "libifcore*",  "python",        "python[0-9]*",  "libpython*",     "*blas.so*",   "libblas*",
    "*openblas*",  "libblis*",      "libflexiblas*", "liblapack*",     "libmkl_*",    "libmpi.*",
    "libmpi_*",    "libmpich*",     "libmpifort*",   "libmpicxx*",     "libopen-*",   "libpmix*",
    "mca_*",       "libuc[mpst].*", "libfabric*",    "libgomp*",       "libomp[.-]*", "libiomp5*",
    "libtbb*",     "libggml*",      "libcuda.*",     "libcudart*",     "libcublas*",  "libcudnn*",
    "libcufft*",   "libcurand*",    "libcusolver*",  "libcusparse*",   "libcupti*",   "libnccl*",
    "libnvidia-*", "libtorch*",     "libc10*",       "libtensorflow*", "libdnnl*",
};

static const char *const library_folders[] = {"/site-packages/", "/dist-packages/", "/lib-dynload/"};

struct loaded {
    const char *name; /* "" for the program */
    uintptr_t bias;
    const Elf64_Phdr *segments;
    size_t segment_count;
};

/* The first is the program. */
static struct loaded initial[MAX_INITIAL];
static size_t initial_count;
static struct module program_extent;

static const struct module *_Atomic known[MAX_KNOWN];

static struct module measure(const struct loaded *loaded)
{
    struct module module = {.start = UINTPTR_MAX, .bias = loaded->bias};
    for (const Elf64_Phdr *at = loaded->segments; at < loaded->segments + loaded->segment_count; at++) {
        uintptr_t start = loaded->bias + at->p_vaddr;
        if (at->p_type == PT_GNU_EH_FRAME)
            module.frame_index = (const unsigned char *)start;
        if (at->p_type == PT_LOAD && start < module.start)
            module.start = start;
        if (at->p_type == PT_LOAD && start + at->p_memsz > module.end)
            module.end = start + at->p_memsz;
    }
    return module;
}

static struct loaded from_info(const struct dl_phdr_info *info)
{
    return (struct loaded){info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
}

static int keep_initial(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    initial[initial_count++] = from_info(info);
    return initial_count == MAX_INITIAL;
}

void modules_load(void)
{
    dl_iterate_phdr(keep_initial, NULL);
    program_extent = measure(&initial[0]);
}

struct search {
    uintptr_t address;
    struct loaded *found;
};

static int match_address(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    const struct search *search = data;
    *search->found = from_info(info);
    struct module module = measure(search->found);
    return module.start <= search->address && search->address < module.end;
}

static bool find_loaded(uintptr_t address, struct loaded *loaded)
{
    struct found_object found;
    if (program_extent.start <= address && address < program_extent.end) {
        *loaded = initial[0];
        return true;
    }
    if (!glibc_find_object)
        return dl_iterate_phdr(match_address, &(struct search){address, loaded});
    if (glibc_find_object(address, &found) != 0 || memcmp(found.start, ELFMAG, SELFMAG) != 0)
        return false;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)found.start;
    *loaded = (struct loaded){found.map->l_name, found.map->l_addr,
                              (const Elf64_Phdr *)(found.start + header->e_phoff), header->e_phnum};
    /* patchelf can move the table of segments to where only the dynamic linker finds it. */
    return header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) <= getauxval(AT_PAGESZ) ||
           dl_iterate_phdr(match_address, &(struct search){address, loaded});
}

static bool is_system(const char *path)
{
    return MATCHES_ANY(system_modules, basename(path));
}

static bool is_library(const char *path, bool is_program)
{
    for (size_t i = 0; !is_program && i < COUNT_OF(library_folders); i++)
        if (strstr(path, library_folders[i]))
            return true;
    return is_system(path) || MATCHES_ANY(library_modules, basename(path));
}

static const char *real_path(const struct loaded *loaded)
{
    const char *name = *loaded->name ? loaded->name : program_invocation_name;
    /* Without AT_BASE, the executable is the dynamic linker, run by hand. */
    char *real = realpath(!*loaded->name && getauxval(AT_BASE) ? "/proc/self/exe" : name, NULL);
    const char *path = intern_text(real ? real : name);
    free(real);
    return path;
}

static void note_build(const struct loaded *loaded, const char *build)
{
    char key[NAME_MAX + sizeof "build."];
    snprintf(key, sizeof key, "build.%s", *loaded->name ? basename(loaded->name) : "program");
    probe_note(key, build);
}

static struct elf_image image_of(const struct loaded *loaded)
{
    return (struct elf_image){loaded->segments, loaded->segment_count, loaded->bias};
}

static const struct module *describe(const struct loaded *loaded, uint64_t key)
{
    struct module module = measure(loaded);
    module.key = key;
    const char *path = is_library(loaded->name, !*loaded->name) ? NULL : real_path(loaded);
    if (path && !is_library(path, !*loaded->name)) {
        char build[BUILD_ID_SIZE];
        if (!build_id_read(image_of(loaded), build))
            build_id_derive(image_of(loaded), build);
        note_build(loaded, build);
        module.build = intern_text(build);
        module.path = module.build ? path : NULL;
    }
    return intern_bytes(&module, sizeof module, NULL);
}

const struct module *module_at(uintptr_t address)
{
    struct loaded loaded;
    if (!find_loaded(address, &loaded))
        return NULL;
    /* Another library may be loaded where one was unloaded. */
    struct module extent = measure(&loaded);
    uint64_t key = hash_text(hash_pointer(extent.end, extent.frame_index), loaded.name);
    for (size_t i = 0; i < MAX_KNOWN; i++) {
        const struct module *_Atomic *slot = &known[(key + i) % MAX_KNOWN], *module = *slot;
        const struct module *added = module ? NULL : describe(&loaded, key);
        if (!module && atomic_compare_exchange_strong(slot, &module, added))
            return added;
        if (module->key == key)
            return module;
    }
    return NULL;
}

void modules_note_builds(void)
{
    static atomic_flag noted = ATOMIC_FLAG_INIT;
    char build[BUILD_ID_SIZE];
    if (atomic_flag_test_and_set(&noted))
        return;
    /* An earlier constructor may have opened one that is closed by now. */
    struct loaded loaded;
    for (size_t i = 0; i < initial_count; i++)
        if (find_loaded((uintptr_t)initial[i].segments, &loaded) && !is_system(loaded.name) &&
            build_id_read(image_of(&loaded), build))
            note_build(&loaded, build);
}
