#include "job/selector.h"

#include "util/hash.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#define FIELD(name) #name, offsetof(struct selector, name)

enum value_kind {
    VALUE_TEXT,
    VALUE_RANGE,
    VALUE_LINE,
    VALUE_SHAPE
};

static const struct key {
    const char *name;
    size_t offset;
    enum value_kind kind;
    const char *example;
} keys[] = {
    {FIELD(op), VALUE_TEXT, "aten::sum"},        {FIELD(node), VALUE_TEXT, "dense/MatMul"},
    {FIELD(layer), VALUE_TEXT, "model.head"},    {FIELD(line), VALUE_LINE, "train.py:31"},
    {FIELD(shape), VALUE_SHAPE, "512x64"},       {FIELD(step), VALUE_RANGE, "3, 3-5 or all"},
    {FIELD(rank), VALUE_RANGE, "0, 0-3 or all"}, {FIELD(nth), VALUE_RANGE, "1, 1-5 or all"},
    {FIELD(operand), VALUE_RANGE, "0"},
};

static const struct range everything = {0, UINT64_MAX};

static bool take_number(const char **text, uint64_t *number)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    errno = 0;
    *number = strtoull(*text, &end, 10);
    *text = end;
    return errno == 0;
}

static bool parse_range(const char *text, struct range *range)
{
    *range = everything;
    if (strcmp(text, "all") == 0)
        return true;
    if (!take_number(&text, &range->first))
        return false;
    range->last = range->first;
    if (*text == '-' && (text++, !take_number(&text, &range->last)))
        return false;
    return !*text && range->first <= range->last;
}

static bool is_shape(const char *text)
{
    uint64_t extent;
    if (strcmp(text, "scalar") == 0)
        return true;
    while (take_number(&text, &extent))
        if (*text++ != 'x')
            return !text[-1];
    return false;
}

static void unescape(char *text)
{
    char *to = text;
    for (; *text; text++) {
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *to++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *to++ = *text;
        }
    }
    *to = '\0';
}

static bool store(struct selector *selector, const struct key *key, char *value)
{
    void *field = (char *)selector + key->offset;
    unescape(value);
    if (key->kind == VALUE_RANGE)
        return parse_range(value, field) && selector->nth.last > 0;
    if (key->kind != VALUE_LINE) {
        *(const char **)field = value;
        return key->kind == VALUE_SHAPE ? is_shape(value) : *value != '\0';
    }
    char *colon = strrchr(value, ':');
    if (!colon || colon == value || !parse_range(colon + 1, field))
        return false;
    *colon = '\0';
    selector->file = value;
    return true;
}

static bool parse_term(char *term, bool first, struct selector *selector, struct error *error)
{
    char *value = strchr(term, '=');
    if (!value)
        return (first && store(selector, &keys[0], term)) ||
               FAIL(error, "'%s' is not of the form KEY=VALUE, as in aten::sum,step=3", term);
    *value++ = '\0';
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        if (strcmp(term, key->name) == 0)
            return store(selector, key, value) ||
                   FAIL(error, "%s= takes a value such as %s, not '%s'", term, key->example, value);
    return FAIL(error, "'%s' is no key: they are op, step, line, layer, node, shape, rank, nth and operand",
                term);
}

bool selection_parse(char *text, struct selection *selection, struct error *error)
{
    selection->count = 0;
    for (char *terms; (terms = strsep(&text, ";"));) {
        if (selection->count == MAX_SELECTORS)
            return FAIL(error, "at most %d ops can be named at once", MAX_SELECTORS);
        struct selector *selector = &selection->selectors[selection->count++];
        *selector =
            (struct selector){.step = everything, .rank = everything, .nth = {1, 1}, .operand = {1, 0}};
        for (char *start = terms, *term; (term = strsep(&terms, ","));)
            if (!parse_term(term, term == start, selector, error))
                return false;
    }
    return true;
}

bool capture_size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    static const char *const units[][3] = {
        {"", "B", ""}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}, {"T", "TB", "TiB"}};
    const char *unit = text;
    bool is_number = take_number(&unit, bytes) && *bytes > 0;
    unit += *unit == ' ';
    for (size_t power = 0; is_number && power < COUNT_OF(units); power++) {
        for (size_t i = 0; i < COUNT_OF(*units); i++) {
            if (strcasecmp(unit, units[power][i]) == 0 && *bytes < UINT64_C(1) << (60 - 10 * power)) {
                *bytes <<= 10 * power;
                return true;
            }
        }
    }
    return FAIL(error, "a size is a whole number of bytes above 0, or such as 64K, 256M or 2G, not '%s'",
                text);
}

bool selector_fits_shape(const struct selector *selector, int ndim, const int64_t *shape)
{
    const char *text = selector->shape;
    if (!text)
        return true;
    if (ndim == 0)
        return strcmp(text, "scalar") == 0;
    for (int i = 0; i < ndim; i++) {
        uint64_t extent;
        if ((i > 0 && *text++ != 'x') || !take_number(&text, &extent) || extent != (uint64_t)shape[i])
            return false;
    }
    return !*text;
}

static bool fits(const char *wanted, const char *text)
{
    return !wanted || (text && strcmp(wanted, text) == 0);
}

/* "train.py" fits "src/train.py". */
static bool fits_file(const char *wanted, const char *path)
{
    size_t length = path ? strlen(path) : 0, tail = strlen(wanted);
    return path && tail <= length && strcmp(path + length - tail, wanted) == 0 &&
           (tail == length || path[length - tail - 1] == '/');
}

bool selector_fits_op(const struct selector *selector, const struct op_info *info)
{
    const struct call_site *site = info->site;
    if (!fits(selector->op, info->name) || !fits(selector->node, info->node) ||
        !fits(selector->layer, site ? site->layer : NULL))
        return false;
    for (int i = 0; selector->file && site && i < site->frame_count; i++)
        if (range_holds(selector->line, (uint64_t)site->frames[i].line) &&
            fits_file(selector->file, site->frames[i].file))
            return true;
    return !selector->file;
}
