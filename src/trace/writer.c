#include "trace/blocks.h"

#include "trace/descriptors.h"
#include "util/file_limit.h"
#include "util/shield.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_TRIES = 1000
};

struct writer {
    pthread_mutex_t lock; /* guards the end of the file */
    struct file_header *header;
    uint64_t length;
    _Atomic uint32_t slots, note_blocks, pending;
    char path[];
};

static bool write_zeros(int file, size_t size, uint64_t offset)
{
    static char zeros[1 << 14];
    for (size_t done = 0; done < size; done += sizeof zeros)
        if (!write_at(file, zeros, size - done < sizeof zeros ? size - done : sizeof zeros, offset + done))
            return false;
    return true;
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
    if (!writer || !(writer->header = header_create(path, role))) {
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

static bool write_block(int file, uint64_t start, const struct block_header *header, const void *data,
                        struct mapped_block *block)
{
    uint64_t span = block_span(header->size), body = start + sizeof *header;
    size_t given = data ? header->size : 0;
    return within_file_limit(start + span) && write_at(file, header, sizeof *header, start) &&
           write_at(file, data, given, body) &&
           write_zeros(file, span - sizeof *header - given, body + given) &&
           (data || map_block(file, start, span, block));
}

/* The block holds `data`, or if that is NULL is zeroed and mapped. */
static bool add_block(struct writer *writer, struct block_header *header, const void *data,
                      struct mapped_block *block)
{
    size_t given = data ? header->size : 0;
    header->checksum = block_header_checksum(header);
    header->commit = commit_word((uint32_t)given, checksum(CHECKSUM_SEED, data, given));

    /* Under the lock, a thousand threads need one descriptor. */
    struct shield shield = shield_lock(&writer->lock);
    bool added = false;
    errno = EBADF;
    for (int tries = 0; !added && errno == EBADF && tries < MOST_TRIES; tries++) {
        int file = descriptor_open(writer->path, writer->header);
        added = file >= 0 && write_block(file, writer->length, header, data, block);
        if (file >= 0 && (added || errno != EBADF))
            close_keeping_errno(file);
    }
    if (added) {
        writer->length += block_span(header->size);
        writer->header->length = seal(writer->length);
    }
    shield_unlock(&writer->lock, shield);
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
