#include "sites.h"

#include "files.h"
#include "intern.h"
#include "layers.h"
#include "lifetimes.h"
#include "shutdown.h"
#include "util/text.h"

#include <string.h>

enum {
    MAX_USER_FRAMES = CALL_SITE_MAX_FRAMES - 1,
    MAX_FUNCTION_NAME = 256
};

/* Which frames a site has taken so far, going outwards. */
struct selection {
    int frames, user_frames;
};

static bool select_frame(struct selection *selection, const char *file, bool user)
{
    /* What started pytest is no part of a test's place, and differs under xdist. */
    if (!user && file[0] == '_' && starts_with(file, "_pytest/"))
        selection->user_frames = MAX_USER_FRAMES;
    if (user ? selection->user_frames == MAX_USER_FRAMES
             : selection->frames > 0 || strcmp(file, OWN_PYTHON_FILE) == 0)
        return false;
    selection->frames++;
    selection->user_frames += user;
    return true;
}

struct stack {
    struct selection selection;
    struct {
        const struct function *function;
        PyObject *code;
        int position;
    } frames[CALL_SITE_MAX_FRAMES];
    uint64_t key;
    struct layer_stack layers[LAYER_KIND_COUNT];
};

static void add_layer(struct layer_stack *stack, const struct python_frame *frame, int self_slot)
{
    PyObject *layer = frame_variable(frame, self_slot);
    if (!layer || stack->depth == MAX_LAYER_DEPTH)
        return;
    /* A subclass's call method and its base's are one call. */
    if (stack->depth == 0 || stack->layers[stack->depth - 1] != layer)
        stack->layers[stack->depth++] = layer;
    stack->outermost_frame = frame;
}

static bool walk(const PyThreadState *thread, struct stack *stack)
{
    stack->selection = (struct selection){0};
    stack->key = CACHE_SITE;
    stack->layers[LAYER_TORCH].depth = stack->layers[LAYER_KERAS].depth = 0;

    for (const struct python_frame *frame = frame_innermost(thread); frame; frame = frame_caller(frame)) {
        const struct function *function = function_in(frame);
        if (!function)
            return false;
        if (function->calls)
            add_layer(&stack->layers[function->calls], frame, function->self_slot);
        int index = stack->selection.frames;
        if (select_frame(&stack->selection, function->file, function->user)) {
            stack->frames[index].function = function;
            stack->frames[index].code = frame_code(frame);
            stack->frames[index].position = frame_position(frame);
            stack->key = cache_mix(lifetime_mix(stack->key, frame_code(frame)), frame_position(frame));
        }
    }
    return stack->selection.frames > 0;
}

static const struct call_site *make_site(const struct stack *stack, const char *layer)
{
    struct call_site site;
    memset(&site, 0, sizeof site);
    site.layer = layer;
    for (int i = 0; i < stack->selection.frames; i++) {
        const struct function *function = stack->frames[i].function;
        int line = py.PyCode_Addr2Line(stack->frames[i].code, stack->frames[i].position);
        site_add_frame(&site, function->file, function->name, line, function->user);
    }
    return intern_bytes(&site, sizeof site, NULL);
}

const struct call_site *sites_from_memory(bool may_wait)
{
    const PyThreadState *thread = py.PyGILState_GetThisThreadState();
    if (!thread || !shutdown_defer())
        return NULL;
    struct stack stack;
    bool walked = walk(thread, &stack);
    shutdown_allow();
    if (!walked)
        return NULL;

    /* On its PyTorch backend a Keras layer is a module too, but the user knows it by its Keras name. */
    enum layer_kind kind = stack.layers[LAYER_KERAS].depth ? LAYER_KERAS : LAYER_TORCH;
    const char *layer = stack.layers[kind].depth ? layers_name(&stack.layers[kind], kind, may_wait) : NULL;

    uint64_t key = cache_mix(stack.key, (uintptr_t)layer);
    const struct call_site *site = cache_get(key);
    if (!site && shutdown_defer()) {
        site = make_site(&stack, layer);
        shutdown_allow();
        cache_put(key, site);
    }
    return site;
}

static void add_frame_object(struct call_site *site, struct selection *selection, PyObject *frame)
{
    PyObject *code = py.PyFrame_GetCode(frame);
    PyObject *path = py.PyObject_GetAttrString(code, "co_filename");
    PyObject *name = path ? py.PyObject_GetAttrString(code, "co_name") : NULL;
    PyObject *globals = name ? py.PyObject_GetAttrString(frame, "f_globals") : NULL;
    if (globals) {
        char text[MAX_FUNCTION_NAME];
        struct source_file file = files_identify(path, globals);
        const char *function = intern_text(python_text(name, text, sizeof text));
        if (file.name && function && select_frame(selection, file.name, file.user))
            site_add_frame(site, file.name, function, py.PyFrame_GetLineNumber(frame), file.user);
    }
    py.PyErr_Clear();
    py.Py_DecRef(globals);
    py.Py_DecRef(name);
    py.Py_DecRef(path);
    py.Py_DecRef(code);
}

const struct call_site *sites_from_api(bool may_wait)
{
    PyThreadState *thread = py.PyGILState_GetThisThreadState();
    struct python_visit visit;
    if (!thread || !python_enter(&visit, may_wait))
        return NULL;
    struct call_site site;
    memset(&site, 0, sizeof site);
    struct selection selection = {0};
    PyObject *frame = py.PyThreadState_GetFrame(thread);
    while (frame && selection.user_frames < MAX_USER_FRAMES) {
        add_frame_object(&site, &selection, frame);
        PyObject *caller = py.PyFrame_GetBack(frame);
        py.Py_DecRef(frame);
        frame = caller;
    }
    py.Py_DecRef(frame);
    python_leave(&visit);
    return site.frame_count ? intern_bytes(&site, sizeof site, NULL) : NULL;
}
