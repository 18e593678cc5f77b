/* Asks the dynamic linker what a symbol would mean without this library. A look-up that fails leaves no
 * error for the program's dlerror. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef void *dlsym_function(void *handle, const char *name);

/* Works before any constructor has run. */
dlsym_function *symbols_real_dlsym(void);

/* The real dlsym, asked by this library. */
void *symbol_in(void *handle, const char *name);

/* glibc's struct dl_find_object, which older headers lack. */
struct found_object {
    unsigned long long flags;
    const char *start, *end;
    const struct link_map *map;
    const void *frame_index;
    unsigned long long reserved[7];
};

/* Null before glibc 2.35, whichever glibc the library was built with. */
__attribute__((weak)) int glibc_find_object(uintptr_t address,
                                            struct found_object *found) __asm__("_dl_find_object");

/* The program or library that holds an address, or NULL. */
const struct link_map *symbols_object_at(const void *address);

bool symbol_is_ours(const void *address);

/* A handle, never closed, of the library that holds an address; NULL for the program itself. */
void *symbols_library_at(const void *address, const char **path);

/* Whether RTLD_NEXT leads from this code to this library. */
bool symbols_precede_ours(const void *caller);

/* The definition that a caller would be bound to; NULL if there is none in its scope. */
void *symbol_for_caller(const char *name, const void *caller);

/* The definition in the newest library that has one other than `except`, for a caller that a tail call has
 * hidden. */
void *symbol_anywhere(const char *name, const void *except);
