/* What a replay suggests about the inside of a compiled function, always marked as inferred. */
#include "report/report.h"
#include "util/words.h"

const char *describe_replay(struct arena *arena, const struct inside *inside)
{
    static const char *const findings[] = {
        [INSIDE_COMPUTED] = "has equal inputs and another output",
        [INSIDE_ENTERED] = "is the first to be given another value",
        [INSIDE_OTHER_OPS] = "is where the two functions part",
    };
    if (inside->outcome == INSIDE_UNREPLAYED)
        return arena_format(arena, "the function could not be replayed: %s", inside->obstacle);
    if (inside->outcome == INSIDE_AGREES)
        return "the replay does not reproduce the difference: one by one, the function's ops agree, so it "
               "may lie in how the compiler fuses or divides them, or be a race that did not recur";
    const char *text = arena_format(arena, "inferred from a replay: %s %s",
                                    describe_place(arena, &inside->at), findings[inside->outcome]);
    if (inside->further > 0)
        text = arena_format(arena, "%s, and a difference begins at %s", text,
                            words_count(arena, inside->further, "later op"));
    if (!inside->reproduces)
        return arena_format(
            arena, "%s; but the replay does not reproduce the difference in the function's outputs", text);
    return arena_format(arena, "%s; the replay %s", text,
                        inside->exact ? "gives the same outputs as the compiled function"
                                      : "does not give the same bits as the compiled function");
}
