/* A pattern such as [0-9.]+ is rarely written for every number that a program can print. So it only says
 * where the number is, which is then read whole; and a NaN or a minus sign is no reason to take an older
 * line. */
#include "noise/metric.h"

#include "util/memory.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

enum {
    LONGEST_NUMBER = 400,
    SHOWN = 60
};

static const double LARGEST = 1e150; /* whose square is still a number */

static bool is_word(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static void drop_colours(char *line)
{
    char *kept = line;
    for (const char *at = line; *at; at += *at != '\0')
        if (at[0] == '\033' && at[1] == '[')
            at += 2 + strspn(at + 2, "0123456789;:?");
        else
            *kept++ = *at;
    *kept = '\0';
}

static bool starts_number(const char *line, const char *at)
{
    bool apart = at == line || !is_word(at[-1]);
    const char *digits = at + (apart && (*at == '-' || *at == '+'));
    if (isdigit((unsigned char)digits[*digits == '.']))
        return true;
    size_t letters = strncasecmp(digits, "infinity", 8) == 0 ? 8 : 3;
    return apart && (strncasecmp(digits, "nan", 3) == 0 || strncasecmp(digits, "inf", 3) == 0) &&
           !is_word(digits[letters]);
}

/* Writes digits over minus signs, NaNs and infinities. Returns whether there were any. */
static bool disguise(const char *line, char *copy)
{
    bool changed = false;
    for (const char *at = line; *at; at++) {
        if (!strchr("-nNiI", *at) || !starts_number(line, at))
            continue;
        memcpy(copy + (at - line), "0.0", *at == '-' ? 1 : 3);
        changed = true;
    }
    return changed;
}

/* Where the number is in the line's last match; rm_so is -1 if there is none. */
static regmatch_t last_match(const struct metric *metric, const char *line)
{
    regmatch_t last = {-1, -1}, groups[METRIC_GROUPS];
    regoff_t size = (regoff_t)strlen(line);
    for (regoff_t from = 0; from < size; from = from < groups->rm_eo ? groups->rm_eo : from + 1) {
        *groups = (regmatch_t){from, size};
        if (regexec(&metric->regex, line, METRIC_GROUPS, groups, REG_STARTEND) != 0)
            break;
        const regmatch_t longest = *groups;
        for (regoff_t end = longest.rm_so; metric->lazy && end <= longest.rm_eo; end++) {
            *groups = (regmatch_t){longest.rm_so, end};
            if (regexec(&metric->regex, line, METRIC_GROUPS, groups,
                        REG_STARTEND | (end < size ? REG_NOTEOL : 0)) == 0)
                break;
        }
        if (groups[metric->group].rm_eo > groups[metric->group].rm_so)
            last = groups[metric->group];
    }
    return last;
}

/* As strtod, but with commas between thousands up to `limit`, and Fortran's 1.5D-03. */
static double read_number(const char *start, const char *limit, const char **end)
{
    char text[LONGEST_NUMBER], *stop;
    size_t size = 0, commas = 0;
    bool whole = true;
    for (const char *at = start; *at && size + 1 < sizeof text; at++) {
        bool comma = whole && *at == ',' && at < limit && strspn(at + 1, "0123456789") == 3;
        whole &= comma || isdigit((unsigned char)*at) || (at == start && *at != '.');
        commas += comma;
        if (!comma)
            text[size++] = *at == 'D' && (at[1] == '-' || at[1] == '+') ? 'e' : *at;
    }
    text[size] = '\0';
    double value = strtod(text, &stop);
    *end = start + (stop - text) + commas;
    return value;
}

static bool parse(const char *line, regmatch_t match, double *value, struct error *error)
{
    const char *first = line + match.rm_so, *limit = line + match.rm_eo, *at, *end;
    first += strspn(first, " \t");
    for (at = first; at > line && strchr("0123456789.eE+-", at[-1]);)
        at--;
    for (; at <= first && *at; at = end) {
        end = at + 1;
        if (!starts_number(line, at))
            continue;
        *value = read_number(at, limit, &end);
        if (end <= first)
            continue;
        if (end + strspn(end, " \t.,;%") < limit)
            break;
        return fabs(*value) < LARGEST ||
               FAIL(error, "the metric is %.*s, so no mean can be taken", (int)(end - at), at);
    }
    return FAIL(error, "the pattern gives '%.*s', which is not a number; put the number alone in parentheses",
                (int)fmin(match.rm_eo - match.rm_so, SHOWN), line + match.rm_so);
}

static regmatch_t find(const struct metric *metric, const char *line)
{
    size_t size = strlen(line) + 1;
    char *copy = memcpy(allocate(size, 1), line, size);
    regmatch_t match = last_match(metric, line);
    if (disguise(line, copy)) {
        regmatch_t other = last_match(metric, copy);
        match = other.rm_so > match.rm_so ? other : match;
    }
    free(copy);
    return match;
}

bool metric_read(const struct metric *metric, const char *path, double *value, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(error, "cannot read %s: %s", path, strerror(errno));
    bool found = FAIL(error, "nothing in its output matches --metric '%s'", metric->pattern);
    char *text = NULL, *rest;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&text, &capacity, file)) > 0;) {
        for (char *zero = text; (zero = memchr(zero, '\0', (size_t)(text + size - zero)));)
            *zero = '\n';
        for (char *line = strtok_r(text, "\r\n\b", &rest); line; line = strtok_r(NULL, "\r\n\b", &rest)) {
            drop_colours(line);
            regmatch_t match = find(metric, line);
            if (match.rm_so >= 0)
                found = parse(line, match, value, error);
        }
    }
    free(text);
    fclose(file);
    return found;
}
