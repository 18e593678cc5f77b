#include "report/report_measurement.h"

#include "report/json.h"
#include "report/terminal.h"
#include "util/words.h"

#include <math.h>

enum {
    FEW_ULP = 16,
    /* Beyond this, one of the values is next to zero, or they have nothing in common. */
    MOST_TELLING_ULP = 1000000
};

static const char *describe_size(struct arena *arena, const struct measurement *measurement)
{
    const char *most = measurement->differing > 1 ? "at most " : "";
    if (!measurement->real)
        return arena_format(arena, "by %s%.17g", most, measurement->most_absolute);
    if (measurement->most_absolute == 0)
        return measurement->not_finite[SIDE_A] + measurement->not_finite[SIDE_B] ? NULL
                                                                                 : "only in the sign of zero";
    const char *ulp = arena_format(arena, "by %s%s ulp", most, words_number(arena, measurement->most_ulp));
    const char *absolute = arena_format(arena, "%.2g, among values of up to %.3g", measurement->most_absolute,
                                        measurement->largest);
    return measurement->most_ulp <= FEW_ULP ||
                   (measurement->count == 1 && measurement->most_ulp <= MOST_TELLING_ULP)
               ? ulp
           : measurement->most_ulp <= MOST_TELLING_ULP ? arena_format(arena, "%s (%s)", ulp, absolute)
                                                       : arena_format(arena, "by %s%s", most, absolute);
}

static const char *with_clause(struct arena *arena, const char *text, const char *separator,
                               const char *clause)
{
    return clause ? words_join(arena, text, separator, clause) : text;
}

static const char *describe_count(struct arena *arena, const struct measurement *measurement)
{
    const char *all = words_count(arena, measurement->count, "element");
    if (measurement->differing == 0)
        return arena_format(arena, "none of %s differs", all);
    const char *text = measurement->count == 1 ? "it differs"
                                               : arena_format(arena, "%s of %s differ%s",
                                                              words_number(arena, measurement->differing),
                                                              all, measurement->differing == 1 ? "s" : "");
    if (measurement->permuted)
        return arena_format(arena, "%s: they are the same %s in another order",
                            with_clause(arena, text, ", ", measurement->where),
                            measurement->rows_permuted ? "rows" : "values");
    text = with_clause(arena, with_clause(arena, text, ", ", describe_size(arena, measurement)), ", ",
                       measurement->where);
    for (int side = 0; side < SIDES; side++)
        if (measurement->not_finite[side] > 0)
            text = arena_format(arena, "%s; %s %s NaN or infinite in %s", text,
                                words_number(arena, measurement->not_finite[side]),
                                measurement->not_finite[side] == 1 ? "is" : "are", side_name(side));
    return text;
}

/* "float32[512,64]: 212 of 32,768 elements differ, by at most 2 ulp", for a measurement with a tensor. */
static const char *describe_measurement(struct arena *arena, const struct origin *origin)
{
    const struct measurement *measurement = &origin->measurement;
    const char *tensor = measurement->tensor,
               *traced = measurement->of_input ? origin->inputs : origin->output;
    if (measurement->of_input && *measurement->name)
        tensor = arena_format(arena, "%s (%s)", tensor, measurement->name);
    if (measurement->other_op)
        tensor = arena_format(arena, "%s, %s of %s", tensor,
                              measurement->of_input ? "an input" : "the output", measurement->other_op);
    const char *text = arena_format(arena, "%s: %s", tensor, describe_count(arena, measurement));
    /* The trace has the two values of a single number. */
    if (measurement->count + measurement->left_out == 1 && traced && !measurement->how &&
        !measurement->other_op && !measurement->in_reruns)
        return with_clause(arena, traced, ": they differ ", describe_size(arena, measurement));
    text = with_clause(arena, text, "; ", measurement->how);
    if (!measurement->in_reruns)
        return text;
    return measurement->step == origin->at.step
               ? arena_format(arena, "%s; measured in two reruns", text)
               : arena_format(arena, "%s; measured in two reruns, at step %u", text, measurement->step);
}

static const char *describe_verdict(struct arena *arena, const struct measurement *measurement)
{
    if (measurement->rounding == ROUNDING_WITHIN)
        return "the gap is rounding";
    if (measurement->rounding == ROUNDING_DOUBTFUL)
        return "more than rounding usually gives, though a long sum, cancellation or overflow can";
    return arena_format(arena, "%s beyond rounding: a bug, or lower precision inside the op",
                        measurement->beyond[SIDE_A] && measurement->beyond[SIDE_B] ? "both runs are"
                        : measurement->beyond[SIDE_A]                              ? "A is"
                                                                                   : "B is");
}

/* How the runs stand against a more exact result; NULL if that was not judged. */
static const char *describe_rounding(struct arena *arena, const struct measurement *measurement)
{
    if (measurement->rounding == ROUNDING_UNJUDGED)
        return NULL;
    return arena_format(arena,
                        "%s. Against %s, A is off by %.1e and B by %.1e, where %.1e is usual%s; %s is nearer",
                        describe_verdict(arena, measurement), measurement->reference,
                        measurement->errors[SIDE_A], measurement->errors[SIDE_B], measurement->allowed,
                        measurement->terms > 1 ? arena_format(arena, " for a sum of %s",
                                                              words_count(arena, measurement->terms, "term"))
                                               : "",
                        measurement->nearer < 0 ? "neither" : side_name(measurement->nearer));
}

void print_operands(struct arena *arena, const struct origin *origin)
{
    const struct measurement *measurement = &origin->measurement;
    const char *measured = measurement->tensor ? describe_measurement(arena, origin) : NULL;
    bool own = measured && !measurement->other_op;
    print_row(stdout, "inputs", STYLE_PLAIN, own && measurement->of_input ? measured : origin->inputs);
    print_row(stdout, "output", STYLE_PLAIN, own && !measurement->of_input ? measured : origin->output);
    print_row(stdout, "measured", STYLE_PLAIN, own ? NULL : measured);
    if (measurement->obstacle)
        print_row(stdout, "", STYLE_DIM, arena_format(arena, "not measured: %s", measurement->obstacle));
    print_row(stdout, "accuracy", STYLE_PLAIN, describe_rounding(arena, measurement));
    for (int side = 0; measured && side < SIDES; side++)
        print_row(stdout, side == SIDE_A ? "tensors" : "", STYLE_DIM, measurement->files[side]);
}

/* Unwrapped, so that it can be pasted. */
static void print_command(const char *command)
{
    fputs("    ", stdout);
    print_text(stdout, STYLE_PLAIN, command);
    putchar('\n');
}

void print_plan(const struct plan *plan)
{
    if (plan->obstacle) {
        fputs("\nThere is nothing to capture: ", stdout);
        print_text(stdout, STYLE_PLAIN, plan->obstacle);
        fputs(".\n", stdout);
    }
    if (!plan->comparison)
        return;
    printf("\nTo %s, %s:\n", plan->finds_op ? "find the op" : "measure the difference", plan->advice);
    for (int side = 0; side < SIDES; side++)
        print_command(plan->launched[side]);
    puts("or, without the launcher:");
    for (int side = 0; side < SIDES; side++)
        print_command(plan->preloaded[side]);
    puts(plan->finds_op ? "Bring the new traces together, and run:"
                        : "The new traces hold the op's tensors. Bring them together, and run:");
    print_command(plan->comparison);
}

static json_t *json_sides(json_t *a, json_t *b)
{
    return json_pack("{so so}", "a", a, "b", b);
}

static json_t *json_rounding(struct arena *arena, const struct measurement *measurement)
{
    static const char *const verdicts[] = {
        [ROUNDING_WITHIN] = "within", [ROUNDING_BEYOND] = "beyond", [ROUNDING_DOUBTFUL] = "doubtful"};
    if (measurement->rounding == ROUNDING_UNJUDGED)
        return json_null();
    return json_pack(
        "{ss so ss? so so so so so}", "verdict", verdicts[measurement->rounding], "reference",
        json_text(measurement->reference), "nearer",
        measurement->nearer < 0         ? NULL
        : measurement->nearer == SIDE_A ? "a"
                                        : "b",
        "errors",
        json_sides(json_finite(measurement->errors[SIDE_A]), json_finite(measurement->errors[SIDE_B])),
        "beyond",
        json_sides(json_boolean(measurement->beyond[SIDE_A]), json_boolean(measurement->beyond[SIDE_B])),
        "allowed", json_finite(measurement->allowed), "terms",
        measurement->terms ? json_integer((json_int_t)measurement->terms) : json_null(), "text",
        json_text(describe_rounding(arena, measurement)));
}

json_t *json_measurement(struct arena *arena, const struct origin *origin)
{
    const struct measurement *m = &origin->measurement;
    if (!m->tensor)
        return m->obstacle ? json_pack("{so}", "obstacle", json_text(m->obstacle)) : json_null();
    json_int_t ulp = m->most_ulp > INT64_MAX ? INT64_MAX : (json_int_t)m->most_ulp;
    return json_pack(
        "{sn so so ss so sb si sI sI sI so so so so so sb sb so so so}", "obstacle", "text",
        json_text(describe_measurement(arena, origin)), "tensor", json_text(m->tensor), "operand",
        m->of_input ? "input" : "output", "other_op", json_text(m->other_op), "in_reruns", m->in_reruns,
        "step", (int)m->step, "elements", (json_int_t)m->count, "differing", (json_int_t)m->differing,
        "left_out", (json_int_t)m->left_out, "max_ulp", m->real ? json_integer(ulp) : json_null(),
        "max_absolute", json_finite(m->most_absolute), "largest", json_finite(m->largest), "not_finite",
        json_sides(json_integer((json_int_t)m->not_finite[SIDE_A]),
                   json_integer((json_int_t)m->not_finite[SIDE_B])),
        "where", json_text(m->where), "permuted", m->permuted, "rows_permuted", m->rows_permuted, "how",
        json_text(m->how), "files", json_sides(json_text(m->files[SIDE_A]), json_text(m->files[SIDE_B])),
        "rounding", json_rounding(arena, m));
}

json_t *json_plan(const struct plan *plan)
{
    if (!plan->comparison)
        return plan->obstacle ? json_pack("{so}", "obstacle", json_text(plan->obstacle)) : json_null();
    json_t *sides[SIDES];
    for (int side = 0; side < SIDES; side++)
        sides[side] = json_pack("{so so so}", "capture", json_text(plan->selectors[side]), "launcher",
                                json_text(plan->launched[side]), "preload", json_text(plan->preloaded[side]));
    return json_pack("{sn so so so}", "obstacle", "a", sides[SIDE_A], "b", sides[SIDE_B], "compare",
                     json_text(plan->comparison));
}
