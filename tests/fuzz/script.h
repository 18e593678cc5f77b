/* The fuzzer's input: a script from which two traces are built, with every checksum right. Its first byte
 * picks a command. Items follow, each a type, a 16-bit size and that many bytes. An item of a type that is
 * not listed here is a record of the trace format, and a RECORD_BEGIN opens a block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum item_type {
    ITEM_SIDES = 0x70, /* one byte: what follows goes into A (1), B (2) or both (3) */
    ITEM_FILE,         /* a `struct file_item`, then the name of a trace file */
    ITEM_BLOCK_TYPE,   /* one byte, for the blocks that follow */
    ITEM_RAW_FILE,     /* the path of a file that has no header */
    ITEM_RAW,          /* bytes for the file, as they are */
    ITEM_ARCHIVE /* the files that follow are the members of a .tar.gz, whose raw items go between them */
};

struct file_item {
    uint8_t role, ending, status, failure;
    uint8_t progress[6];
};

struct item {
    unsigned type;
    const uint8_t *bytes;
    size_t size;
};

enum {
    SCRIPT_START = 1,
    ITEM_HEADER = 3
};

/* Takes the item at `*at`, or as much of it as there is. */
static inline bool item_next(const uint8_t *script, size_t size, size_t *at, struct item *item)
{
    if (*at + ITEM_HEADER > size)
        return false;
    size_t claimed = script[*at + 1] | (size_t)script[*at + 2] << 8, left = size - *at - ITEM_HEADER;
    *item = (struct item){script[*at], script + *at + ITEM_HEADER, claimed < left ? claimed : left};
    *at += ITEM_HEADER + item->size;
    return true;
}

/* Makes the directory or the archive `path`, for side 1 or 2. */
void script_build(const uint8_t *script, size_t size, unsigned side, const char *path);

/* What libFuzzer calls, and what it offers. */
int LLVMFuzzerTestOneInput(const uint8_t *script, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *script, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);
int LLVMFuzzerRunDriver(int *count, char ***words, int (*run)(const uint8_t *, size_t));
