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

void finding_free(struct finding *finding)
{
    if (!finding)
        return;
    for (size_t i = 0; i < finding->origins.count; i++) {
        struct origin *origin = &finding->origins.items[i];
        free(origin->evidence.items);
        free(origin->fused.ops.items);
        free(origin->entries.items);
        free(origin->spread.path.items);
        free(origin->spread.by_step.items);
    }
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
