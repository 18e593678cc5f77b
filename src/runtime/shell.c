/* Follows the job through system and popen. They start the shell from inside libc, out of the reach of
 * exec.c, so what the environment lacks is exported at the start of the shell's command. */
#include "runtime/pinned.h"
#include "runtime/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void put_export(FILE *stream, const char *variable)
{
    fputs("export '", stream);
    for (; *variable; variable++) {
        if (*variable == '\'')
            fputs("'\\''", stream);
        else
            fputc(*variable, stream);
    }
    fputs("'; ", stream);
}

/* NULL if the command is to run as it is. */
static char *with_exports(const char *command)
{
    size_t room = command ? environment_room(environ) : 0, size;
    char role[ROLE_ENTRY_BYTES];
    bool has_role = command && pinned_role_entry(role, "sh", true, NULL);
    if (room == 0 && !has_role)
        return NULL;
    char *text = NULL, **added = NULL;
    void *copy = malloc(room + 1);
    FILE *stream = copy ? open_memstream(&text, &size) : NULL;
    if (stream) {
        if (room > 0)
            environment_complete(environ, copy, &added);
        for (; added && *added; added++)
            put_export(stream, *added);
        if (has_role)
            put_export(stream, role);
        fputs(command, stream);
        bool whole = !ferror(stream);
        if (fclose(stream) != 0 || !whole) {
            free(text);
            text = NULL;
        }
    }
    free(copy);
    if (!text)
        trace_mark_failure(settings.launch_path, ENOMEM);
    return text;
}

PROBE_EXPORT int system(const char *command)
{
    int (*next)(const char *) = dlsym(RTLD_NEXT, "system");
    char *longer = with_exports(command);
    int status = next(longer ? longer : command);
    free(longer);
    if (command)
        waits_note_status(status);
    return status;
}

PROBE_EXPORT FILE *popen(const char *command, const char *mode)
{
    FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, "popen");
    char *longer = with_exports(command);
    FILE *stream = next(longer ? longer : command, mode);
    free(longer);
    return stream;
}
