#include "noise/design.h"

#include "launcher/launcher.h"

#include <ctype.h>
#include <errno.h>

enum {
    MOST_SEEDS = 10000
};

static bool read_seed(const char **text, long *seed)
{
    char *end;
    errno = 0;
    *seed = strtol(*text, &end, 10);
    bool fine = isdigit((unsigned char)**text) && errno == 0;
    *text = end;
    return fine;
}

static bool add_seeds(struct design *design, long first, long last)
{
    if (last < first || last - first >= MOST_SEEDS - (long)design->seed_count)
        return false;
    for (size_t i = 0; i < design->seed_count; i++)
        if (design->seeds[i] >= first && design->seeds[i] <= last)
            return false;
    for (long i = 0; i <= last - first; i++)
        design->seeds[design->seed_count++] = first + i;
    return true;
}

bool design_seeds(struct design *design, struct arena *arena, const char *text, struct error *error)
{
    design->seeds = arena_allocate(arena, MOST_SEEDS, sizeof *design->seeds);
    bool is_count = !strpbrk(text, ",-"), fine = true;
    for (const char *at = text; fine && *at; at += *at == ',') {
        long first, last;
        fine = read_seed(&at, &first);
        last = first;
        if (fine && *at == '-') {
            at++;
            fine = read_seed(&at, &last);
        }
        fine = fine && (!*at || *at == ',') &&
               (is_count ? add_seeds(design, 0, first - 1) : add_seeds(design, first, last));
    }
    return fine || FAIL(error,
                        "--seeds takes a count up to %d, a range such as 10-19, or a list of different seeds "
                        "such as 1,42,1337; not '%s'",
                        MOST_SEEDS, text);
}

static bool has_placeholder(char *const *words, char *const *end)
{
    for (; *words && words != end; words++)
        if (strstr(*words, SEED_PLACEHOLDER))
            return true;
    return false;
}

/* How much a "--" looks like the gap between two commands; 0 if it cannot be. */
static int likeness(char *const *words, char *const *at)
{
    char path[PATH_MAX];
    if (!*words || strcmp(*at, "--") != 0 || !at[1] || at[1][0] == '-')
        return 0;
    bool both_seeded = has_placeholder(words, at) && has_placeholder(at, NULL);
    return 4 * both_seeded + 2 * (strcmp(at[1], *words) == 0) + program_find(at[1], path);
}

static bool find_gap(char **words, const char *separator, char ***gap, struct error *error)
{
    int best = 0, ties = 0;
    for (char **at = words + 1; *at; at++) {
        int score = separator ? strcmp(*at, separator) == 0 : likeness(words, at);
        ties = score > best ? 0 : ties + (score == best && score > 0);
        *gap = score > best ? at : *gap;
        best = score > best ? score : best;
    }
    if (ties > 0 && separator)
        return FAIL(error, "noise takes one command or two, but '%s' stands between more", separator);
    return ties == 0 ||
           FAIL(error, "noise takes one command or two, and cannot tell which -- is between them: "
                       "give --separator vs, and write vs there");
}

bool design_commands(struct design *design, struct arena *arena, char **words, const char *separator,
                     struct error *error)
{
    char **gap = NULL;
    if (!find_gap(words, separator, &gap, error))
        return false;
    if (gap && !gap[1])
        return FAIL(error, "no command follows '%s'", *gap);
    design->command_count = gap ? 2 : 1;
    design->commands[SIDE_A] = words;
    if (gap) {
        design->commands[SIDE_A] = arena_allocate(arena, (size_t)(gap - words) + 1, sizeof *words);
        memcpy(design->commands[SIDE_A], words, (size_t)(gap - words) * sizeof *words);
        design->commands[SIDE_B] = gap + 1;
    }
    for (int side = 0; side < design->command_count && design->seed_count > 1; side++)
        if (!has_placeholder(design->commands[side], NULL))
            return FAIL(error,
                        "the %scommand has no " SEED_PLACEHOLDER ": write that where its seed goes, or give "
                        "--seeds 1 to measure only the spread from run to run%s",
                        !gap             ? ""
                        : side == SIDE_A ? "first "
                                         : "second ",
                        gap && !separator ? ". If the -- is part of one command, give --separator vs" : "");
    return true;
}

char **design_command_at(const struct design *design, struct arena *arena, enum side side, size_t seed)
{
    size_t count = 0;
    while (design->commands[side][count])
        count++;
    char **words = arena_copy(arena, design->commands[side], (count + 1) * sizeof *words);
    for (char **word = words; *word; word++)
        for (const char *at; (at = strstr(*word, SEED_PLACEHOLDER));)
            *word = arena_format(arena, "%.*s%ld%s", (int)(at - *word), *word, design->seeds[seed],
                                 at + strlen(SEED_PLACEHOLDER));
    return words;
}
