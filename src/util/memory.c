#include "util/memory.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Under tools/fuzz, AddressSanitizer must see the end of each allocation. */
#ifdef __has_feature
#if __has_feature(coverage_sanitizer)
#define ARENA_BLOCK_SIZE 1
#endif
#endif
#ifndef ARENA_BLOCK_SIZE
#define ARENA_BLOCK_SIZE (1 << 18)
#endif

enum {
    EXIT_TROUBLE = 2
};

struct arena_block {
    struct arena_block *next;
    size_t size;
    alignas(uint64_t) unsigned char bytes[];
};

static void *checked(void *memory)
{
    if (!memory) {
        fputs("ndbisect: out of memory\n", stderr);
        exit(EXIT_TROUBLE);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size));
}

void *list_make_room(void *items, size_t count, size_t *capacity, size_t size)
{
    if (items && count < *capacity)
        return items;
    *capacity = count < 2 ? 4 : count + count / 2;
    return reallocate(items, *capacity, size);
}

void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return checked(NULL);
    bytes = (bytes + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
    if (!arena->blocks || arena->blocks->size - arena->used < bytes) {
        size_t room = bytes > ARENA_BLOCK_SIZE ? bytes : ARENA_BLOCK_SIZE;
        struct arena_block *block = allocate(1, sizeof *block + room);
        block->next = arena->blocks;
        block->size = room;
        *arena = (struct arena){.blocks = block};
    }
    arena->used += bytes;
    return arena->blocks->bytes + arena->used - bytes;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_allocate(arena, 1, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_vformat(struct arena *arena, const char *format, va_list arguments)
{
    char *text;
    int length = vasprintf(&text, format, arguments);
    if (length < 0)
        return checked(NULL);
    char *copy = arena_copy(arena, text, (size_t)length + 1);
    free(text);
    return copy;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
