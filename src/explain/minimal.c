/* Junker's QuickXplain: halves the candidates, and keeps of each half only what the other does not make up
 * for.
 */
#include "explain/levers.h"

struct search {
    struct arena *arena;
    bool (*passes)(void *context, struct levers levers);
    void *context;
};

static struct levers needed(const struct search *search, struct levers given, bool untested,
                            struct levers candidates)
{
    if (untested && search->passes(search->context, given))
        return levers_part(candidates, 0, 0);
    if (candidates.count == 1)
        return candidates;
    /* The first is likely to do alone. */
    size_t half = given.count == 0 ? 1 : candidates.count / 2;
    struct levers front = levers_part(candidates, 0, half),
                  back = levers_part(candidates, half, candidates.count);
    back = needed(search, levers_join(search->arena, given, front), true, back);
    front = needed(search, levers_join(search->arena, given, back), back.count > 0, front);
    return levers_join(search->arena, front, back);
}

struct levers levers_minimize(struct arena *arena, struct levers levers,
                              bool (*passes)(void *context, struct levers levers), void *context)
{
    const struct search search = {arena, passes, context};
    return levers.count ? needed(&search, levers_part(levers, 0, 0), false, levers) : levers;
}
