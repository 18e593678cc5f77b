/* Stands in for the runtime and a framework, so that a Python program can ask for its own call site through
 * ctypes. */
#include "runtime/call_note.h"
#include "runtime/probe.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

extern const struct probe python_probe;

PROBE_EXPORT void stand_in_prepare(void);
PROBE_EXPORT const struct call_site *stand_in_site(bool may_wait);
PROBE_EXPORT const struct call_site *stand_in_site_on_native_thread(void);
PROBE_EXPORT const struct call_site *stand_in_site_while_raising(void (*raise_error)(void *), void *type);

void probe_note(const char *key, const char *value)
{
    printf("%s=%s\n", key, value);
    fflush(stdout);
}

void call_note_interpreter(const char *path)
{
    (void)path;
}

__attribute__((constructor)) static void load(void)
{
    python_probe.load();
    pthread_atfork(NULL, NULL, python_probe.forked);
}

void stand_in_prepare(void)
{
    python_probe.prepare_sites();
}

const struct call_site *stand_in_site(bool may_wait)
{
    return python_probe.site_here(may_wait);
}

static void *ask(void *unused)
{
    (void)unused;
    return (void *)python_probe.site_here(true);
}

const struct call_site *stand_in_site_on_native_thread(void)
{
    pthread_t thread;
    void *site;
    if (pthread_create(&thread, NULL, ask, NULL) != 0 || pthread_join(thread, &site) != 0)
        abort();
    return site;
}

const struct call_site *stand_in_site_while_raising(void (*raise_error)(void *), void *type)
{
    raise_error(type);
    return python_probe.site_here(true);
}
