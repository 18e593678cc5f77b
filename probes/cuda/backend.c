/* The probe of the CUDA driver, as the runtime sees it. */
#include "probes/cuda/allocations.h"
#include "probes/cuda/captures.h"
#include "probes/cuda/collector.h"
#include "probes/cuda/digests.h"
#include "probes/cuda/graphs.h"
#include "probes/cuda/memory.h"
#include "probes/cuda/overlaps.h"
#include "runtime/audit.h"

static void finish(void)
{
    collector_finish();
    audit_finish();
}

static void load(void)
{
    static const struct device_backend backend = {digests_queue, captures_keep,          stream_place,
                                                  memory_locate, memory_block_allocated, memory_block_freed,
                                                  finish};
    device_backend_set(&backend);
}

/* A child cannot use its parent's contexts, and other threads may have been changing the tables. */
static void forked(void)
{
    state_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    driver_forked();
    contexts_forked();
    collector_forked();
    streams_forked();
    overlaps_forked();
    memory_forked();
    mappings_forked();
    captures_forked();
    holders_forked();
}

const struct probe cuda_probe = {"cuda", load, .forked = forked};
