#include "trace/blocks.h"

#include "util/file_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct writer {
    pthread_mutex_t lock; /* guards the end of the file */
    struct file_header *header;
    uint64_t length;
    _Atomic uint32_t slots, note_blocks, pending;
    char path[];
};

static bool write_at(int file, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool write_zeros(int file, size_t size, uint64_t offset)
{
    static char zeros[1 << 14];
    for (size_t done = 0; done < size; done += sizeof zeros)
        if (!write_at(file, zeros, size - done < sizeof zeros ? size - done : sizeof zeros, offset + done))
            return false;
    return true;
}

static void close_keeping_errno(int file)
{
    int cause = errno;
    close(file);
    errno = cause;
}

static struct file_header *create_header(const char *path, enum file_role role)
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
    int file =
        within_file_limit(sizeof header) ? open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        return NULL;
    void *mapping = MAP_FAILED;
    if (write_at(file, &header, sizeof header, 0))
        mapping = mmap(NULL, sizeof header, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    int cause = errno;
    close(file);
    if (mapping == MAP_FAILED)
        unlink(path);
    errno = cause;
    return mapping == MAP_FAILED ? NULL : mapping;
}

static struct writer *new_writer(const char *path)
{
    size_t path_size = strlen(path) + 1;
    struct writer *writer = calloc(1, sizeof *writer + path_size);
    if (writer) {
        pthread_mutex_init(&writer->lock, NULL);
        memcpy(writer->path, path, path_size);
    }
    return writer;
}

struct writer *writer_create(const char *path, enum file_role role)
{
    struct writer *writer = new_writer(path);
    if (!writer || !(writer->header = create_header(path, role))) {
        free(writer);
        return NULL;
    }
    writer->length = sizeof *writer->header;
    return writer;
}

struct writer *writer_reopen(const char *path)
{
    struct writer *writer = new_writer(path);
    if (!writer || !(writer->header = header_map(path))) {
        free(writer);
        return NULL;
    }
    writer->length = unseal(writer->header->length);
    /* Above the number of every block so far. */
    writer->note_blocks = (uint32_t)(writer->length / sizeof(struct block_header));
    return writer;
}

void writer_free(struct writer *writer)
{
    munmap(writer->header, sizeof *writer->header);
    free(writer);
}

uint32_t writer_new_slot(struct writer *writer)
{
    return NOTES_SLOT + ++writer->slots;
}

uint64_t writer_length(const struct writer *writer)
{
    return unseal(writer->header->length);
}

void writer_set_progress(struct writer *writer, uint64_t progress)
{
    uint64_t old = writer->header->progress;
    while (!atomic_compare_exchange_weak(&writer->header->progress, &old,
                                         seal(progress | (old & PROGRESS_PENDING)))) {
    }
}

void writer_count_pending(struct writer *writer, int change)
{
    writer->pending += (uint32_t)change;
    /* Another thread may change the count meanwhile. */
    for (uint64_t old;
         ((old = writer->header->progress) & PROGRESS_PENDING) != (writer->pending ? PROGRESS_PENDING : 0);)
        atomic_compare_exchange_weak(&writer->header->progress, &old, seal(unseal(old) ^ PROGRESS_PENDING));
}

void writer_set_failure(struct writer *writer, int error_number)
{
    header_set_failure(writer->header, error_number);
}

void writer_set_ending(struct writer *writer, enum ending ending, int status)
{
    if (!trace_mark_ending(writer->path, ending, status))
        header_set_ending(writer->header, ending, status);
}

static bool map_block(int file, uint64_t offset, uint64_t span, struct mapped_block *block)
{
    uint64_t lead = offset % (uint64_t)sysconf(_SC_PAGESIZE);
    char *mapping = mmap(NULL, lead + span, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)(offset - lead));
    if (mapping == MAP_FAILED)
        return false;
    *block = (struct mapped_block){(struct block_header *)(mapping + lead), mapping, lead + span};
    return true;
}

/* The block holds `data`, or if that is NULL is zeroed and mapped. */
static bool add_block(struct writer *writer, struct block_header *header, const void *data,
                      struct mapped_block *block)
{
    uint64_t span = block_span(header->size);
    size_t given = data ? header->size : 0;
    header->checksum = block_header_checksum(header);
    header->commit = commit_word((uint32_t)given, checksum(CHECKSUM_SEED, data, given));

    int file = open(writer->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0)
        return false;
    /* A thread that was cancelled in a write would keep the lock. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&writer->lock);
    uint64_t start = writer->length, body = start + sizeof *header;
    bool added = within_file_limit(start + span) && write_at(file, header, sizeof *header, start) &&
                 write_at(file, data, given, body) &&
                 write_zeros(file, span - sizeof *header - given, body + given) &&
                 (data || map_block(file, start, span, block));
    if (added) {
        writer->length += span;
        writer->header->length = seal(writer->length);
    }
    pthread_mutex_unlock(&writer->lock);
    close_keeping_errno(file);
    pthread_setcancelstate(cancel_state, NULL);
    return added;
}

bool writer_append(struct writer *writer, struct block_header *header, const void *data, uint32_t size)
{
    header->size = size;
    return add_block(writer, header, data, NULL);
}

bool writer_map_tail(struct writer *writer, uint32_t size, struct mapped_block *block)
{
    struct block_header header = {.type = BLOCK_TAIL, .size = size, .last_step = UINT32_MAX};
    return add_block(writer, &header, NULL, block);
}

static unsigned char *put_note(unsigned char *at, const struct note *note)
{
    size_t key_size = strlen(note->key) + 1, value_size = strlen(note->value);
    *at++ = RECORD_NOTE;
    at = put_number(at, key_size + value_size);
    return mempcpy(mempcpy(at, note->key, key_size), note->value, value_size);
}

bool writer_add_notes(struct writer *writer, const struct note *notes, size_t count)
{
    size_t room = 4 * (size_t)NUMBER_MAX_BYTES;
    for (size_t i = 0; i < count; i++)
        room += 2 + NUMBER_MAX_BYTES + strlen(notes[i].key) + strlen(notes[i].value);
    if (room > BLOCK_MAX_SIZE) {
        errno = E2BIG;
        return false;
    }
    unsigned char *records = malloc(room);
    if (!records)
        return false;
    unsigned char *end = put_number(put_number(records + 2, NOTES_SLOT), writer->note_blocks++);
    records[0] = RECORD_BEGIN;
    records[1] = (unsigned char)(end - records - 2);
    for (size_t i = 0; i < count; i++)
        end = put_note(end, &notes[i]);
    struct block_header header = {
        .type = BLOCK_PLAIN, .raw_size = (uint32_t)(end - records), .last_step = UINT32_MAX};
    bool added = writer_append(writer, &header, records, header.raw_size);
    free(records);
    return added;
}
