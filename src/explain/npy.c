/* Reads NumPy's .npy files, where the type and the number of elements are known beforehand. */
#include "explain/capture.h"
#include "trace/captures.h"
#include "util/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_HEADER = 4096
};

FILE *open_plain_file(const char *path, uint64_t *size, struct error *error)
{
    /* A stranger's folder may hold a pipe that nobody writes to, or a link to a file of the user's. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    struct stat status;
    bool opened = descriptor >= 0 && fstat(descriptor, &status) == 0;
    FILE *file = opened && S_ISREG(status.st_mode) ? fdopen(descriptor, "r") : NULL;
    if (file) {
        *size = (uint64_t)status.st_size;
        return file;
    }
    error_set(error, "cannot read %s: %s", path,
              opened || errno == ELOOP ? "it is not a plain file" : strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return NULL;
}

static bool read_header(FILE *file, char header[LARGEST_HEADER])
{
    unsigned char start[8];
    uint32_t size = 0;
    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, NPY_MAGIC, strlen(NPY_MAGIC)) != 0 ||
        fread(&size, start[6] == 1 ? 2 : 4, 1, file) != 1 || size >= LARGEST_HEADER)
        return false;
    header[size] = '\0';
    return fread(header, 1, size, file) == size;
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

static bool check_header(FILE *file, const char *path, enum dtype dtype, uint64_t count, struct error *error)
{
    char header[LARGEST_HEADER], type[NPY_TYPE_SIZE], quoted[NPY_TYPE_SIZE + 2];
    if (!read_header(file, header))
        return FAIL(error, "%s is not a .npy file, or is cut short", path);
    snprintf(quoted, sizeof quoted, "'%s'", npy_type(dtype, type));
    if (!starts_with(value_of(header, "'descr'"), quoted))
        return FAIL(error, "%s does not hold %s", path, dtype_name(dtype));
    if (!starts_with(value_of(header, "'fortran_order'"), "False"))
        return FAIL(error, "%s is not in row-major order", path);
    return has_count(value_of(header, "'shape'"), count) ||
           FAIL(error, "%s does not hold %" PRIu64 " elements", path, count);
}

void *npy_read(const char *path, enum dtype dtype, uint64_t count, struct error *error)
{
    uint64_t size;
    FILE *file = open_plain_file(path, &size, error);
    if (!file)
        return NULL;
    void *values = NULL;
    bool good =
        check_header(file, path, dtype, count, error) &&
        (count <= size / dtype_size(dtype) || FAIL(error, "%s is cut short", path)) &&
        ((values = malloc(count * dtype_size(dtype) + 1)) ||
         FAIL(error, "there is not enough memory for %s", path)) &&
        (fread(values, dtype_size(dtype), count, file) == count || FAIL(error, "%s is cut short", path));
    fclose(file);
    if (!good)
        free(values);
    return good ? values : NULL;
}
