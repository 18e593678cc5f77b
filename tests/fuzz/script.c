#include "tests/fuzz/script.h"

#include "trace/format.h"
#include "util/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TAR_BLOCK = 512,
    TAR_SIZE_AT = 124,
    TAR_CHECKSUM_AT = 148,
    TAR_TYPE_AT = 156,
    LONGEST_NAME = 99
};

struct bytes {
    unsigned char *data;
    size_t size;
};

struct builder {
    const char *path;
    char name[LONGEST_NAME + 1];
    struct bytes file, records, tar;
    bool has_header, packs;
    uint32_t block_type;
};

static void append(struct bytes *bytes, const void *data, size_t size)
{
    bytes->data = reallocate(bytes->data, bytes->size + size, 1);
    if (data)
        memcpy(bytes->data + bytes->size, data, size);
    else
        memset(bytes->data + bytes->size, 0, size);
    bytes->size += size;
}

static void pad(struct bytes *bytes, size_t unit)
{
    append(bytes, NULL, (unit - bytes->size % unit) % unit);
}

static void end_block(struct builder *builder)
{
    struct bytes body = builder->records, deflated = {0};
    if (body.size == 0)
        return;
    if (builder->block_type == BLOCK_DEFLATED) {
        /* One stored block: deflating would take longer than all the rest. */
        uint16_t size = (uint16_t)body.size;
        uint32_t sum = __builtin_bswap32((uint32_t)adler32(1, body.data, size));
        append(&deflated, "\x78\x01\x01", 3);
        append(&deflated, (uint16_t[]){size, (uint16_t)~size}, 2 * sizeof size);
        append(&deflated, body.data, size);
        append(&deflated, &sum, sizeof sum);
        body = deflated;
    }
    uint32_t size = (uint32_t)body.size;
    struct block_header header = {builder->block_type, size, (uint32_t)builder->records.size, 0, UINT32_MAX};
    header.checksum = block_header_checksum(&header);
    header.commit = commit_word(size, checksum(CHECKSUM_SEED, body.data, size));
    append(&builder->file, &header, sizeof header);
    append(&builder->file, body.data, size);
    pad(&builder->file, BLOCK_ALIGNMENT);
    builder->records.size = 0;
    free(deflated.data);
}

static void add_member(struct builder *builder)
{
    char header[TAR_BLOCK] = {[TAR_TYPE_AT] = '0'};
    memcpy(header, builder->name, sizeof builder->name);
    snprintf(header + TAR_SIZE_AT, TAR_BLOCK - TAR_SIZE_AT, "%011zo", builder->file.size);
    append(&builder->tar, header, sizeof header);
    append(&builder->tar, builder->file.data, builder->file.size);
    pad(&builder->tar, TAR_BLOCK);
}

static void write_file(const struct builder *builder)
{
    char path[PATH_MAX];
    mkdir(builder->path, 0700);
    int start = snprintf(path, sizeof path, "%s/", builder->path);
    snprintf(path + start, sizeof path - (size_t)start, "%s", builder->name);
    if (strstr(builder->name, ".."))
        return;
    for (char *slash = path + start; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (file >= 0 && (write(file, builder->file.data, builder->file.size) < 0 || close(file) != 0))
        abort();
}

static void end_file(struct builder *builder)
{
    end_block(builder);
    if (builder->has_header) {
        uint64_t length = seal(builder->file.size);
        memcpy(builder->file.data + offsetof(struct file_header, length), &length, sizeof length);
    }
    if (*builder->name && builder->packs)
        add_member(builder);
    else if (*builder->name)
        write_file(builder);
    builder->file.size = 0;
    builder->has_header = false;
    *builder->name = '\0';
}

static void begin_file(struct builder *builder, struct item item)
{
    struct file_item fields;
    end_file(builder);
    if (item.type == ITEM_FILE && item.size >= sizeof fields) {
        uint64_t progress = 0;
        memcpy(&fields, item.bytes, sizeof fields);
        memcpy(&progress, fields.progress, sizeof fields.progress);
        struct file_header header = {.version = TRACE_VERSION,
                                     .role = fields.role,
                                     .ending = seal((uint64_t)fields.status << 8 | fields.ending),
                                     .progress = seal(progress),
                                     .failure = seal(fields.failure)};
        memcpy(header.magic, TRACE_MAGIC, sizeof header.magic);
        append(&builder->file, &header, sizeof header);
        builder->has_header = true;
        item.bytes += sizeof fields;
        item.size -= sizeof fields;
    }
    memset(builder->name, 0, sizeof builder->name);
    memcpy(builder->name, item.bytes, item.size < LONGEST_NAME ? item.size : LONGEST_NAME);
}

static void add_item(struct builder *builder, struct item item)
{
    unsigned char start[2 * NUMBER_MAX_BYTES];
    if (item.type == RECORD_BEGIN || item.type == ITEM_BLOCK_TYPE || item.type == ITEM_RAW)
        end_block(builder);
    switch (item.type) {
    case ITEM_FILE:
    case ITEM_RAW_FILE:
        begin_file(builder, item);
        break;
    case ITEM_BLOCK_TYPE:
        builder->block_type = item.size ? item.bytes[0] : BLOCK_PLAIN;
        break;
    case ITEM_ARCHIVE:
        builder->packs |= access(builder->path, F_OK) != 0;
        break;
    case ITEM_RAW:
        append(*builder->name ? &builder->file : &builder->tar, item.bytes, item.size);
        if (!*builder->name)
            pad(&builder->tar, TAR_BLOCK);
        break;
    default:
        append(&builder->records, start,
               (size_t)(put_number(put_number(start, item.type), item.size) - start));
        append(&builder->records, item.bytes, item.size);
    }
}

/* Goes from header to header, as far as their sizes are plain. */
static void seal_headers(const struct bytes *tar)
{
    for (size_t at = 0; at + TAR_BLOCK <= tar->size;) {
        unsigned char *header = tar->data + at;
        unsigned sum = 0;
        memset(header + TAR_CHECKSUM_AT, ' ', TAR_TYPE_AT - TAR_CHECKSUM_AT);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += header[i];
        snprintf((char *)header + TAR_CHECKSUM_AT, TAR_TYPE_AT - TAR_CHECKSUM_AT, "%06o", sum);
        uint32_t size = (uint32_t)strtoul((char *)header + TAR_SIZE_AT, NULL, 8);
        at += ((size_t)size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK + TAR_BLOCK;
    }
}

static void write_archive(struct builder *builder)
{
    seal_headers(&builder->tar);
    append(&builder->tar, NULL, (size_t)2 * TAR_BLOCK);
    gzFile file = gzopen(builder->path, "wb0");
    if (!file || gzwrite(file, builder->tar.data, (unsigned)builder->tar.size) <= 0 || gzclose(file) != Z_OK)
        abort();
}

void script_build(const uint8_t *script, size_t size, unsigned side, const char *path)
{
    struct builder builder = {path, .block_type = BLOCK_PLAIN};
    struct item item;
    bool mine = true;
    for (size_t at = SCRIPT_START; item_next(script, size, &at, &item);)
        if (item.type == ITEM_SIDES)
            mine = item.size == 0 || item.bytes[0] & side;
        else if (mine)
            add_item(&builder, item);
    end_file(&builder);
    if (builder.packs)
        write_archive(&builder);
    free(builder.file.data);
    free(builder.records.data);
    free(builder.tar.data);
}
