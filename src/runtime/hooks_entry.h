/* What hooks_entry.S and hooks.c know of each other. */
#pragma once

#define MAX_BINDINGS 16384
#define THUNK_BYTES 16

#ifndef __ASSEMBLER__

#include "runtime/hooks.h"

extern const char hook_thunks[MAX_BINDINGS * THUNK_BYTES];

void call_on_stack(void *context, void (*work)(void *context), void *top);

/* Returns the function to jump to, as hook_real_for does for an exported symbol. */
void *hook_choose_thunk(unsigned index);

/* The address of a wrapper, or `real` if there can be none. */
void *hook_thunk_for(const struct hook *hook, void *real);

extern const struct hook *const __start_ndbisect_hooks[] __attribute__((weak, visibility("hidden")));
extern const struct hook *const __stop_ndbisect_hooks[] __attribute__((weak, visibility("hidden")));

/* hook_names.c. `entry` is what an exported symbol has left in r11. */
const struct hook *hook_awake(const void *entry);

/* NULL if no hook has that name. */
const struct hook *hook_named(const char *name);

/* references.c: for the libraries that the program starts with. */
void references_clear_weak(void);

/* Before each dlopen, to which it returns the real one; and before each dlsym. */
void *references_note_dlopen(const char *path, int flags);
void references_hook_deep(void *handle);

struct dlsym_answer {
    void *address;
    void *pass_on_to; /* if not NULL, it answers instead */
};

struct dlsym_answer hook_answer_dlsym(void *handle, const char *name, const void *caller);

#endif
