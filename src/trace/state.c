#include "trace/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool sealed(uint64_t word)
{
    return seal(word) == word;
}

enum file_verdict header_decode(const struct file_header *header, size_t size, struct file_state *state)
{
    *state = (struct file_state){0};
    if (memcmp(header->magic, TRACE_MAGIC, size < sizeof header->magic ? size : sizeof header->magic) != 0)
        return FILE_FOREIGN;
    if (size >= offsetof(struct file_header, role) && header->version > TRACE_VERSION) {
        state->version = header->version;
        return FILE_NEWER;
    }
    if (size < sizeof *header || header->version == 0 ||
        (header->role != FILE_LAUNCH && header->role != FILE_PROCESS))
        return FILE_DAMAGED;
    uint64_t length = header->length, ending = header->ending;
    uint64_t progress = header->progress, failure = header->failure;
    if (!sealed(length) || !sealed(ending) || !sealed(progress) || !sealed(failure) ||
        unseal(length) < sizeof *header)
        return FILE_DAMAGED;
    bool unfamiliar = (ending & 0xFF) >= ENDING_COUNT;
    *state = (struct file_state){
        .version = header->version,
        .role = header->role,
        .length = unseal(length),
        .ending = unfamiliar ? ENDING_NONE : ending & 0xFF,
        .status = (int)(unseal(ending) >> 8 & 0xFF),
        .progress = unseal(progress) & ~PROGRESS_PENDING,
        .pending = progress & PROGRESS_PENDING,
        .failure = (int)(failure & 0xFFFF),
        .child_signal = (int)(failure >> 16 & 0xFF),
        .unfamiliar = unfamiliar,
    };
    return FILE_GOOD;
}

static enum file_verdict read_state(int file, struct file_state *state)
{
    struct file_header header = {0};
    ssize_t size = read(file, &header, sizeof header);
    return size < 0 ? FILE_UNREADABLE : header_decode(&header, (size_t)size, state);
}

enum file_verdict trace_read_state(const char *path, struct file_state *state)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return FILE_UNREADABLE;
    enum file_verdict verdict = read_state(file, state);
    int cause = errno;
    close(file);
    errno = cause;
    return verdict;
}

void header_set_ending(struct file_header *header, enum ending ending, int status)
{
    uint64_t old = header->ending, word = seal((uint64_t)(status & 0xFF) << 8 | ending);
    while ((old & 0xFF) != ENDING_STEPS && !atomic_compare_exchange_weak(&header->ending, &old, word)) {
    }
}

bool header_set_failure(struct file_header *header, int error_number)
{
    uint64_t word = seal((uint64_t)(error_number ? error_number : EIO));
    return atomic_exchange(&header->failure, word) != word;
}

struct marking {
    int file;
    struct file_header *header;
};

/* Marks go through a mapping: under a file size limit, a write would raise SIGXFSZ in the traced program. */
static bool begin_marking(const char *path, struct marking *marking)
{
    struct file_state state;
    marking->file = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (marking->file < 0)
        return false;
    if (read_state(marking->file, &state) == FILE_GOOD) {
        marking->header =
            mmap(NULL, sizeof *marking->header, PROT_READ | PROT_WRITE, MAP_SHARED, marking->file, 0);
        if (marking->header != MAP_FAILED)
            return true;
    }
    close(marking->file);
    return false;
}

/* The file is closed last, since that is when a network file system sends it on. */
static bool end_marking(const struct marking *marking)
{
    munmap(marking->header, sizeof *marking->header);
    return close(marking->file) == 0;
}

struct file_header *header_map(const char *path)
{
    struct marking marking;
    if (!begin_marking(path, &marking))
        return NULL;
    close(marking.file);
    return marking.header;
}

bool trace_mark_ending(const char *path, enum ending ending, int status)
{
    struct marking marking;
    if (!begin_marking(path, &marking))
        return false;
    header_set_ending(marking.header, ending, status);
    return end_marking(&marking);
}

bool trace_mark_progress(const char *path, uint64_t progress)
{
    struct marking marking;
    if (!begin_marking(path, &marking))
        return false;
    marking.header->progress = seal(progress);
    return end_marking(&marking);
}

bool trace_mark_failure(const char *path, int error_number)
{
    struct marking marking;
    if (!begin_marking(path, &marking))
        return false;
    header_set_failure(marking.header, error_number);
    return end_marking(&marking);
}

/* After a failure it no longer matters. */
bool trace_mark_child_signal(const char *path, int signal)
{
    struct marking marking;
    if (!begin_marking(path, &marking))
        return false;
    atomic_compare_exchange_strong(&marking.header->failure, &(uint64_t){seal(0)},
                                   seal((uint64_t)signal << 16));
    return end_marking(&marking);
}

/* Notes are never deflated. */
bool trace_has_note(const char *path, const char *key, const char *value)
{
    char record[256];
    struct stat status;
    int size = snprintf(record, sizeof record, "%s%c%s", key, '\0', value);
    int file = *value && size < (int)sizeof record ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return false;
    void *bytes = fstat(file, &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                      : MAP_FAILED;
    close(file);
    if (bytes == MAP_FAILED)
        return false;
    bool found = memmem(bytes, (size_t)status.st_size, record, (size_t)size) != NULL;
    munmap(bytes, (size_t)status.st_size);
    return found;
}
