/* The probe that gives other probes' ops their Python source lines and layers. */
#include "python.h"

#include "files.h"
#include "frames.h"
#include "imports.h"
#include "lifetimes.h"
#include "runtime/call_note.h"
#include "shutdown.h"
#include "sites.h"
#include "versions.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_NOTE = 256
};

typedef const struct call_site *site_finder(bool may_wait);

static _Atomic(site_finder *) find_site;

static void load(void)
{
    files_remember_directory();
    versions_remember_hash_seed();
}

static void notice_atexit(const char *name, PyObject *module)
{
    (void)module;
    if (strcmp(name, "atexit") == 0)
        shutdown_prepare();
}

void python_frames_prepare(void)
{
    static atomic_flag prepared = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&prepared))
        return;
    versions_note();
    files_prepare();
    char interpreter[PATH_MAX];
    call_note_interpreter(python_text(py.PySys_GetObject("executable"), interpreter, sizeof interpreter));
    const char *obstacle = frames_calibrate();
    if (obstacle) {
        char note[MAX_NOTE];
        snprintf(note, sizeof note, "no layers, and source lines only where the GIL could be taken: %s",
                 obstacle);
        probe_note("python.sites", note);
        find_site = sites_from_api;
    } else {
        lifetimes_watch_code();
        shutdown_prepare();
        imports_watch(notice_atexit);
        find_site = sites_from_memory;
    }
}

bool python_frames_readable(void)
{
    return find_site == sites_from_memory;
}

static void prepare_sites(void)
{
    static atomic_bool prepared;
    int saved_errno = errno;
    struct python_visit visit;
    /* A library's worker has no part in Python, and the thread that holds the lock may be waiting for it. */
    if (!prepared && python_bind() && py.PyGILState_GetThisThreadState() && python_enter(&visit, true)) {
        /* The program may have changed its path since the frames were prepared. */
        if (!atomic_exchange(&prepared, true) && find_site)
            versions_note();
        python_frames_prepare();
        python_leave(&visit);
    }
    errno = saved_errno;
}

static const struct call_site *site_here(bool may_wait)
{
    /* Before 3.10 the collector cannot be paused, so naming a layer can run a finalizer, and that an op. */
    static _Thread_local bool busy;
    site_finder *find = find_site;
    if (!find || busy)
        return NULL;
    int saved_errno = errno;
    busy = true;
    const struct call_site *site = find(may_wait);
    busy = false;
    errno = saved_errno;
    return site;
}

const struct probe python_probe = {
    .name = "python",
    .load = load,
    .forked = shutdown_forked,
    .prepare_sites = prepare_sites,
    .site_here = site_here,
};
