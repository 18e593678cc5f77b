#include "runtime/callers.h"

#include <execinfo.h>
#include <link.h>
#include <string.h>

struct search {
    struct callers *callers;
    const char *part;
};

static int add_segments(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    const struct search *search = data;
    struct callers *callers = search->callers;
    for (int i = 0; strstr(library->dlpi_name, search->part) && i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &library->dlpi_phdr[i];
        if (header->p_type == PT_LOAD && (header->p_flags & PF_X) && callers->count < CALLERS_MOST_SEGMENTS)
            callers->segments[callers->count++] =
                (struct code_segment){library->dlpi_addr + header->p_vaddr, header->p_memsz};
    }
    return 0;
}

void callers_add(struct callers *callers, const char *part)
{
    dl_iterate_phdr(add_segments, &(struct search){callers, part});
}

bool callers_hold(const struct callers *callers, const void *address)
{
    for (size_t i = 0; i < callers->count; i++)
        if ((uintptr_t)address - callers->segments[i].start < callers->segments[i].size)
            return true;
    return false;
}

bool callers_within(const struct callers *callers, int most_frames)
{
    void *frames[CALLERS_MOST_FRAMES];
    int count = backtrace(frames, most_frames < CALLERS_MOST_FRAMES ? most_frames : CALLERS_MOST_FRAMES);
    for (int i = 0; i < count; i++)
        if (callers_hold(callers, frames[i]))
            return true;
    return false;
}
