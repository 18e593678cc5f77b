/* Lists a zip archive, whose members come in an order of their own, as a folder's files do. */
#include "runtime/pinned.h"
#include "system.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    END_SIGNATURE = 0x06054b50,
    MEMBER_SIGNATURE = 0x02014b50,
    MAX_MEMBERS = 4096
};

struct __attribute__((packed)) directory_end {
    uint32_t signature;
    uint16_t disks[3], members;
    uint32_t size, offset;
    uint16_t comment_length;
};

struct __attribute__((packed)) member {
    uint32_t signature;
    char about_contents[24];
    uint16_t name_length, extra_length, comment_length;
    char about_place[12];
    char name[NAME_MAX];
};

bool archive_list(int descriptor, uint64_t size, struct inflow *listing)
{
    const char *ending = strrchr(listing->path, '.');
    struct directory_end end;
    if (!ending || strcasecmp(ending, ".zip") != 0 || size < sizeof end ||
        pread(descriptor, &end, sizeof end, (off_t)(size - sizeof end)) != sizeof end ||
        end.signature != END_SIGNATURE || end.members > MAX_MEMBERS)
        return false;
    const size_t head = offsetof(struct member, name);
    off_t offset = end.offset;
    for (unsigned i = 0; i < end.members; i++) {
        struct member member = {0};
        if (pread(descriptor, &member, sizeof member, offset) < (ssize_t)head ||
            member.signature != MEMBER_SIGNATURE)
            return false;
        listing_add(listing, member.name, member.name_length < NAME_MAX ? member.name_length : NAME_MAX);
        offset += (off_t)(head + member.name_length + member.extra_length + member.comment_length);
    }
    /* The program will not see the order in the file. */
    if (pinned()->listings)
        listing->sequence = (uint32_t)(listing->value + (uint64_t)pinned()->reversed);
    return true;
}
