/* The variables that attach the library to a command. */
#include "job/pins.h"
#include "job/variables.h"
#include "launcher/running.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool prepare_library(struct running *running, struct error *error)
{
    if (!library_find(running->library, error))
        return false;
    if (preload_can_name(running->library))
        return true;
    running->library_file = open(running->library, O_RDONLY | O_CLOEXEC);
    if (running->library_file < 0)
        return FAIL(error, "cannot open %s: %s", running->library, strerror(errno));
    snprintf(running->library, sizeof running->library, "/proc/%d/fd/%d", (int)getpid(),
             running->library_file);
    return true;
}

void list_variables(struct running *running)
{
    const struct run_request *request = running->request;
    if (request->replay)
        LIST_ADD(running->variables, arena_format(&running->arena, VARIABLE_REPLAY "=%s", request->replay));
    for (const char *const *entry = request->variables; entry && *entry; entry++)
        LIST_ADD(running->variables, *entry);
    LIST_ADD(running->variables, NULL);
}

static void prepare_pins(void)
{
    struct pins pins;
    struct error error;
    char *tunables = pins_parse(getenv(VARIABLE_PIN), &pins, &error) && pins.memory
                         ? list_with_word(getenv("GLIBC_TUNABLES"), ":", PIN_MEMORY_TUNABLE)
                         : NULL;
    if (tunables)
        setenv("GLIBC_TUNABLES", tunables, true);
    free(tunables);
}

void set_environment(const struct running *running)
{
    struct arena arena = {0};
    const char *path = running->launch.path, *preload = getenv("LD_PRELOAD");
    /* The user's libraries stay first: sanitizers and allocators need to be. */
    setenv("LD_PRELOAD",
           preload && *preload ? arena_format(&arena, "%s:%s", preload, running->library) : running->library,
           true);
    setenv(VARIABLE_OUT, arena_format(&arena, "%.*s", (int)(strrchr(path, '/') - path), path), true);
    setenv(VARIABLE_LAUNCH, path, true);
    unsetenv(VARIABLE_ROOT);
    unsetenv(VARIABLE_ROLE);
    unsetenv(VARIABLE_STEPS);
    unsetenv(VARIABLE_SKETCH);
    unsetenv(VARIABLE_REPLAY);
    unsetenv(VARIABLE_AGAINST);
    for (const char *const *entry = running->variables.items; *entry; entry++)
        putenv((char *)*entry);
    prepare_pins();
    if (running->request->unrecorded)
        setenv(VARIABLE_OUT, "", true);
    if (running->request->steps)
        setenv(VARIABLE_STEPS, arena_format(&arena, "%ld", running->request->steps), true);
    if (running->request->sketch)
        setenv(VARIABLE_SKETCH, "1", true);
    arena_free(&arena);
}
