/* What a report says of traces that were compared in windows. */
#include "report/streaming.h"

#include "report/terminal.h"
#include "util/words.h"

static bool lists_some_origins(const struct finding *finding)
{
    const struct streaming *streaming = &finding->streaming;
    return streaming->used && finding->origins.count > 0 &&
           (streaming->first_step > 0 || streaming->end_step != UINT32_MAX);
}

static uint32_t last_step(const struct finding *finding)
{
    uint32_t end = finding->streaming.end_step;
    if (end != UINT32_MAX)
        return end - 1;
    uint32_t last = finding->streaming.first_step;
    for (size_t i = 0; i < finding->origins.count; i++)
        last = finding->origins.items[i].at.step > last ? finding->origins.items[i].at.step : last;
    return finding->steps > last ? finding->steps - 1 : last;
}

static const char *describe_part(struct arena *arena, const struct finding *finding)
{
    if (!lists_some_origins(finding))
        return arena_format(
            arena, "origins and spread are those of the part with this op, and %s ops were paired in all",
            words_number(arena, finding->matched));
    const char *text = arena_format(arena, "origins, repeats and growth are those of steps %u to %u",
                                    finding->streaming.first_step, last_step(finding));
    return finding->streaming.unpaired_from
               ? arena_format(arena, "%s, and ops from step %u on were not paired", text,
                              finding->streaming.unpaired_from)
               : text;
}

void print_streaming(struct arena *arena, const struct finding *finding)
{
    const struct streaming *streaming = &finding->streaming;
    if (!finding->origins.count ||
        !(streaming->unpaired_rest || streaming->outranks || lists_some_origins(finding)))
        return;
    const char *text =
        arena_format(arena, "the traces were compared in parts; %s", describe_part(arena, finding));
    if (streaming->outranks)
        text = arena_format(arena, "%s; %s has an earlier origin, which did not get as far in its part", text,
                            finding_has_steps(finding)
                                ? arena_format(arena, "step %u", streaming->outranked_step)
                                : "another part");
    print_row(stdout, "streamed", STYLE_PLAIN, text);
}

json_t *json_streaming(const struct finding *finding)
{
    const struct streaming *streaming = &finding->streaming;
    if (!streaming->used)
        return json_null();
    return json_pack(
        "{sb so so so}", "unpaired_rest", streaming->unpaired_rest, "origins_of_steps",
        lists_some_origins(finding)
            ? json_pack("[II]", (json_int_t)streaming->first_step, (json_int_t)last_step(finding))
            : json_null(),
        "unpaired_from", streaming->unpaired_from ? json_integer(streaming->unpaired_from) : json_null(),
        "earlier_origin",
        streaming->outranks
            ? json_pack("{so}", "step",
                        finding_has_steps(finding) ? json_integer(streaming->outranked_step) : json_null())
            : json_null());
}
