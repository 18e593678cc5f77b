/* Turns a pattern as people write it for Python or Perl into one for regcomp. */
#include "noise/metric.h"
#include "util/hash.h"
#include "util/memory.h"
#include "util/text.h"

#include <ctype.h>

enum {
    MOST_GROWTH = 16
};

/* The first group is a type around the number, as in tensor(0.5). */
static const char after_label[] = "[\"']?[ \t:=]+[\"']?([[:alpha:]][[:alnum:].]*\\()?"
                                  "([-+]?(\\.?[0-9]|[1-9][0-9]{0,2}(,[0-9]{3})+\\b))";

/* regcomp knows \s, \S, \w, \W, \b and \B outside brackets, and no escape inside them. */
static const struct {
    char letter;
    const char *outside, *inside;
} shorthands[] = {
    {'d', "[0-9]", "0-9"},
    {'D', "[^0-9]"},
    {'s', "\\s", "[:space:]"},
    {'S', "\\S", "[:graph:]"},
    {'w', "\\w", "[:alnum:]_"},
    {'W', "\\W"},
    {'t', "\t", "\t"},
    {'b', "\\b"},
    {'B', "\\B"},
    {'n', "$", "\n"},
};

struct translation {
    struct metric *metric;
    const char *from;
    char *to;
    size_t groups, captures;
    int depth, capture_depth; /* the second is that of the open capturing group, or 0 */
};

static bool copy_escape(struct translation *translation, bool inside, struct error *error)
{
    char letter = translation->from[1];
    if (!letter)
        return FAIL(error, "it ends in a backslash");
    translation->from += 2;
    if (!isalnum((unsigned char)letter)) {
        const char *before = inside ? "[." : strchr(".[]()*+?{}|^$\\", letter) ? "\\" : "";
        translation->to += sprintf(translation->to, "%s%c%s", before, letter, inside ? ".]" : "");
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(shorthands); i++) {
        const char *text = inside ? shorthands[i].inside : shorthands[i].outside;
        if (shorthands[i].letter == letter && text) {
            translation->to = stpcpy(translation->to, text);
            return true;
        }
    }
    return FAIL(error, "\\%c is not understood%s", letter, inside ? " inside brackets" : "");
}

static void copy(struct translation *translation, size_t size)
{
    translation->to = mempcpy(translation->to, translation->from, size);
    translation->from += size;
}

static bool copy_brackets(struct translation *translation, struct error *error)
{
    copy(translation, translation->from[1] == '^' ? 2 : 1);
    copy(translation, *translation->from == ']');
    for (bool after_class = false; *translation->from && *translation->from != ']';) {
        const char *at = translation->from, *class_end = starts_with(at, "[:") ? strstr(at, ":]") : NULL;
        if (*at == '\\') {
            if (!copy_escape(translation, true, error))
                return false;
        } else if (*at == '-' && after_class) {
            translation->to = stpcpy(translation->to, "[.-.]");
            translation->from++;
        } else {
            copy(translation, class_end ? (size_t)(class_end + 2 - at) : 1);
        }
        after_class =
            *at == '\\' ? isalpha((unsigned char)at[1]) : at[-1] == '-' && isalnum((unsigned char)*at);
    }
    copy(translation, *translation->from == ']');
    return true;
}

static bool copy_group_start(struct translation *translation, struct error *error)
{
    copy(translation, 1);
    const char *at = translation->from, *name = at + (starts_with(at, "?P<")  ? 3
                                                      : starts_with(at, "?<") ? 2
                                                                              : 0);
    bool captures = !starts_with(at, "?:");
    if (!captures)
        translation->from += 2;
    else if (name > at && *name != '=' && *name != '!' && strchr(name, '>'))
        translation->from = strchr(name, '>') + 1;
    else if (*at == '?')
        return FAIL(error, "look-arounds and flags are not understood, but for (?i) at the start");
    translation->groups++;
    translation->depth++;
    if (captures && translation->capture_depth == 0) {
        translation->capture_depth = translation->depth;
        translation->metric->group = translation->groups;
        translation->captures++;
    }
    return true;
}

static bool translate(struct translation *translation, struct error *error)
{
    for (bool fine = true; *translation->from;) {
        char next = *translation->from;
        if (next == '\\')
            fine = copy_escape(translation, false, error);
        else if (next == '[')
            fine = copy_brackets(translation, error);
        else if (next == '(')
            fine = copy_group_start(translation, error);
        else
            copy(translation, 1);
        if (!fine)
            return false;
        if (next == ')' && translation->depth-- == translation->capture_depth)
            translation->capture_depth = 0;
        if (strchr("*+?}", next) && *translation->from == '?') {
            translation->metric->lazy = true;
            translation->from++;
        }
    }
    if (translation->captures > 1 || translation->metric->group >= METRIC_GROUPS)
        return FAIL(error, "only the number may be in parentheses; write other groups as (?:...)");
    return true;
}

bool metric_compile(struct metric *metric, const char *pattern, struct error *error)
{
    *metric = (struct metric){pattern};
    bool any_case = starts_with(pattern, "(?i)");
    const char *body = pattern + (any_case ? strlen("(?i)") : 0);
    char *text = allocate(MOST_GROWTH * strlen(body) + sizeof after_label, 1);
    bool is_label = !strpbrk(body, "([\\*+?{|");
    /* "loss" does not mean "val_loss". */
    struct translation translation = {metric, body,
                                      is_label && isalnum((unsigned char)*body) ? stpcpy(text, "\\b") : text};
    struct error cause;
    bool fine = translate(&translation, &cause);
    if (fine && is_label) {
        while (translation.to > text && strchr(" :=", translation.to[-1]))
            translation.to--;
        memcpy(translation.to, after_label, sizeof after_label);
        metric->group = 2;
    }
    int code = fine ? regcomp(&metric->regex, text, REG_EXTENDED | (any_case ? REG_ICASE : 0)) : 0;
    if (code)
        regerror(code, &metric->regex, cause.message, sizeof cause.message);
    free(text);
    return (fine && !code) || FAIL(error, "cannot use --metric '%s': %s", pattern, cause.message);
}

void metric_free(struct metric *metric)
{
    regfree(&metric->regex);
}
