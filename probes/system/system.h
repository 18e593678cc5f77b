/* What the files of the system's probe share. A `caller` is the return address of a call into the C library.
 */
#pragma once

#include "runtime/probe.h"

#include <dirent.h>
#include <stddef.h>

enum caller_kind {
    CALLER_OTHER,
    CALLER_SELF,
    CALLER_ALLOCATOR,
    CALLER_INTERPRETER
};

/* system.c */
enum caller_kind system_caller(const void *caller);

struct visit {
    int saved_errno, cancel_state;
};

/* False, with nothing to undo, where it is not safe to allocate or take a lock, as in a signal handler or the
 * child of a vfork. `caller` is NULL for a call that Python code makes. */
bool system_enter(struct visit *visit, const void *caller);
void system_leave(const struct visit *visit);

/* Whether this thread may look at one more call of a kind that can come by the million. */
bool system_affords(enum inflow_kind kind);

/* Sets the inflow's site. False if the call is none of the program's business, as during an import. */
bool system_locate(struct inflow *inflow, const void *caller);

bool system_has_room(const struct inflow *inflow);

/* Whether it is news, and there is room for it. `version` tells apart inflows that are otherwise alike. */
bool system_admit(const struct inflow *inflow, uint64_t version);

/* paths.c */
void paths_start(void);
bool path_is_data(const char *path);

/* The interned name under which a trace may hold the path, or NULL. */
const char *path_for_trace(const char *path);

/* files.c */
void files_opened(const char *call, const char *path, int descriptor, const void *caller);

/* archives.c: false unless the file is a zip archive. */
bool archive_list(int descriptor, uint64_t size, struct inflow *listing);

/* listings.c. A `path` may be NULL, and an `entry` is NULL at the end. */
void listing_add(struct inflow *listing, const char *name, size_t length);
void listings_opened(DIR *folder, const char *path, const void *caller);
void listings_read(const DIR *folder, const struct dirent *entry);
void listings_scanned(const char *path, struct dirent *const *entries, int count, const void *caller);

/* entropy.c */
void entropy_read(const char *call, const void *caller);
void entropy_seeded(const char *call, uint64_t seed, unsigned flags, const void *caller);
bool seed_is_the_time(uint64_t seed, uint64_t earlier_seconds);

/* Returns whether the draw is the program's own. */
bool entropy_drawn(const char *call, unsigned flags, const struct call_site *made);

/* Between these two, entropy only fills a generator that may never be drawn from. The second returns whether
 * any was read. */
unsigned entropy_filling(void);
bool entropy_filled(unsigned mark);

/* interpreter.c */
enum python_place {
    PLACE_NO_PYTHON,
    PLACE_IMPORT,
    PLACE_HOUSEKEEPING, /* a library makes a name or a key */
    PLACE_LIBRARY,
    PLACE_USER
};

/* For each path that the program opens. */
void interpreter_notice(const char *path, const void *caller);
enum python_place interpreter_place(void);
bool interpreter_in_user_code(void);

/* Whether a library's file, named from its folder of packages, makes names or keys. */
bool interpreter_keeps_house(const char *file);

/* Where the calling Python code makes a generator; NULL during an import. */
const struct call_site *interpreter_site(void);

/* These need Python's lock. */
struct PyObject;
void interpreter_seeded(const char *call, struct PyObject *seed);
void random_imported(const char *name, struct PyObject *module);
void random_adopt_global(void);
void random_forked(void);
void numpy_imported(const char *name, struct PyObject *module);
void sets_watch(void);
