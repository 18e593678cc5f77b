/* Takes the checksums of the files that a program opens to read. */
#include "system.h"
#include "util/hash.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
    /* Anyone can test a guess against a checksum, so a file that may be little more than a secret has none.
     */
    SMALLEST_READ = 4 << 10,
    SMALLEST_SETTINGS_READ = 64 << 10,
    LARGEST_WHOLE = 4 << 20,
    SAMPLES = 16,
    PIECE_BYTES = 8 << 10,
    PROCESS_BYTES = 64 << 20,
    NANOSECONDS = 1000000000
};

static const char *const settings_words[] = {".json", ".yaml", ".yml",      ".toml",  ".ini",
                                             ".cfg",  "conf",  ".env",      "secret", "token",
                                             "key",   "passw", "credential"};

static atomic_size_t bytes_read;

static bool may_be_secret(const char *path, const struct stat *status)
{
    if (status->st_size >= SMALLEST_SETTINGS_READ)
        return false;
    for (size_t i = 0; i < COUNT_OF(settings_words); i++)
        if (strcasestr(path, settings_words[i]))
            return true;
    return status->st_size < SMALLEST_READ || !(status->st_mode & (S_IRGRP | S_IROTH));
}

/* pread leaves the program's position alone. */
static bool add_checksum(struct inflow *file, int descriptor, unsigned char bytes[PIECE_BYTES])
{
    bool whole = file->size <= LARGEST_WHOLE;
    uint64_t pieces = whole ? (file->size + PIECE_BYTES - 1) / PIECE_BYTES : SAMPLES;
    if (bytes_read > PROCESS_BYTES)
        return false;
    bytes_read += pieces * PIECE_BYTES;
    unsigned long checksum = 0;
    for (uint64_t i = 0; i < pieces; i++) {
        uint64_t before_last = (file->size - PIECE_BYTES) / (SAMPLES - 1) * (SAMPLES - 1 - i);
        uint64_t offset = whole ? i * PIECE_BYTES : file->size - PIECE_BYTES - before_last;
        ssize_t count = pread(descriptor, bytes, PIECE_BYTES, (off_t)offset);
        if (count <= 0)
            return false;
        checksum = crc32(checksum, bytes, (unsigned)count);
    }
    file->value = checksum;
    file->flags = whole ? 0 : INFLOW_SAMPLED;
    return true;
}

static void record(struct inflow *file, const char *path, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return;
    uint64_t changed = (uint64_t)status.st_mtim.tv_sec * NANOSECONDS + (uint64_t)status.st_mtim.tv_nsec;
    if (!(file->path = path_for_trace(path)) || !system_admit(file, hash_mix(status.st_ino, changed)))
        return;
    bool secret = may_be_secret(file->path, &status);
    file->size = secret ? 0 : (uint64_t)status.st_size;
    unsigned char *piece = secret ? NULL : malloc(PIECE_BYTES);
    if (!piece || !add_checksum(file, descriptor, piece)) {
        file->flags = INFLOW_UNREAD;
        file->value = changed;
    }
    free(piece);
    probe_inflow(file);
    struct inflow members = {INFLOW_LISTING, INFLOW_ARCHIVE, file->call, file->path, file->site};
    if (archive_list(descriptor, (uint64_t)status.st_size, &members) && system_admit(&members, changed))
        probe_inflow(&members);
}

void files_opened(const char *call, const char *path, int descriptor, const void *caller)
{
    if (!probe_recording())
        return;
    if (strcmp(path, "/dev/urandom") == 0 || strcmp(path, "/dev/random") == 0) {
        entropy_read(path[strlen("/dev/")] == 'u' ? "/dev/urandom" : "/dev/random", caller);
        return;
    }
    interpreter_notice(path, caller);
    struct visit visit;
    struct inflow file = {INFLOW_FILE, .call = call};
    if (!path_is_data(path) || !system_affords(INFLOW_FILE) || !system_enter(&visit, caller))
        return;
    if (system_locate(&file, caller) && system_has_room(&file))
        record(&file, path, descriptor);
    system_leave(&visit);
}
