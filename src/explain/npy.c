/* Reads NumPy's .npy files, where the type and the number of elements are known beforehand. */
#include "explain/capture.h"
#include "trace/captures.h"
#include "trace/ceilings.h"
#include "trace/stored.h"
#include "util/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    LARGEST_HEADER = 4096,
    MACHINE_SHARE = 4
};

/* Returns where the elements start, or 0. */
static uint64_t read_header(const struct stored_file *file, char header[LARGEST_HEADER])
{
    unsigned char start[8];
    uint32_t size = 0;
    if (!stored_read(file, start, sizeof start, 0) || memcmp(start, NPY_MAGIC, strlen(NPY_MAGIC)) != 0)
        return 0;
    size_t width = start[6] == 1 ? 2 : 4;
    if (!stored_read(file, &size, width, sizeof start) || size >= LARGEST_HEADER ||
        !stored_read(file, header, size, sizeof start + width))
        return 0;
    header[size] = '\0';
    return sizeof start + width + size;
}

static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), ": ") : "";
}

static bool has_count(const char *shape, uint64_t count)
{
    uint64_t product = 1;
    if (*shape++ != '(')
        return false;
    for (char *end; isdigit((unsigned char)*shape); shape = end + strspn(end, ", "))
        if (__builtin_mul_overflow(product, strtoull(shape, &end, 10), &product))
            return false;
    return *shape == ')' && product == count;
}

static bool check_header(const char *header, const char *path, enum dtype dtype, uint64_t count,
                         struct error *error)
{
    char type[NPY_TYPE_SIZE], quoted[NPY_TYPE_SIZE + 2];
    snprintf(quoted, sizeof quoted, "'%s'", npy_type(dtype, type));
    if (!starts_with(value_of(header, "'descr'"), quoted))
        return FAIL(error, "%s does not hold %s", path, dtype_name(dtype));
    if (!starts_with(value_of(header, "'fortran_order'"), "False"))
        return FAIL(error, "%s is not in row-major order", path);
    return has_count(value_of(header, "'shape'"), count) ||
           FAIL(error, "%s does not hold %" PRIu64 " elements", path, count);
}

static bool check_size(const struct stored_file *file, const char *path, enum dtype dtype, uint64_t count,
                       struct error *error)
{
    if (count > file->size / dtype_size(dtype))
        return FAIL(error, "%s is cut short", path);
    uint64_t bytes = count * dtype_size(dtype);
    if (bytes > growth_limit(file->on_disk, FREE_TENSOR_MIB))
        return FAIL(error,
                    "%s is a sparse file of over %d times the size that it takes on disk, which is the limit",
                    path, MOST_GROWTH);
    return bytes / (uint64_t)sysconf(_SC_PAGESIZE) <= (uint64_t)sysconf(_SC_PHYS_PAGES) / MACHINE_SHARE ||
           FAIL(error, "there is not enough memory for %s", path);
}

void *npy_read(const char *path, enum dtype dtype, uint64_t count, struct error *error)
{
    struct stored_file file;
    if (!stored_open(path, CAPTURE_OPEN_FLAGS, &file, error))
        return NULL;
    char header[LARGEST_HEADER];
    uint64_t start = read_header(&file, header);
    void *values = NULL;
    bool good = (start || FAIL(error, "%s is not a .npy file, or is cut short", path)) &&
                check_header(header, path, dtype, count, error) &&
                check_size(&file, path, dtype, count, error) &&
                ((values = malloc(count * dtype_size(dtype) + 1)) ||
                 FAIL(error, "there is not enough memory for %s", path)) &&
                (stored_read(&file, values, count * dtype_size(dtype), start) ||
                 FAIL(error, "%s is cut short", path));
    stored_close(&file);
    if (!good)
        free(values);
    return good ? values : NULL;
}
