/* What a report says of named regions and tests. */
#include "bisect/by_name.h"
#include "report/json.h"
#include "report/report.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "util/words.h"

static bool is_test(const struct named_region *region)
{
    return region && region->kind == REGION_OF_TEST;
}

const char *describe_compared(const struct finding *finding)
{
    const struct by_name *by_name = &finding->by_name;
    if (by_name->all)
        return by_name->with_rest ? "The runs" : by_name->of_tests ? "The tests" : "The regions";
    return by_name->regions[SIDE_A] || by_name->regions[SIDE_B] ? "The regions" : "The runs";
}

static const char *describe_outcome(struct arena *arena, const struct named_region *test, enum side side)
{
    const char *outcome = region_outcome(arena, test),
               *place = named_region_fact(arena, test, AT_END, REGION_FAILED_AT);
    return arena_format(arena, "%s in %s%s%s", outcome ? outcome : "unfinished", side_name(side),
                        place ? ", at " : "", place ? place : "");
}

static const char *describe_side(struct arena *arena, const struct finding *finding, enum side side)
{
    const struct named_region *region = finding->by_name.regions[side];
    return arena_format(arena, "%s is %s%s%s", side_name(side), finding->traces[side]->path,
                        region ? ":" : "", region ? region->name : "");
}

void print_named_regions(struct arena *arena, const struct finding *finding)
{
    const struct named_region *a = finding->by_name.regions[SIDE_A], *b = finding->by_name.regions[SIDE_B];
    if (is_test(a) && is_test(b) && a->name == b->name) {
        print_row(stdout, "test", STYLE_BOLD, a->name);
        print_row(stdout, "", STYLE_PLAIN,
                  arena_format(arena, "%s; %s", describe_outcome(arena, a, SIDE_A),
                               describe_outcome(arena, b, SIDE_B)));
    } else if (a || b) {
        print_row(stdout, "regions", STYLE_PLAIN,
                  arena_format(arena, "%s, %s", describe_side(arena, finding, SIDE_A),
                               describe_side(arena, finding, SIDE_B)));
    }
}

void print_pairing(struct arena *arena, const struct finding *finding)
{
    const struct by_name *by_name = &finding->by_name;
    const char *noun = by_name->of_tests ? "test" : "region";
    if (!by_name->all || by_name->pairs == 0)
        return;
    const char *text = arena_format(arena, "%s in both runs", words_count(arena, by_name->pairs, noun));
    if (by_name->diverged > 1)
        text = arena_format(arena, "%s, of which %s diverge", text, words_number(arena, by_name->diverged));
    if (by_name->without_ops > 0)
        text = arena_format(arena, "%s; %s with no ops to compare", text,
                            words_number(arena, by_name->without_ops));
    for (int side = 0; side < SIDES; side++)
        if (by_name->only[side] > 0)
            text = arena_format(arena, "%s; %s only in %s", text, words_number(arena, by_name->only[side]),
                                side_name(side));
    if (by_name->paused)
        text = arena_format(arena, "%s; tracing was paused, so this covers only the %ss", text, noun);
    else if (!by_name->with_rest)
        text = arena_format(arena, "%s; this covers only the %ss in both", text, noun);
    print_row(stdout, "paired", STYLE_PLAIN, text);
}

static json_t *json_region(struct arena *arena, const struct named_region *region)
{
    if (!region)
        return json_null();
    return json_pack("{so so so}", "name", json_text(region->name), "outcome",
                     json_text(region_outcome(arena, region)), "failed_at",
                     json_text(named_region_fact(arena, region, AT_END, REGION_FAILED_AT)));
}

static void add_to_origin(json_t *json, const struct origin *origin, const char *region)
{
    json_object_set_new(json_object_get(json, "first"), "region", json_text(region));
    json_object_set_new(json_object_get(json, "cause"), "earlier_test", json_text(origin->culprit));
}

void json_add_regions(struct arena *arena, json_t *report, const struct finding *finding)
{
    const struct by_name *by_name = &finding->by_name;
    if (!by_name->all && !by_name->regions[SIDE_A] && !by_name->regions[SIDE_B])
        return;
    json_t *regions = json_pack("{so so}", "a", json_region(arena, by_name->regions[SIDE_A]), "b",
                                json_region(arena, by_name->regions[SIDE_B]));
    if (by_name->all)
        json_object_update_new(
            regions, json_pack("{sI sI sI sI sI sb}", "paired", (json_int_t)by_name->pairs, "diverged",
                               (json_int_t)by_name->diverged, "without_ops", (json_int_t)by_name->without_ops,
                               "only_a", (json_int_t)by_name->only[SIDE_A], "only_b",
                               (json_int_t)by_name->only[SIDE_B], "whole_runs", by_name->with_rest));
    json_object_set_new(report, "regions", regions);
    for (size_t i = 0; i < finding->origins.count; i++) {
        const struct origin *origin = &finding->origins.items[i];
        const struct named_region *own = by_name->all ? NULL : by_name->regions[origin->at.side];
        add_to_origin(i ? json_array_get(json_object_get(report, "others"), i - 1) : report, origin,
                      origin->region ? origin->region
                      : own          ? own->name
                                     : NULL);
    }
}
