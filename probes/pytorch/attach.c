#include "probes/pytorch/attach.h"

#include "probes/python/api.h"
#include "probes/pytorch/callbacks.h"
#include "probes/pytorch/hooks.h"
#include "probes/pytorch/observer.h"

#include <stdio.h>
#include <string.h>

static enum {
    UNTRIED,
    ATTACHED,
    FAILED
} state;

static bool start(void *handle)
{
    char reason[256];
    const char *missing = library_bind(handle);
    const char *unknown = missing ? NULL : layout_calibrate();
    if (!missing && !unknown) {
        observer_start();
        return true;
    }
    if (missing)
        snprintf(reason, sizeof reason, "this build of PyTorch lacks %s (2.4 or later is needed)", missing);
    else
        snprintf(reason, sizeof reason, "this build's %s has an unknown layout", unknown);
    probe_failed("pytorch", reason);
    return false;
}

/* A program that embeds Python can come by both ways. */
static bool start_once(void *handle)
{
    if (state == UNTRIED)
        state = start(handle) ? ATTACHED : FAILED;
    return state == ATTACHED;
}

void attach_native(void *handle)
{
    if (!start_once(handle))
        return;
    char what[64] = "libtorch";
    /* Major, minor and patch are the top three bytes. */
    uint64_t version = torch.abi_version ? torch.abi_version() : 0;
    if (version)
        snprintf(what, sizeof what, "libtorch %d.%d.%d", (uint8_t)(version >> 56), (uint8_t)(version >> 48),
                 (uint8_t)(version >> 40));
    probe_attached("pytorch", what);
}

void attach_python(void *handle)
{
    if (!start_once(handle))
        return;
    char version[48] = "", what[64];
    struct python_visit visit;
    if (python_bind() && python_enter(&visit, false)) {
        python_text(python_global("torch.version", "__version__"), version, sizeof version);
        python_leave(&visit);
    }
    snprintf(what, sizeof what, "torch%s%s", *version ? " " : "", version);
    probe_attached("pytorch", what);
    call_sites_prepare();
    hooks_start(handle);
}

void attach_forked(void)
{
    if (state == ATTACHED)
        observer_forked();
}

void attach_stepped(void)
{
    if (state == ATTACHED)
        callbacks_update();
}
