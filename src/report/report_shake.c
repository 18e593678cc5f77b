/* What `check --shake` found, as rows of the text report and as JSON. */
#include "report/report_shake.h"

#include "report/report.h"
#include "report/terminal.h"
#include "util/words.h"

const char *shake_headline(struct arena *arena, const struct finding *finding)
{
    const struct shake *shake = &finding->explanation.shake;
    const char *list = NULL;
    for (size_t origin = 0; origin < finding->origins.count; origin++) {
        size_t i = 0;
        while (i < shake->count &&
               (shake->factors[i].outcome != SHAKE_DEPENDS || shake->factors[i].origin != origin))
            i++;
        if (i == shake->count)
            return NULL;
        list = words_join(arena, list, origin + 1 < finding->origins.count ? ", " : " and ",
                          shake->factors[i].label);
    }
    return list ? arena_format(arena, "The runs repeat here, but their results depend on %s.", list) : NULL;
}

void print_shake(struct arena *arena, const struct finding *finding)
{
    static const char *const labels[] = {[SHAKE_UNDECIDED] = "unknown",
                                         [SHAKE_NOT_VARIED] = "unvaried",
                                         [SHAKE_INDEPENDENT] = "same",
                                         [SHAKE_DEPENDS] = "differs"};
    const struct shake *shake = &finding->explanation.shake;
    if (shake->count > 0)
        putchar('\n');
    for (int outcome = SHAKE_DEPENDS; outcome >= 0; outcome--) {
        for (const struct shaken *factor = shake->factors; factor < shake->factors + shake->count; factor++) {
            if ((int)factor->outcome != outcome)
                continue;
            const struct origin *origin =
                outcome == SHAKE_DEPENDS ? &finding->origins.items[factor->origin] : NULL;
            const char *text = arena_format(arena, "%s%s %s", factor->label,
                                            outcome >= SHAKE_INDEPENDENT ? "," : ":", factor->detail);
            if (origin)
                text = arena_format(arena, "%s, from %s: %s", text, describe_place(arena, &origin->at),
                                    cause_name(origin->cause));
            print_row(stdout, labels[outcome], outcome == SHAKE_UNDECIDED ? STYLE_UNSURE : STYLE_PLAIN, text);
            if (origin && factor->origin > 0)
                print_row(stdout, "", STYLE_BOLD, arena_format(arena, "fix: %s", origin->fix));
        }
    }
}

json_t *json_shake(struct arena *arena, const struct finding *finding, origin_to_json *convert)
{
#define X(constant, name) name,
    static const char *const names[] = {SHAKE_OUTCOMES(X)};
#undef X
    const struct shake *shake = &finding->explanation.shake;
    json_t *factors = shake->count ? json_array() : json_null();
    for (const struct shaken *factor = shake->factors; factor < shake->factors + shake->count; factor++) {
        json_t *origin = factor->outcome == SHAKE_DEPENDS
                             ? convert(arena, finding, &finding->origins.items[factor->origin])
                             : NULL;
        json_array_append_new(factors, json_pack("{ss ss so sO? sO? sO?}", "factor", factor->name, "result",
                                                 names[factor->outcome], "detail", json_text(factor->detail),
                                                 "first", json_object_get(origin, "first"), "cause",
                                                 json_object_get(origin, "cause"), "fix",
                                                 json_object_get(origin, "fix")));
        json_decref(origin);
    }
    return factors;
}
