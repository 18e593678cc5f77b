/* Stands in for attach.c on the architectures whose C++ calling convention the probe does not know. */
#include "probes/pytorch/attach.h"

#include "runtime/probe.h"

void attach_native(void *handle)
{
    (void)handle;
    probe_failed("pytorch", "PyTorch can be traced on x86-64 only");
}

void attach_python(void *handle)
{
    attach_native(handle);
}

void attach_forked(void)
{
}

void attach_stepped(void)
{
}
