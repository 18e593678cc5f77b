/* What an origin's op did alone, and its reproducer. */
#include "report/json.h"
#include "report/report.h"
#include "report/terminal.h"
#include "util/words.h"

static const char *describe_tries(struct arena *arena, unsigned results, unsigned tries)
{
    return arena_format(arena, "%s in %s tries", words_count(arena, results, "result"),
                        words_number(arena, tries));
}

static const char *describe_repeats(struct arena *arena, const struct solo *solo)
{
    const char *text = describe_tries(arena, solo->results, solo->tries);
    if (solo->other_tries && (solo->results > 1 || solo->other_results > 1))
        return arena_format(arena, "%s with A's settings, and %s with B's", text,
                            describe_tries(arena, solo->other_results, solo->other_tries));
    if (solo->other_tries)
        return solo->faithful ? "called as in each run, it gives that run's bits every time"
                              : "it repeats, but does not give the bits that it did in the runs";
    if (solo->threads)
        text = arena_format(arena, "%s on %s", text, words_count(arena, solo->threads, "thread"));
    if (solo->results > 1 && solo->threads != 1 && solo->single_tries)
        text = arena_format(arena, "%s; %s on one", text,
                            describe_tries(arena, solo->single_results, solo->single_tries));
    return text;
}

static const char *describe_pieces(struct arena *arena, const struct solo *solo)
{
    const char *what =
        arena_format(arena, "%s at once and %s at a time", words_count(arena, solo->rows, "row"),
                     words_number(arena, solo->piece_rows));
    if (solo->wide_agrees)
        return arena_format(arena, "in float64, %s agree%s: only rounding parts them", what,
                            solo->wide_gap > 0 ? arena_format(arena, " to %.0e", solo->wide_gap) : "");
    return arena_format(arena, "in float64 too, %s differ, by %.1e: that is not rounding", what,
                        solo->wide_gap);
}

void print_solo(struct arena *arena, const struct solo *solo)
{
    if (solo->unsupported || (!solo->tries && !solo->obstacle))
        return;
    if (!solo->tries) {
        print_row(stdout, "alone", STYLE_PLAIN, arena_format(arena, "not run: %s", solo->obstacle));
        return;
    }
    print_row(stdout, "alone", STYLE_PLAIN, describe_repeats(arena, solo));
    if (solo->rows && solo->wide_gap >= 0)
        print_row(stdout, "", solo->wide_agrees ? STYLE_PLAIN : STYLE_BAD, describe_pieces(arena, solo));
    if (solo->wide_obstacle)
        print_row(stdout, "", STYLE_PLAIN, arena_format(arena, "no float64 result: %s", solo->wide_obstacle));
    if (solo->reproducer)
        print_row(stdout, "script", STYLE_PLAIN,
                  arena_format(arena, "%s %s", solo->reproducer,
                               solo->shows_difference
                                   ? "shows the difference without ndbisect"
                                   : "calls the op alone, but did not show the difference"));
    else if (solo->obstacle)
        print_row(stdout, "script", STYLE_PLAIN, arena_format(arena, "none: %s", solo->obstacle));
}

static json_t *json_tries(unsigned tries, unsigned results)
{
    return tries ? json_pack("{si si}", "tries", tries, "results", results) : json_null();
}

static json_t *json_pieces(const struct solo *solo)
{
    if (!solo->rows)
        return json_null();
    bool known = solo->wide_gap >= 0;
    return json_pack("{sI sI so so}", "rows", (json_int_t)solo->rows, "piece_rows",
                     (json_int_t)solo->piece_rows, "float64_distance",
                     known ? json_real(solo->wide_gap) : json_null(), "float64_agrees",
                     known ? json_boolean(solo->wide_agrees) : json_null());
}

void json_add_solo(json_t *place, const struct solo *solo)
{
    json_t *alone = json_null(), *reproducer = json_null();
    if (solo->tries || solo->obstacle)
        alone = json_pack("{so so so so so sb so so}", "obstacle", json_text(solo->obstacle), "threads",
                          solo->threads ? json_integer(solo->threads) : json_null(), "a",
                          json_tries(solo->tries, solo->results), "b",
                          json_tries(solo->other_tries, solo->other_results), "one_thread",
                          json_tries(solo->single_tries, solo->single_results), "faithful", solo->faithful,
                          "pieces", json_pieces(solo), "float64_obstacle", json_text(solo->wide_obstacle));
    if (solo->reproducer)
        reproducer = json_pack("{so sb}", "path", json_text(solo->reproducer), "shows_difference",
                               solo->shows_difference);
    json_object_set_new(place, "alone", alone);
    json_object_set_new(place, "reproducer", reproducer);
}
