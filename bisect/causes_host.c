/* The rule for a differing value that code which no probe sees has handed to a library. */
#include "bisect/inquiry.h"
#include "trace/describe.h"

static const char *usual_suspects(const struct inquiry *inquiry)
{
    const char *unwatched = unwatched_suspects(inquiry);
    if (unwatched)
        return unwatched;
    if (file_note(inquiry->claim->at->process, "python.version"))
        return "find where the value is made: seed every generator (np.random.default_rng(0), "
               "random_state=0, random.seed), and sort file listings and sets";
    return "find where the value is made: look for a seed from the clock, another input file, memory that "
           "is never initialised, or threads that add in order of arrival";
}

static const struct event *last_agreeing_writer(const struct inquiry *inquiry)
{
    const struct operand *read = inquiry->operands[SIDE_A];
    const struct use *use = read ? event_use(inquiry->events[SIDE_A], read) : NULL;
    const struct source *last = use ? last_source(use) : NULL;
    return last && last->event->agrees && operands_coincide(last->written, read) ? last->event : NULL;
}

bool rule_unseen_code(struct inquiry *inquiry)
{
    const struct claim *claim = inquiry->claim;
    if (!event_is_host_call(claim->at) || (claim->clue != CLUE_FOREIGN && claim->clue != CLUE_ARGUMENT))
        return false;
    add_evidence(inquiry, "the value already differs when it is passed, and no earlier call's result does: "
                          "it was made by code that is not traced");
    const struct event *writer = last_agreeing_writer(inquiry);
    if (writer)
        add_evidence(inquiry, "that memory still agreed after %s", name_event(inquiry, writer));
    if (blame_setting(inquiry, CAUSE_CODE_CHANGE) || blame_setting(inquiry, CAUSE_REDUCTION_ORDER) ||
        blame_setting(inquiry, CAUSE_ALGORITHM_CHOICE) || blame_commit(inquiry) ||
        blame_setting(inquiry, CAUSE_INPUT_DATA))
        return true;
    return decide(inquiry, CAUSE_INPUT_DATA,
                  note_commands(inquiry)
                      ? "give both runs the same options, or see which of them sets this value"
                      : usual_suspects(inquiry));
}
