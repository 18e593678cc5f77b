/* Fills in {run}. */
#include "explain/guard.h"
#include "util/hash.h"
#include "util/text.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

/* Ten digits that fit an int, so that it serves as a seed too. A count would repeat in the next check. */
static void make_value(char value[RUN_VALUE_SIZE])
{
    const uint64_t least = 1000000000;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(value, RUN_VALUE_SIZE, "%" PRIu64,
             least + hash_bytes((uint64_t)getpid(), &now, sizeof now) % least);
}

const char *placeholder_fill(struct arena *arena, const char *text, char value[RUN_VALUE_SIZE])
{
    const char *done = "", *rest = text;
    for (const char *at; (at = strstr(rest, RUN_PLACEHOLDER));) {
        const char *end = at + strlen(RUN_PLACEHOLDER);
        bool escaped = at > rest && at[-1] == '{' && *end == '}';
        /* A shell's ${run} is not ours. */
        bool literal = escaped || (at > text && at[-1] == '$');
        if (!literal && !*value)
            make_value(value);
        done = arena_format(arena, "%s%.*s%s", done, (int)(at - escaped - rest), rest,
                            literal ? RUN_PLACEHOLDER : value);
        rest = end + escaped;
    }
    return rest == text ? text : arena_format(arena, "%s%s", done, rest);
}
