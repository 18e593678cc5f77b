/* Where in a trace captured tensors lie, and as what; see docs/capture.md. */
#pragma once

#include "digest/tensor.h"
#include "trace/names.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define CAPTURE_FOLDER "capture"
#define CAPTURE_MANIFEST "manifest.json"
#define NPY_MAGIC "\x93NUMPY"

enum {
    CAPTURE_FORMAT = 1,
    NPY_TYPE_SIZE = 8
};

/* The folder of one op, by the name of its process's file and its order there. */
static inline bool capture_path(char path[PATH_MAX], const char *trace, const char *file, uint64_t order)
{
    return snprintf(path, PATH_MAX, "%s/" CAPTURE_FOLDER "/%.*s-%" PRIu64, trace,
                    (int)(strlen(file) - strlen(TRACE_SUFFIX)), file, order) < PATH_MAX - NAME_MAX;
}

/* NumPy's name for a type. One that NumPy lacks is an unsigned integer with the same bits. */
static inline const char *npy_type(enum dtype dtype, char name[NPY_TYPE_SIZE])
{
    static const char kinds[DTYPE_COUNT] = {
        [DTYPE_BOOL] = 'b',    [DTYPE_INT8] = 'i',    [DTYPE_INT16] = 'i',     [DTYPE_INT32] = 'i',
        [DTYPE_INT64] = 'i',   [DTYPE_QINT8] = 'i',   [DTYPE_QINT32] = 'i',    [DTYPE_FLOAT16] = 'f',
        [DTYPE_FLOAT32] = 'f', [DTYPE_FLOAT64] = 'f', [DTYPE_COMPLEX64] = 'c', [DTYPE_COMPLEX128] = 'c'};
    unsigned char size = (unsigned char)dtype_size(dtype);
    snprintf(name, NPY_TYPE_SIZE, "%c%c%d", size == 1 ? '|' : '<',
             dtype < DTYPE_COUNT && kinds[dtype] ? kinds[dtype] : 'u', size);
    return name;
}
