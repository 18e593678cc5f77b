/* Lets a probe act once a module has been imported, and leaves no mark in sys.meta_path. */
#pragma once

#include "api.h"

/* Called once a built-in or extension module has been executed. */
typedef void import_watcher(const char *name, PyObject *module);

/* Needs the lock, and python_frames_readable. */
void imports_watch(import_watcher *watcher);

/* For modules written in Python, of whose end the interpreter gives no sign. */
struct loading_watch {
    /* Runs, with the interpreter's lock, as each later module begins to load, until it returns true. It may
     * import modules itself. */
    bool (*act)(void);
    bool watched, busy, done;
};

/* The thread must hold the lock, and `watch` must last. False if this interpreter cannot be watched. */
bool loading_watch(struct loading_watch *watch);

/* Whether a module has run to its end. Needs the lock. */
bool loading_finished(const char *module);
