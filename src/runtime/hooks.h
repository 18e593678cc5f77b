/* Interposes the functions of a library, by whichever way the program reaches them: the dynamic linker,
 * dlsym, or an address that the library hands out. One wrapper can serve many symbols, and many copies of a
 * library. Wrappers run in every traced process, even once recording has stopped. */
#pragma once

#include <stdbool.h>

struct hook {
    const char *name;
    void *wrapper;                    /* NULL to pass the call on as it is */
    void (*notice)(const char *name); /* or NULL; runs before the call */
    unsigned variant;                 /* for the wrapper */
    bool pins;                        /* it runs in a process that is not traced, too */
};

/* A loaded library that defines hooked functions. It is never unloaded. */
struct hooked_library {
    void *handle;
    const char *path;
    void *_Atomic state; /* for its probe, such as a table of functions; NULL at first */
};

/* A hook, and one definition that it stands in for. Valid for the life of the process. */
struct binding {
    const struct hook *hook;
    void *real;
    struct hooked_library *library;
};

/* What the running wrapper was called for. It must ask before it calls anything else. */
const struct binding *hook_binding(void);

#define HOOK_REAL(binding, wrapper) ((__typeof__(&(wrapper)))(binding)->real)

/* Where this caller's call of an exported symbol goes. A function that is exported by hand, to spare its
 * usual callers the way through a hook, passes as `entry` a hook that has only a name, and gets the real
 * definition. */
void *hook_real_for(const void *entry, const void *caller);

/* The library's own definition of a function, never a wrapper; NULL if it has none. Not cached. */
void *hook_find(const struct hooked_library *library, const char *name);

/* For a function that the library has handed out: the address of a wrapper, if it is that of a hooked symbol
 * whose name starts with `prefix`, and otherwise `address`. */
void *hook_wrap(struct hooked_library *library, const char *prefix, void *address);

/* Exports `symbol`, spelled as the library exports it, once exports.map lets it through. The wrapper must
 * have the type that the library's header gives the symbol. */
#define HOOK(symbol, wrapper, variant)                   \
    HOOK_CHECK(#symbol, __typeof__(&(symbol)), wrapper); \
    HOOK_ROW(hook_##symbol, #symbol, wrapper, 0, variant)

/* The same for a symbol that the header describes only by a pointer type, or under another name. */
#define HOOK_AS(symbol, pointer_type, wrapper, variant) \
    HOOK_CHECK(#symbol, pointer_type, wrapper);         \
    HOOK_ROW(hook_##symbol, #symbol, wrapper, 0, variant)

/* Only tells `notice` of each call, so it needs no signature. */
#define HOOK_NOTICE(symbol, notice) HOOK_ROW(hook_##symbol, #symbol, 0, notice, 0)

/* For a hook that a pin needs, with or without a trace. */
#define HOOK_PIN(symbol, wrapper) HOOK_LISTED(hook_##symbol, #symbol) = {#symbol, wrapper, 0, 0, true}

#define HOOK_CHECK(name, pointer_type, wrapper)                                        \
    _Static_assert(__builtin_types_compatible_p(pointer_type, __typeof__(&(wrapper))), \
                   "the wrapper of " name " does not have the type that the header declares")

/* The exported symbol leaves its row in r11, for hooks_entry.S. It is aligned, as C++ takes an odd pointer to
 * a member function for a virtual one. */
#define HOOK_STUB(name, row)                                                                     \
    ".pushsection .text\n.balign 16\n.globl " name "\n.type " name ", @function\n" name ":\n"    \
    ".cfi_startproc\nendbr64\nleaq " row "(%rip), %r11\njmp hook_enter_exported\n.cfi_endproc\n" \
    ".size " name ", . - " name "\n.popsection\n"

/* The linker gathers the rows. */
#define HOOK_LISTED(row, name)                                                                  \
    __asm__(HOOK_STUB(name, #row) ".pushsection ndbisect_hooks, \"aw\"\n.balign 8\n.quad " #row \
                                  "\n.popsection");                                             \
    __attribute__((used, visibility("hidden"))) const struct hook row

#define HOOK_ROW(row, name, wrapper, notice, variant) \
    HOOK_LISTED(row, name) = {name, wrapper, notice, variant}

/* A hook that needs no relocation, so that thousands cost nothing as a process starts. `wrapper` is a hidden
 * symbol, and `variant` is text for the assembler. hook_wrap does not know it. */
#define HOOK_DORMANT(name, wrapper, variant)                                                            \
    __asm__(HOOK_STUB(name, ".L" name) ".pushsection ndbisect_dormant, \"a\"\n.balign 4\n.L" name ":\n" \
                                       ".long .Lrow_" name " - .L" name ", " #wrapper " - .L" name      \
                                       ", " variant "\n"                                                \
                                       ".asciz \"" name "\"\n.org .L" name                              \
                                       " + 48\n.popsection\n.lcomm .Lrow_" name ", 32")

_Static_assert(sizeof(struct hook) == 32, "HOOK_DORMANT leaves room for another size");
