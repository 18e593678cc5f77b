/* The limits that no single file shows: where work grows with the product of two counts. */
#include "trace/ceilings.h"

#include "trace/families.h"
#include "trace/named_regions.h"
#include "util/text.h"

#include <inttypes.h>

static bool within(const struct trace *trace, uint64_t product, int bits, const char *what,
                   struct error *error)
{
    return product <= UINT64_C(1) << bits || FAIL(error, "in %s, %s are over %" PRIu64 ", which is the limit",
                                                  trace->path, what, UINT64_C(1) << bits);
}

/* A process takes over its launch's checksums of sources and cells, and its regions. */
static uint64_t count_shared(const struct trace_file *launch)
{
    uint64_t count = launch->marks.count;
    for (size_t i = 0; i < launch->notes.count; i++)
        count += starts_with(launch->notes.items[i].key, "source.") ||
                 starts_with(launch->notes.items[i].key, "cell.");
    return count;
}

bool files_within_ceilings(const struct trace *trace, struct error *error)
{
    struct families families = families_find(trace);
    uint64_t shared = 0;
    for (size_t i = 0; i < trace->launches.count; i++)
        shared += count_shared(&trace->launches.items[i]) *
                  family_of(&families, &trace->launches.items[i])->processes.count;
    families_free(&families);
    return within(trace, shared, SHARED_NOTE_BITS, "the marks and sources of launches times their processes",
                  error);
}

bool attempts_within_ceilings(const struct trace *trace, struct error *error)
{
    return within(trace, trace->attempts.count * (trace->launches.count + trace->processes.count),
                  ATTEMPT_FILE_BITS, "the attempts times the files", error);
}

bool regions_within_ceilings(const struct trace *trace, struct error *error)
{
    if (trace->regions->too_deep)
        return FAIL(error, "in %s, tests nest over %d deep, which is the limit", trace->path,
                    MOST_OPEN_TESTS);
    return !trace->regions->too_many ||
           FAIL(error, "in %s, the regions times the processes that are started in them are over the limit",
                trace->path);
}
