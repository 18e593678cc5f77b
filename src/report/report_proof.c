/* What experiments have shown about causes and fixes, as text and as JSON. */
#include "report/json.h"
#include "report/report.h"
#include "report/terminal.h"
#include "util/words.h"

const char *confidence_name(const struct origin *origin)
{
    return origin->cause == CAUSE_UNKNOWN ? "unknown" : origin->proof.confirmed ? "confirmed" : "likely";
}

/* Starting a process and the scheduler's whims would make up the ratio. */
static bool is_too_short(const struct proof *proof)
{
    static const double least_seconds = 0.5;
    return proof->seconds < least_seconds && proof->seconds * proof->slowdown < 2 * least_seconds;
}

static const char *describe_price(struct arena *arena, const struct proof *proof)
{
    static const double wide = 1.1;
    if (!(proof->slowdown > 0))
        return "";
    if (is_too_short(proof))
        return ", and too short to time";
    const char *range =
        proof->slowdown_high > proof->slowdown_low * wide
            ? arena_format(arena, " (%.2f to %.2f)", proof->slowdown_low, proof->slowdown_high)
            : "";
    return arena_format(arena, ", at %.2fx the %stime%s of a %.1f s run", proof->slowdown,
                        proof->timed_traced ? "traced " : "", range, proof->seconds);
}

static const char *describe_trials(struct arena *arena, const struct proof *proof)
{
    if (!proof->applied)
        return NULL;
    const char *with = proof->against_a
                           ? (proof->identical ? "of B were identical to A" : "of B agreed with A here")
                           : (proof->identical ? "were identical" : "agreed here");
    const char *without =
        proof->against_a
            ? arena_format(arena, "%u of %u differed", proof->unfixed_differing, proof->unfixed_runs)
            : arena_format(arena, "%u runs gave %u results", proof->unfixed_runs, proof->unfixed_results);
    return arena_format(arena, "%s: with %s, %u of %u runs %s%s; without it, %s",
                        proof->fix == FIX_VERIFIED ? "verified" : "not verified, as luck could explain this",
                        proof->applied, proof->fixed_runs, proof->fixed_runs, with,
                        describe_price(arena, proof), without);
}

void print_proof(struct arena *arena, const struct origin *origin)
{
    const struct proof *proof = &origin->proof;
    const char *trials = describe_trials(arena, proof);
    print_row(stdout, "", proof->fix == FIX_VERIFIED ? STYLE_GOOD : STYLE_UNSURE, trials);
    print_row(stdout, "tried", STYLE_PLAIN, proof->failures);
    print_row(stdout, "expect", STYLE_PLAIN, proof->expected);
}

static const char *describe_sufficiency(const struct explanation *explanation)
{
    if (explanation->repeatable)
        return "with all of these applied from outside, the runs were identical";
    return explanation->still_diverges
               ? "this is not yet enough to make the runs identical"
               : "with this no op differed, but the runs could not be called identical";
}

void print_changes(struct arena *arena, const struct explanation *explanation)
{
    if (explanation->changes.count > 1) {
        putchar('\n');
        for (size_t i = 0; i < explanation->changes.count; i++)
            print_row(stdout, i ? "" : "changes", STYLE_BOLD,
                      arena_format(arena, "%zu. %s", i + 1, explanation->changes.items[i]));
        print_row(stdout, "", explanation->repeatable ? STYLE_GOOD : STYLE_UNSURE,
                  describe_sufficiency(explanation));
    }
    if (explanation->command)
        print_command_row(stdout, "no edit", explanation->command);
    if (explanation->command && explanation->changes.count == 1 && !explanation->repeatable)
        print_row(stdout, "", STYLE_UNSURE, describe_sufficiency(explanation));
}

static json_t *json_positive(double number)
{
    return number > 0 ? json_finite(number) : json_null();
}

json_t *json_fix(const struct origin *origin)
{
    const struct proof *proof = &origin->proof;
    json_t *verified = proof->fix == FIX_VERIFIED ? json_true()
                       : proof->fix == FIX_FAILED ? json_false()
                                                  : json_null();
    json_t *trials = json_null(), *timing = json_null();
    if (proof->applied)
        trials = json_pack("{si si si so}", "fixed", proof->fixed_runs, "unfixed", proof->unfixed_runs,
                           "unfixed_differing", proof->unfixed_differing, "luck", json_finite(proof->luck));
    if (proof->slowdown > 0)
        timing = json_pack("{so so sb so sb}", "low", json_positive(proof->slowdown_low), "high",
                           json_positive(proof->slowdown_high), "traced", proof->timed_traced, "seconds",
                           json_positive(proof->seconds), "too_short", is_too_short(proof));
    return json_pack("{so so so so so so so so}", "text", json_text(origin->fix), "verified", verified,
                     "slowdown", json_positive(proof->slowdown), "applied", json_text(proof->applied), "runs",
                     trials, "timing", timing, "tried", json_text(proof->failures), "expected",
                     json_text(proof->expected));
}

json_t *json_deciding_settings(const struct proof *proof)
{
    size_t count = 0;
    while (proof->settings && proof->settings[count])
        count++;
    return proof->settings ? json_texts(proof->settings, count) : json_null();
}

json_t *json_explanation(const struct explanation *explanation)
{
    return json_pack("{si so so so so}", "reruns", explanation->reruns, "changes",
                     json_texts(explanation->changes.items, explanation->changes.count), "repeatable",
                     explanation->changes.count ? json_boolean(explanation->repeatable) : json_null(),
                     "pinned_command", json_text(explanation->command), "notes",
                     json_texts(explanation->cautions.items, explanation->cautions.count));
}
