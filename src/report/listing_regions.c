/* Lists the named regions of a trace. */
#include "report/json.h"
#include "report/listing.h"
#include "report/terminal.h"
#include "trace/named_regions.h"
#include "util/words.h"

enum {
    MOST_REGIONS_SHOWN = 12
};

static const char *outcome_of(struct arena *arena, const struct named_region *region)
{
    return named_region_fact(arena, region, AT_END, REGION_OUTCOME);
}

static bool is_notable(struct arena *arena, const struct named_region *region)
{
    return region->open || named_region_failed(arena, region);
}

void listing_print_regions(struct arena *arena, const struct trace *trace)
{
    size_t count = trace->regions ? trace->regions->all.count : 0, shown = 0;
    bool all_fit = count <= MOST_REGIONS_SHOWN;
    for (int pass = all_fit; pass < 2; pass++) {
        for (size_t i = 0; i < count && shown < MOST_REGIONS_SHOWN; i++) {
            const struct named_region *region = &trace->regions->all.items[i];
            const char *state = region->open ? "still open" : outcome_of(arena, region);
            if (all_fit || is_notable(arena, region) == (pass == 0))
                print_row(stdout, shown++ ? "" : "regions", STYLE_PLAIN,
                          arena_format(arena, "%s: %s%s%s", region->name,
                                       words_count(arena, named_region_op_count(region), "op"),
                                       state ? ", " : "", state ? state : ""));
        }
    }
    if (shown < count)
        print_row(stdout, "", STYLE_PLAIN,
                  arena_format(arena, "and %s more, listed by --json", words_number(arena, count - shown)));
}

json_t *json_named_regions(const struct trace *trace)
{
    struct arena arena = {0};
    json_t *list = json_array();
    for (size_t i = 0; trace->regions && i < trace->regions->all.count; i++) {
        const struct named_region *region = &trace->regions->all.items[i];
        json_array_append_new(list, json_pack("{so sI sb so}", "name", json_text(region->name), "ops",
                                              (json_int_t)named_region_op_count(region), "open", region->open,
                                              "outcome", json_text(outcome_of(&arena, region))));
    }
    arena_free(&arena);
    return list;
}
