#include "trace/tar.h"

#include "trace/ceilings.h"
#include "util/memory.h"
#include "util/text.h"

#include <errno.h>

enum {
    TAR_BLOCK = 512,
    SKIPPED_AT_ONCE = 1 << 15,
    LARGEST_EXTENSION = 1 << 20,
    /* In the header of a GNU sparse file, and in each block that continues its map. */
    MAP_GOES_ON_AT = 482,
    MAP_GOES_FURTHER_AT = 504
};

struct tar_header {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8], type;
    char link[100], magic[6], version[2], owner_name[32], group_name[32], device[16], prefix[155], unused[12];
};

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

static bool damaged(const struct tar *tar)
{
    return FAIL(tar->error, "the archive %s is cut short or damaged", tar->path);
}

static bool is_no_archive(const struct tar *tar)
{
    return FAIL(
        tar->error,
        "%s is a file, but a trace is the directory that `ndbisect trace -o` made, or a .tar.gz of it",
        tar->path);
}

static uint64_t packed_so_far(const struct tar *tar)
{
    return gzdirect(tar->input) ? tar->on_disk : (uint64_t)gzoffset(tar->input);
}

/* How many bytes there were before a proper end, or -1. */
static int read_some(struct tar *tar, void *data, unsigned size)
{
    int count = gzread(tar->input, data, size), cause = errno, code;
    gzerror(tar->input, &code);
    tar->position += count > 0 ? (uint64_t)count : 0;
    if (code == Z_ERRNO)
        error_set(tar->error, "cannot read %s: %s", tar->path, strerror(cause));
    else if (code != Z_OK)
        damaged(tar);
    else if (tar->position > growth_limit(packed_so_far(tar), FREE_ARCHIVE_MIB))
        error_set(
            tar->error,
            "%s unpacks to over %d times its size, as a compression bomb does; if you trust it, unpack it "
            "with tar",
            tar->path, MOST_GROWTH);
    else
        return count;
    return -1;
}

bool tar_read(struct tar *tar, void *data, size_t size)
{
    int count = read_some(tar, data, (unsigned)size);
    return count == (int)size || (count >= 0 && damaged(tar));
}

static bool skip_to_header(struct tar *tar)
{
    char bytes[SKIPPED_AT_ONCE];
    for (uint64_t left; (left = tar->next_header - tar->position) > 0;)
        if (!tar_read(tar, bytes, left < sizeof bytes ? left : sizeof bytes))
            return false;
    return true;
}

/* The checksum of gzip comes last. */
static void read_to_end(struct tar *tar)
{
    char bytes[SKIPPED_AT_ONCE];
    int count;
    while ((count = read_some(tar, bytes, sizeof bytes)) > 0) {
    }
    tar->ended = count == 0;
}

/* Octal, or binary after a byte of 0x80. */
static uint64_t field_number(const char *field, size_t size)
{
    uint64_t number = 0;
    size_t i = 0;
    if ((unsigned char)*field == 0x80) {
        while (++i < size)
            number = number << 8 | (unsigned char)field[i];
        return number;
    }
    while (i < size && field[i] == ' ')
        i++;
    for (; i < size && field[i] >= '0' && field[i] <= '7'; i++)
        number = number << 3 | (uint64_t)(field[i] - '0');
    return number;
}

/* With blanks in place of the checksum. */
static uint64_t header_sum(struct tar_header header)
{
    uint64_t sum = 0;
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    return sum;
}

static bool read_header(struct tar *tar, struct tar_header *header)
{
    int count = skip_to_header(tar) ? read_some(tar, header, sizeof *header) : -1;
    if (count == TAR_BLOCK && memcmp(header, &(struct tar_header){0}, sizeof *header) == 0) {
        read_to_end(tar);
        return false;
    }
    if (count < TAR_BLOCK || header_sum(*header) != field_number(header->checksum, sizeof header->checksum))
        return count >= 0 && (tar->members ? damaged : is_no_archive)(tar);
    return ++tar->members <= MOST_MEMBERS ||
           FAIL(tar->error, "%s has over %d entries, which is the limit", tar->path, MOST_MEMBERS);
}

static bool begin_data(struct tar *tar, uint64_t size)
{
    tar->next_header = tar->position + (size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
    return size < INT64_MAX / 2 || damaged(tar);
}

static void set_path(char path[PATH_MAX], const char *text)
{
    snprintf(path, PATH_MAX, "%s", text);
}

/* Each line is "LENGTH KEY=VALUE", and its length counts all of it. */
static bool take_attributes(char *text, size_t size, struct tar_member *member)
{
    for (char *end = text + size, *key; text < end;) {
        uint64_t length = strtoull(text, &key, 10);
        if (*key++ != ' ' || length > (size_t)(end - text) || text + length <= key)
            return false;
        text += length;
        text[-1] = '\0';
        const char *equals = strchr(key, '='), *value = equals ? equals + 1 : "";
        if ((starts_with(key, "path=") && member->kind != MEMBER_SPARSE) ||
            starts_with(key, "GNU.sparse.name="))
            set_path(member->name, value);
        else if (starts_with(key, "linkpath="))
            set_path(member->link, value);
        else if (starts_with(key, "size="))
            member->size = strtoull(value, NULL, 10);
        member->kind = starts_with(key, "GNU.sparse.") ? MEMBER_SPARSE : member->kind;
    }
    return true;
}

static bool read_extension(struct tar *tar, char type, uint64_t size, struct tar_member *member)
{
    if (size > LARGEST_EXTENSION)
        return damaged(tar);
    char *text = allocate(size + 1, 1);
    bool good = begin_data(tar, size) && tar_read(tar, text, size);
    if (good && type == 'x')
        good = take_attributes(text, size, member) || damaged(tar);
    else
        set_path(type == 'L' ? member->name : member->link, text);
    free(text);
    return good;
}

static bool skip_sparse_map(struct tar *tar, const struct tar_header *header)
{
    char block[TAR_BLOCK];
    for (bool more = ((const char *)header)[MAP_GOES_ON_AT]; more; more = block[MAP_GOES_FURTHER_AT])
        if (!tar_read(tar, block, sizeof block))
            return false;
    return true;
}

static enum member_kind kind_of(char type)
{
    static const char *const types[] = {
        [MEMBER_FILE] = "07", [MEMBER_HARD_LINK] = "1", [MEMBER_SYMBOLIC_LINK] = "2", [MEMBER_SPARSE] = "S"};
    enum member_kind kind = MEMBER_FILE;
    while (kind < MEMBER_OTHER && !strchr(types[kind], type))
        kind++;
    return kind;
}

bool tar_next(struct tar *tar, struct tar_member *member)
{
    struct tar_header header;
    uint64_t size;
    member->kind = MEMBER_FILE;
    member->size = 0;
    *member->name = *member->link = '\0';
    for (;;) {
        if (!read_header(tar, &header))
            return false;
        size = field_number(header.size, sizeof header.size);
        if (header.type != 'x' && header.type != 'L' && header.type != 'K')
            break;
        if (!read_extension(tar, header.type, size, member))
            return false;
    }
    /* GNU's own style has other fields in the place of the prefix. */
    int prefix = memcmp(header.magic, "ustar", sizeof header.magic) == 0 ? sizeof header.prefix : 0;
    if (!*member->name)
        snprintf(member->name, PATH_MAX, "%.*s/%.*s", prefix, header.prefix, (int)sizeof header.name,
                 header.name);
    if (!*member->link)
        snprintf(member->link, PATH_MAX, "%.*s", (int)sizeof header.link, header.link);
    member->kind = member->kind == MEMBER_SPARSE ? MEMBER_SPARSE : kind_of(header.type);
    bool has_data = header.type < '1' || header.type > '6';
    member->size = !has_data ? 0 : member->size ? member->size : size;
    return (header.type != 'S' || skip_sparse_map(tar, &header)) && begin_data(tar, member->size);
}
