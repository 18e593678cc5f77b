#include "trace/descriptors.h"

#include "util/file_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Above the numbers that a program gets when it has closed all and opens its own. */
    HIGH_DESCRIPTOR = 255
};

bool write_at(int file, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

void close_keeping_errno(int file)
{
    int cause = errno;
    close(file);
    errno = cause;
}

static struct file_header *map_new_header(int file, const struct file_header *header)
{
    void *mapping = write_at(file, header, sizeof *header, 0)
                        ? mmap(NULL, sizeof *header, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                        : MAP_FAILED;
    return mapping == MAP_FAILED ? NULL : mapping;
}

/* The file gets its name once it has its header, so that a kill leaves no empty one. */
static struct file_header *create_whole(const char *path, const struct file_header *header)
{
    const char *name = strrchr(path, '/');
    char *folder = name ? strndup(path, (size_t)(name + 1 - path)) : NULL, link[32];
    int file = folder ? (int)syscall(SYS_openat, AT_FDCWD, folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0666) : -1;
    free(folder);
    if (file < 0)
        return NULL;
    struct file_header *mapping = map_new_header(file, header);
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (mapping && syscall(SYS_linkat, AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) != 0) {
        munmap(mapping, sizeof *mapping);
        mapping = NULL;
    }
    close(file);
    return mapping;
}

/* For a file system that has no unnamed files, such as NFS. */
static struct file_header *create_in_place(const char *path, const struct file_header *header)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return NULL;
    struct file_header *mapping = map_new_header(file, header);
    int cause = errno;
    close(file);
    if (!mapping)
        unlink(path);
    errno = cause;
    return mapping;
}

struct file_header *header_create(const char *path, enum file_role role)
{
    const struct file_header header = {
        .magic = TRACE_MAGIC,
        .version = TRACE_VERSION,
        .role = role,
        .length = seal(sizeof header),
        .ending = seal(ENDING_NONE),
        .progress = seal(0),
        .failure = seal(0),
    };
    if (!within_file_limit(sizeof header))
        return NULL;
    struct file_header *mapping = create_whole(path, &header);
    return mapping ? mapping : create_in_place(path, &header);
}

static bool has_header(int file, const struct file_header *header)
{
    struct file_header found;
    return pread(file, &found, sizeof found, 0) == sizeof found &&
           memcmp(found.magic, header->magic, sizeof found.magic) == 0 && found.length == header->length;
}

/* With an empty `path`, the file that `other` stands for. */
static bool same_file(int file, int other, const char *path)
{
    struct stat first, second;
    return fstatat(other, path, &second, AT_EMPTY_PATH) == 0 && fstat(file, &first) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

int descriptor_open(const char *path, const struct file_header *header)
{
    /* If the number is that of a closed standard stream, what a thread prints lands after the last block. */
    int low = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW);
    if (low < 0)
        return -1;
    int high = fcntl(low, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR), file = high >= 0 ? high : low;
    bool ours = has_header(file, header);
    if (high >= 0 && ours && same_file(low, high, ""))
        close(low);
    if (ours && fcntl(file, F_SETFL, 0) == 0)
        return file;
    if (high >= 0)
        close(high);
    /* In this order: a descriptor that is still the path's was so when it was read. */
    bool foreign = !has_header(low, header), open_still = same_file(low, AT_FDCWD, path);
    if (open_still)
        close(low);
    errno = foreign && open_still ? ESTALE : EBADF;
    return -1;
}
