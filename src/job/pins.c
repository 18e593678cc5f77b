#include "job/pins.h"

#include "util/hash.h"

#include <limits.h>
#include <stddef.h>
#include <stdlib.h>

enum {
    MOST_THREADS = 4096
};

#define AT(member) offsetof(struct pins, member)

static const struct rule {
    const char *name;
    size_t flag, value;
    long least, most; /* of its number; `least` is the default, if it is 0 */
    const char *word; /* the one value that it takes instead */
} rules[] = {
    {PIN_ENTROPY, AT(entropy), AT(seed), 0, INT_MAX},
    {PIN_LISTINGS, AT(listings), AT(reversed), .word = "reversed"},
    {PIN_MEMORY, AT(memory), AT(byte), 0, UCHAR_MAX},
    {PIN_DETERMINISTIC, AT(deterministic)},
    {PIN_THREADS, AT(threads), AT(thread_count), 1, MOST_THREADS},
    {PIN_CLOCK, AT(clock)},
};

static bool spells(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncmp(text, word, length) == 0;
}

/* `text` is NULL if the pin has no value. */
static bool parse_value(const struct rule *rule, const char *text, size_t length, long *value,
                        struct error *error)
{
    *value = rule->word && text;
    if (!text)
        return rule->least == 0 ||
               FAIL(error, "the pin %s needs a number, as in %s=%ld", rule->name, rule->name, rule->least);
    if (rule->word)
        return spells(text, length, rule->word) || FAIL(error, "the pin %s takes only =%s, not '%.*s'",
                                                        rule->name, rule->word, (int)length, text);
    if (rule->most == 0)
        return FAIL(error, "the pin %s takes no value", rule->name);
    char *end;
    *value = strtol(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (length == 0 || end != text + length || *value < rule->least || *value > rule->most)
        return FAIL(error, "the pin %s takes a whole number from %ld to %ld, not '%.*s'", rule->name,
                    rule->least, rule->most, (int)length, text);
    return true;
}

static bool parse_pin(const char *text, size_t length, struct pins *pins, struct error *error)
{
    size_t name_length = strcspn(text, "=,");
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        long value;
        if (!spells(text, name_length, rule->name))
            continue;
        if (!parse_value(rule, name_length < length ? text + name_length + 1 : NULL, length - name_length - 1,
                         &value, error))
            return false;
        ((bool *)pins)[rule->flag] = true;
        if (rule->value)
            memcpy((char *)pins + rule->value, &value, sizeof value);
        return true;
    }
    return FAIL(error,
                "there is no pin '%.*s'; there are " PIN_ENTROPY ", " PIN_CLOCK ", " PIN_LISTINGS
                ", " PIN_MEMORY ", " PIN_DETERMINISTIC " and " PIN_THREADS "=N",
                (int)name_length, text);
}

bool pins_parse(const char *list, struct pins *pins, struct error *error)
{
    *pins = (struct pins){0};
    while (list && *(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ",");
        if (!parse_pin(list, length, pins, error)) {
            *pins = (struct pins){0};
            return false;
        }
        list += length;
    }
    return true;
}

char *list_with_word(const char *list, const char *separator, const char *word)
{
    char *longer;
    if (list && strstr(list, word))
        return NULL;
    return asprintf(&longer, "%s%s%s", list ? list : "", list && *list ? separator : "", word) < 0 ? NULL
                                                                                                   : longer;
}
