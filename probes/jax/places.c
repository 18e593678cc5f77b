/* Makes a call site of the traceback that JAX keeps with an equation. */
#include "probes/jax/jax.h"
#include "probes/python/files.h"
#include "probes/python/intern.h"
#include "trace/op.h"

#include <string.h>

PyObject *jax_site_at(PyObject *self, PyObject *arguments)
{
    (void)self;
    const char *layer;
    PyObject *frames, *address;
    if (!py.PyArg_ParseTuple(arguments, "zOO", &layer, &frames, &address))
        return NULL;
    struct call_site site;
    memset(&site, 0, sizeof site);
    site.layer = layer ? intern_text(layer) : NULL;
    if (!files_add_user_frames(&site, frames))
        return NULL;
    const struct call_site *outer = site.frame_count ? NULL : py.PyLong_AsVoidPtr(address);
    for (int i = 0; outer && i < outer->frame_count; i++)
        if (outer->frames[i].user)
            memcpy(&site.frames[site.frame_count++], &outer->frames[i], sizeof *site.frames);
    return py.PyLong_FromVoidPtr(intern_bytes(&site, sizeof site, NULL));
}
