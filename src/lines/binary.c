#include "lines/binary.h"

#include "lines/elf_file.h"
#include "lines/names.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

enum {
    MAX_NESTING = 64
};

struct extent {
    uint64_t start, end;
    const char *symbol;
    Dwarf_Die die;
};

struct extents {
    struct extent *items;
    size_t count, capacity;
};

struct binary {
    struct arena *arena;
    struct elf_file file, debug, shared;
    Dwarf *dwarf, *shared_dwarf;
    struct extents symbols, units, functions;
    bool own;
};

static int by_start(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    return a->symbol && b->symbol ? strcmp(b->symbol, a->symbol) : COMPARE(a->end, b->end);
}

static struct extent *extent_at(const struct extents *extents, uint64_t address)
{
    size_t low = 0, high = extents->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (extents->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < extents->items[low - 1].end ? &extents->items[low - 1] : NULL;
}

static void add_symbols(struct extents *symbols, Elf *elf)
{
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name && *name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
                symbol.st_size > 0)
                LIST_ADD(*symbols, (struct extent){symbol.st_value, symbol.st_value + symbol.st_size, name});
        }
    }
}

/* Code that the linker dropped is left at address 0. */
static void add_ranges(struct extents *extents, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start > 0 && start < end)
            LIST_ADD(*extents, (struct extent){start, end, .die = *die});
}

/* Left to itself, libdw would open whatever path the file gives for its shared parts. */
static bool attach_shared(struct binary *binary, const struct elf_file *file)
{
    const char *name;
    const void *id;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(binary->dwarf, &name, &id);
    if (size > 0 && elf_file_open_shared(&binary->shared, binary->arena, file, name, id, (size_t)size))
        binary->shared_dwarf = dwarf_begin_elf(binary->shared.elf, DWARF_C_READ, NULL);
    if (binary->shared_dwarf)
        dwarf_setalt(binary->dwarf, binary->shared_dwarf);
    return size == 0 || binary->shared_dwarf;
}

/* Not by .debug_aranges, which clang leaves out. */
static bool read_units(struct binary *binary, const struct elf_file *file)
{
    Dwarf_Die die;
    dwarf_end(binary->dwarf);
    binary->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (!binary->dwarf || !attach_shared(binary, file))
        return false;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(binary->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        add_ranges(&binary->units, &die);
    LIST_SORT(binary->units, by_start);
    return binary->units.count > 0;
}

struct binary *binary_open(struct arena *arena, const char *path, const char *build, bool own)
{
    struct binary *binary = arena_allocate(arena, 1, sizeof *binary);
    *binary = (struct binary){arena, .own = own};
    if (!elf_file_open(&binary->file, path, build))
        return NULL;
    if (!read_units(binary, &binary->file) &&
        elf_file_open_debug(&binary->debug, arena, &binary->file, build))
        read_units(binary, &binary->debug);
    add_symbols(&binary->symbols, binary->file.elf);
    add_symbols(&binary->symbols, binary->debug.elf);
    LIST_SORT(binary->symbols, by_start);
    return binary;
}

void binary_close(struct binary *binary)
{
    dwarf_end(binary->dwarf);
    dwarf_end(binary->shared_dwarf);
    elf_file_close(&binary->file);
    elf_file_close(&binary->debug);
    elf_file_close(&binary->shared);
    free(binary->symbols.items);
    free(binary->units.items);
    free(binary->functions.items);
}

time_t binary_modified(const struct binary *binary)
{
    return binary->file.modified;
}

/* Lambdas, OpenMP's regions and Fortran's inner procedures are described inside other functions. */
static void add_functions(struct extents *functions, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    for (int more = dwarf_child(parent, &die); more == 0 && depth < MAX_NESTING;
         more = dwarf_siblingof(&die, &die)) {
        if (dwarf_tag(&die) == DW_TAG_subprogram)
            add_ranges(functions, &die);
        add_functions(functions, &die, depth + 1);
    }
}

static struct extent *function_at(struct binary *binary, Dwarf_Die *unit, uint64_t address)
{
    Dwarf_Die split = {0};
    if (!extent_at(&binary->functions, address)) {
        if (binary->own)
            dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
        add_functions(&binary->functions, split.addr ? &split : unit, 0);
        LIST_SORT(binary->functions, by_start);
    }
    return extent_at(&binary->functions, address);
}

/* From the outside in. */
static int find_scopes(const Dwarf_Die *function, uint64_t address, Dwarf_Die scopes[MAX_INLINED])
{
    int count = 0;
    Dwarf_Die die = scopes[count++] = *function;
    for (int more = dwarf_child(&die, &die); more == 0 && count < MAX_INLINED;) {
        bool inside = dwarf_haspc(&die, address) > 0;
        if (inside && dwarf_tag(&die) == DW_TAG_inlined_subroutine)
            scopes[count++] = die;
        more = inside ? dwarf_child(&die, &die) : dwarf_siblingof(&die, &die);
    }
    return count;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

static const char *function_name(struct binary *binary, Dwarf_Die *die)
{
    const char *symbol = text_of(die, DW_AT_linkage_name), *name = text_of(die, DW_AT_name);
    return symbol && (!name || name_is_mangled(symbol)) ? name_of_symbol(binary->arena, symbol) : name;
}

static void place(struct binary *binary, Dwarf_Die *unit, struct frame *frame, const char *file, int line)
{
    const char *folder = text_of(unit, DW_AT_comp_dir);
    if (!file || line <= 0)
        return;
    /* libdw has prefixed a relative folder, as reproducible builds have, already. */
    frame->file = name_of_path(binary->arena, folder && folder[0] == '/' ? folder : NULL, file);
    frame->line = line;
}

int binary_frames(struct binary *binary, uint64_t address, struct frame frames[MAX_INLINED])
{
    const struct extent *symbol = extent_at(&binary->symbols, address);
    struct extent *unit = extent_at(&binary->units, address);
    frames[0] = (struct frame){.function = symbol ? name_of_symbol(binary->arena, symbol->symbol) : NULL};
    if (!unit)
        return 1;
    Dwarf_Die scopes[MAX_INLINED];
    const struct extent *function = function_at(binary, &unit->die, address);
    int count = function ? find_scopes(&function->die, address, scopes) : 0, line = 0;
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    dwarf_lineno(row, &line);
    place(binary, &unit->die, &frames[0], dwarf_linesrc(row, NULL, NULL), line);

    Dwarf_Files *files = NULL;
    dwarf_getsrcfiles(&unit->die, &files, NULL);
    for (int i = 0; i < count; i++) {
        Dwarf_Die *scope = &scopes[count - 1 - i];
        const char *name = function_name(binary, scope);
        frames[i].function = name ? name : frames[i].function;
        if (i + 1 == count)
            break;
        frames[i + 1] = (struct frame){0};
        place(binary, &unit->die, &frames[i + 1],
              dwarf_filesrc(files, number_of(scope, DW_AT_call_file), NULL, NULL),
              (int)number_of(scope, DW_AT_call_line));
    }
    return count ? count : 1;
}
