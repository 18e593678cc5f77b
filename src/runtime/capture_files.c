/* Writes a captured op's folder, within the size that all processes of the job share. */
#include "runtime/capture.h"
#include "trace/captures.h"
#include "util/file_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NPY_ALIGNMENT = 64,
    NPY_PREFIX_SIZE = 10,
    NPY_HEADER_ROOM = 128 + 24 * TENSOR_MAX_DIMS,
    /* What an op's folder and manifest count as, so that the size bounds their number too. */
    FOLDER_COST = 4096
};

/* The bytes taken so far. Where the file system cannot share a counter, each process has its own. */
static _Atomic uint64_t *shared_counter(const char *folder)
{
    static _Atomic uint64_t own;
    static void *_Atomic shared;
    void *counter = shared;
    char path[PATH_MAX + NAME_MAX];
    if (counter)
        return counter;
    snprintf(path, sizeof path, "%s/used", folder);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    void *mapped = file >= 0 && within_file_limit(sizeof own) && posix_fallocate(file, 0, sizeof own) == 0
                       ? mmap(NULL, sizeof own, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    if (file >= 0)
        close(file);
    shared = counter = mapped == MAP_FAILED ? (void *)&own : mapped;
    return counter;
}

/* As much of `most` as is left, in whole `unit`s. */
static uint64_t take(_Atomic uint64_t *used, uint64_t budget, uint64_t most, uint64_t unit)
{
    uint64_t before = *used, taken;
    do {
        uint64_t left = before < budget ? budget - before : 0;
        taken = most <= left ? most : left / unit * unit;
    } while (!atomic_compare_exchange_weak(used, &before, before + taken));
    return taken;
}

static bool write_all(int file, const char *bytes, uint64_t size)
{
    while (size > 0) {
        ssize_t written = write(file, bytes, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return false;
        bytes += written;
        size -= (uint64_t)written;
    }
    return true;
}

static bool write_file(int folder, const char *name, const char *head, size_t head_size, const char *body,
                       uint64_t body_size)
{
    int file = within_file_limit(head_size + body_size)
                   ? openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                   : -1;
    if (file < 0)
        return false;
    bool written = write_all(file, head, head_size) && write_all(file, body, body_size);
    written &= close(file) == 0;
    int cause = errno;
    if (!written)
        unlinkat(folder, name, 0);
    errno = cause;
    return written;
}

/* A part of a tensor is a vector. */
static size_t npy_header(char *header, const struct kept_operand *operand)
{
    char type[NPY_TYPE_SIZE], *at = stpcpy(header, NPY_MAGIC "\1...");
    at += sprintf(at, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                  npy_type(operand->tensor.dtype, type));
    if (operand->kept < operand->count)
        at += sprintf(at, "%" PRIu64 ",", operand->kept);
    for (int i = 0; i < operand->tensor.ndim && operand->kept == operand->count; i++)
        at += sprintf(at, "%" PRId64 ",", operand->tensor.shape[i]);
    at = stpcpy(at, ")}");
    while ((at - header + 1) % NPY_ALIGNMENT)
        *at++ = ' ';
    *at++ = '\n';
    size_t size = (size_t)(at - header);
    header[7] = 0;
    header[8] = (char)((size - NPY_PREFIX_SIZE) & 0xFF);
    header[9] = (char)((size - NPY_PREFIX_SIZE) >> 8);
    return size;
}

static void warn_once(const char *name, const char *why)
{
    static atomic_bool warned;
    if (!atomic_exchange(&warned, true))
        runtime_warn("the capture of %s is incomplete: %s", name, why);
}

static void save_tensor(int folder, struct kept_operand *operand, uint32_t index, _Atomic uint64_t *used,
                        uint64_t budget)
{
    char name[32], header[NPY_HEADER_ROOM];
    uint64_t element = dtype_size(operand->tensor.dtype), whole = operand->copy->size;
    /* A library may keep a weight in a form of its own, and another thread may have been writing. */
    if (!operand->absent &&
        !digest_equal(digest_bytes(operand->copy->bytes, whole), operand->fields.digest)) {
        operand->absent = "its memory did not hold the values that were hashed";
        return;
    }
    uint64_t size = take(used, budget, whole, operand->favoured ? element : whole);
    operand->kept = size / element;
    if (operand->kept < operand->count)
        operand->absent = CAPTURE_TOO_LARGE;
    snprintf(name, sizeof name, "%" PRIu32 ".npy", index);
    if ((size > 0 || !operand->absent) &&
        !write_file(folder, name, header, npy_header(header, operand), operand->copy->bytes, size)) {
        operand->kept = 0;
        operand->absent = "its file could not be written";
    }
}

static void save_tensors(int folder, struct candidate *candidate, const char *name, _Atomic uint64_t *used,
                         uint64_t budget)
{
    for (int favoured = 1; favoured >= 0; favoured--) {
        uint32_t index = 0;
        for (struct kept_operand *operand = candidate->operands; operand; operand = operand->next, index++) {
            if (operand->fields.role != ROLE_TENSOR || operand->favoured != favoured)
                continue;
            if (operand->copy)
                save_tensor(folder, operand, index, used, budget);
            if (operand->absent && strcmp(operand->absent, CAPTURE_TOO_LARGE) == 0)
                warn_once(name, "its tensors do not all fit; raise --capture-size");
            else if (operand->absent && operand->copy)
                warn_once(name, operand->absent);
        }
    }
}

bool capture_save(struct candidate *candidate, const struct op_info *info, struct op_stamp stamp,
                  uint64_t budget)
{
    char trace[PATH_MAX], path[PATH_MAX];
    snprintf(trace, sizeof trace, "%s", settings.launch_path);
    *strrchr(trace, '/') = '\0';
    if (!capture_path(path, trace, file_name(), stamp.order)) {
        warn_once(info->name, strerror(ENAMETOOLONG));
        return false;
    }
    char *slash = strrchr(path, '/');
    *slash = '\0';
    mkdir(path, 0700);
    _Atomic uint64_t *used = shared_counter(path);
    *slash = '/';
    if (*used >= budget) {
        warn_once(info->name, "earlier ops have used up the capture's size; raise --capture-size");
        return false;
    }
    int folder = mkdir(path, 0700) == 0 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0) {
        warn_once(info->name, strerror(errno));
        return false;
    }
    save_tensors(folder, candidate, info->name, used, budget);
    *used += FOLDER_COST;

    /* The manifest appears whole, and last. */
    size_t size;
    char *manifest = capture_manifest(candidate, info, stamp, &size);
    bool saved = manifest && write_file(folder, "unfinished", NULL, 0, manifest, size) &&
                 renameat(folder, "unfinished", folder, CAPTURE_MANIFEST) == 0;
    if (!saved)
        warn_once(info->name, strerror(errno));
    free(manifest);
    close(folder);
    return saved;
}
