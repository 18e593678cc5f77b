#include "trace/extent.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATTERN_SIZE = 256
};

const struct extent_name extent_names[EXTENT_SETTINGS] = {
    [EXTENT_DETAIL] = {"--detail", "NDBISECT_DETAIL", "extent.detail"},
    [EXTENT_EVERY] = {"--every", "NDBISECT_EVERY", "extent.every"},
    [EXTENT_WINDOW] = {"--window", "NDBISECT_WINDOW", "extent.window"},
    [EXTENT_RANKS] = {"--ranks", "NDBISECT_RANKS", "extent.ranks"},
    [EXTENT_OPS] = {"--ops", "NDBISECT_OPS", "extent.ops"},
    [EXTENT_LAYERS] = {"--layers", "NDBISECT_LAYERS", "extent.layers"},
};

const char *detail_name(enum detail detail)
{
    static const char *const names[DETAIL_COUNT] = {"op", "outputs", "step"};
    return names[detail];
}

/* These two return where the text goes on, or NULL. */
static const char *read_number(const char *text, uint32_t *number)
{
    char *end;
    if (!isdigit((unsigned char)*text))
        return NULL;
    unsigned long long value = strtoull(text, &end, 10);
    *number = (uint32_t)value;
    return value <= INT32_MAX ? end : NULL;
}

/* "7", "7-9" or "7-" */
static const char *read_range(const char *text, uint32_t *first, uint32_t *last)
{
    if (!(text = read_number(text, first)))
        return NULL;
    *last = *text == '-' ? NO_LAST_STEP : *first;
    if (*text == '-' && isdigit((unsigned char)*++text))
        text = read_number(text, last);
    return *first <= *last ? text : NULL;
}

/* False if it is no list of ranges. */
static bool find_rank(const char *list, int rank, bool *found)
{
    for (uint32_t first, last; (list = read_range(list, &first, &last)); list++) {
        *found |= (uint32_t)rank >= first && (uint32_t)rank <= last;
        if (*list != ',')
            return *list == '\0';
    }
    return false;
}

static bool are_patterns(const char *list)
{
    for (size_t length; (length = strcspn(list, ",")) > 0 && length < PATTERN_SIZE; list += length + 1)
        if (!list[length])
            return true;
    return false;
}

static bool matches(const char *list, const char *text)
{
    while (text && *list) {
        char pattern[PATTERN_SIZE];
        size_t length = strcspn(list, ",");
        *(char *)mempcpy(pattern, list, length) = '\0';
        if (strpbrk(pattern, "*?") ? fnmatch(pattern, text, 0) == 0 : strstr(text, pattern) != NULL)
            return true;
        list += length + (list[length] == ',');
    }
    return false;
}

/* Returns what the text should have been, or NULL. */
static const char *parse_setting(struct extent *extent, enum extent_setting setting, const char *text)
{
    const char *end;
    bool found = false;
    switch (setting) {
    case EXTENT_DETAIL:
        for (extent->detail = 0; extent->detail < DETAIL_COUNT; extent->detail++)
            if (strcmp(text, detail_name(extent->detail)) == 0)
                return NULL;
        return "op, outputs or step";
    case EXTENT_EVERY:
        end = read_number(text, &extent->every);
        return end && !*end && extent->every > 0 ? NULL : "a whole number above 0";
    case EXTENT_WINDOW:
        end = read_range(text, &extent->first_step, &extent->last_step);
        return end && !*end ? NULL : "a step or a range of steps, such as 100, 100-110 or 100-";
    case EXTENT_RANKS:
        return find_rank(text, 0, &found) ? NULL : "a list of ranks, such as 0,4-7";
    default:
        return are_patterns(text) ? NULL : "texts or globs of up to 255 bytes, separated by commas";
    }
}

bool extent_parse(struct extent *extent, bool as_variables, struct error *error)
{
    const char *names[EXTENT_SETTINGS];
    extent->detail = DETAIL_OP;
    extent->every = 1;
    extent->first_step = 0;
    extent->last_step = NO_LAST_STEP;
    for (enum extent_setting setting = 0; setting < EXTENT_SETTINGS; setting++) {
        const char *text = extent->texts[setting];
        const char *expected = text ? parse_setting(extent, setting, text) : NULL;
        names[setting] = as_variables ? extent_names[setting].variable : extent_names[setting].option;
        if (expected)
            return FAIL(error, "%s takes %s, not '%.200s'", names[setting], expected, text);
    }
    if (extent->every > 1 && extent->detail != DETAIL_STEP)
        return FAIL(error, "%s needs %s to be step", names[EXTENT_EVERY], names[EXTENT_DETAIL]);
    if (extent_filters_ops(extent) && extent->detail != DETAIL_OP)
        return FAIL(error, "%s and %s need %s to be op", names[EXTENT_OPS], names[EXTENT_LAYERS],
                    names[EXTENT_DETAIL]);
    if (extent->detail == DETAIL_OP)
        extent->texts[EXTENT_DETAIL] = NULL;
    if (extent->every == 1)
        extent->texts[EXTENT_EVERY] = NULL;
    return true;
}

bool extent_from_environment(struct extent *extent, struct error *error)
{
    for (enum extent_setting setting = 0; setting < EXTENT_SETTINGS; setting++) {
        const char *text = getenv(extent_names[setting].variable);
        extent->texts[setting] = text && *text ? text : NULL;
    }
    return extent_parse(extent, true, error);
}

bool extent_has_step(const struct extent *extent, uint32_t step)
{
    return step >= extent->first_step && step <= extent->last_step &&
           (extent->every == 1 || (step + 1) % extent->every == 0);
}

bool extent_has_rank(const struct extent *extent, int rank)
{
    bool found = !extent->texts[EXTENT_RANKS];
    return found || (find_rank(extent->texts[EXTENT_RANKS], rank, &found) && found);
}

int extent_next_rank(const struct extent *extent, int from)
{
    const char *list = extent->texts[EXTENT_RANKS];
    uint32_t next = list ? INT_MAX : (uint32_t)from;
    for (uint32_t first, last; list && (list = read_range(list, &first, &last));
         list = *list == ',' ? list + 1 : NULL) {
        first = first > (uint32_t)from ? first : (uint32_t)from;
        next = first <= last && first < next ? first : next;
    }
    return (int)next;
}

bool extent_has_op(const struct extent *extent, const char *name, const struct call_site *site)
{
    const char *ops = extent->texts[EXTENT_OPS], *layers = extent->texts[EXTENT_LAYERS];
    return (!ops || matches(ops, name)) && (!layers || matches(layers, site ? site->layer : NULL));
}
