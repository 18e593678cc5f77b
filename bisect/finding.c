#include "bisect/finding.h"

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {"identical", "diverged", "inconclusive"};
    return names[verdict];
}

const char *origin_kind_name(enum origin_kind kind)
{
    static const char *const names[] = {"computed", "entered", "structure"};
    return names[kind];
}

const char *reach_name(enum reach reach)
{
    static const char *const names[] = {"none", "fades", "unused", "logged", "result", "weights"};
    return names[reach];
}

const char *cause_name(enum cause_kind cause)
{
#define X(constant, name) name,
    static const char *const names[] = {CAUSES(X)};
#undef X
    return names[cause];
}

const char *entry_kind_name(enum entry_kind kind)
{
#define X(constant, name) name,
    static const char *const names[] = {ENTRY_KINDS(X)};
#undef X
    return names[kind];
}

#define ORIGIN_LISTS(X) X(evidence) X(entries) X(fused.ops) X(spread.path) X(spread.by_step)

void finding_doubt(struct finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vformat(&finding->arena, format, arguments);
    va_end(arguments);
    LIST_ADD(finding->reasons, reason);
}

void origin_free(struct origin *origin)
{
#define X(list) free(origin->list.items);
    ORIGIN_LISTS(X)
#undef X
}

struct origin origin_without_lists(struct origin origin)
{
#define X(list) memset(&origin.list, 0, sizeof origin.list);
    ORIGIN_LISTS(X)
#undef X
    return origin;
}

void finding_free(struct finding *finding)
{
    if (!finding)
        return;
    for (size_t i = 0; i < finding->origins.count; i++)
        origin_free(&finding->origins.items[i]);
    for (int side = 0; side < SIDES; side++)
        coverage_free(&finding->coverage[side]);
    for (int side = 0; side < SIDES; side++)
        trace_free(finding->by_name.excerpts[side]);
    for (size_t i = 0; i < finding->by_name.others.count; i++)
        finding_free(finding->by_name.others.items[i]);
    free(finding->by_name.others.items);
    free(finding->origins.items);
    free(finding->reasons.items);
    free(finding->sharding.sums.items);
    free(finding->sharding.equal_ops.items);
    free(finding->differences.items);
    free(finding->warnings.items);
    free(finding->explanation.first_words.items);
    free(finding->explanation.cautions.items);
    free(finding->explanation.changes.items);
    arena_free(&finding->arena);
    free(finding);
}
