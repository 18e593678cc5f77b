/* How a frame names a notebook's cell in place of a file: "nb.ipynb, cell 3", or "In [7]" for one that is
 * known only to a running kernel. */
#pragma once

#include "util/text.h"

#include <stdlib.h>

#define CELL_SEPARATOR ", cell "
#define CELL_OF_KERNEL "In ["

/* 0 if `file` is no cell. `notebook_length` is that of the notebook's name, with which `file` starts. */
static inline int cell_number(const char *file, size_t *notebook_length)
{
    const char *digits = file ? strrchr(file, ' ') : NULL;
    size_t separator = strlen(CELL_SEPARATOR);
    char *end;
    *notebook_length = 0;
    if (!digits)
        return 0;
    digits++;
    bool of_kernel = starts_with(file, CELL_OF_KERNEL) && *digits == '[';
    long number = strtol(digits + of_kernel, &end, 10);
    if (number <= 0 || number > 1 << 30 || strcmp(end, of_kernel ? "]" : "") != 0)
        return 0;
    if (of_kernel)
        return (int)number;
    if ((size_t)(digits - file) <= separator || !starts_with(digits - separator, CELL_SEPARATOR))
        return 0;
    *notebook_length = (size_t)(digits - file) - separator;
    return (int)number;
}

static inline bool file_is_cell(const char *file)
{
    size_t length;
    return cell_number(file, &length) > 0;
}
