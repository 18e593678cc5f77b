/* Rules for a model that is recorded with one op for each token of each node. */
#include "bisect/inquiry.h"
#include "bisect/sequences.h"
#include "bisect/settings.h"
#include "util/words.h"

#include <inttypes.h>

static const char *setting_of(const struct inquiry *inquiry, enum side side, const char *key)
{
    return mode_value(inquiry->arena, inquiry->events[side]->info, key);
}

static bool differs(const struct inquiry *inquiry, const char *key)
{
    const char *a = setting_of(inquiry, SIDE_A, key), *b = setting_of(inquiry, SIDE_B, key);
    return a && b && strcmp(a, b) != 0;
}

static bool is_about_rows(const struct inquiry *inquiry)
{
    return inquiry->events[SIDE_A] && inquiry->events[SIDE_B] && event_is_row(inquiry->events[SIDE_A]) &&
           event_is_row(inquiry->events[SIDE_B]);
}

/* A server's batches follow from what it has cached, and from who else is asking. */
static bool blame_serving(struct inquiry *inquiry)
{
    const struct token *a = inquiry->events[SIDE_A]->token, *b = inquiry->events[SIDE_B]->token;
    if (!a || !b || !a->sequence->match)
        return false;
    const char *fix = NULL;
    int64_t starts[] = {a->sequence->first->position, b->sequence->first->position};
    enum side warm = starts[SIDE_B] > starts[SIDE_A];
    if (starts[SIDE_A] != starts[SIDE_B]) {
        add_evidence(inquiry, "it is the token at position %" PRId64 ", and %s found %s cached", a->position,
                     side_name(warm), words_count(inquiry->arena, (uint64_t)starts[warm], "token"));
        fix = "send \"cache_prompt\": false, so that the whole prompt is computed in the same batches each "
              "time";
    }
    for (int side = 0; side < SIDES; side++)
        if (inquiry->events[side]->token->sequence->others > 0)
            add_evidence(
                inquiry, "%s also serves %s", side_name(side),
                words_count(inquiry->arena, inquiry->events[side]->token->sequence->others, "other request"));
    if (a->sequence->others + b->sequence->others > 0)
        fix = words_join(inquiry->arena, fix, "; ",
                         "start the server with --parallel 1, so that no request shares a batch");
    return fix && decide(inquiry, CAUSE_BATCH_SHAPE, fix);
}

bool rule_row_batch(struct inquiry *inquiry)
{
    if (!is_about_rows(inquiry))
        return false;
    if (differs(inquiry, "rows"))
        add_evidence(inquiry, "the same row is computed in a batch of %s in A and of %s in B",
                     setting_of(inquiry, SIDE_A, "rows"), setting_of(inquiry, SIDE_B, "rows"));
    else if (differs(inquiry, "cells"))
        add_evidence(inquiry, "the token attends to the same cells, among %s in A and %s in B",
                     setting_of(inquiry, SIDE_A, "cells"), setting_of(inquiry, SIDE_B, "cells"));
    else if (differs(inquiry, "streams"))
        add_evidence(inquiry, "the batch is divided among %s caches in A and %s in B",
                     setting_of(inquiry, SIDE_A, "streams"), setting_of(inquiry, SIDE_B, "streams"));
    else if (differs(inquiry, "placement"))
        add_evidence(
            inquiry,
            "the token attends to the same cells, but they lie at %s of the cache in A and at %s in B",
            setting_of(inquiry, SIDE_A, "placement"), setting_of(inquiry, SIDE_B, "placement"));
    else
        return false;
    if (differs(inquiry, "ggml_backend"))
        add_evidence(inquiry, "the node goes to the %s backend in A and to %s in B",
                     setting_of(inquiry, SIDE_A, "ggml_backend"),
                     setting_of(inquiry, SIDE_B, "ggml_backend"));
    return blame_serving(inquiry) || decide_remedy(inquiry, CAUSE_BATCH_SHAPE, REMEDY_BATCH);
}

/* One run attends with one op and the other with several, which shows in the op that reads the result. */
static bool blame_attention(struct inquiry *inquiry)
{
    for (int side = 0; side < SIDES; side++) {
        const struct event *writer = inquiry->claim->writers[side];
        if (writer && op_has_fact(writer->info, FACT_FUSED) && differs(inquiry, "flash_attention")) {
            inquiry->origin->at = event_ref(writer);
            return blame_setting(inquiry, CAUSE_ALGORITHM_CHOICE);
        }
    }
    return false;
}

static void note_positions(struct inquiry *inquiry)
{
    double positions[SIDES] = {event_token_position(inquiry->events[SIDE_A]),
                               event_token_position(inquiry->events[SIDE_B])};
    if (positions[SIDE_A] != positions[SIDE_B])
        add_evidence(inquiry, "it is at position %.0f in A and %.0f in B", positions[SIDE_A],
                     positions[SIDE_B]);
    else if (positions[SIDE_A] >= 0)
        add_evidence(inquiry, "it is at position %.0f", positions[SIDE_A]);
}

bool rule_row_input(struct inquiry *inquiry)
{
    const struct operand *operand = aspect_operand(&inquiry->claim->aspect);
    const struct event *at = inquiry->claim->at;
    if (inquiry->claim->clue == CLUE_OTHER_END && event_token_position(at) > 0) {
        add_evidence(inquiry, "only run %s goes on to a token at position %.0f", side_name(at->side),
                     event_token_position(at));
        return decide(inquiry, CAUSE_INPUT_DATA,
                      "give both runs the same prompt, and the same number of tokens to generate");
    }
    if (!is_about_rows(inquiry) || !operand)
        return false;
    if (operand->form->flags & OPERAND_WEIGHT) {
        add_evidence(inquiry, "the runs have other values for the weight %s", operand->form->name);
        return blame_setting(inquiry, CAUSE_PRECISION) ||
               decide(inquiry, CAUSE_INPUT_DATA, "load the same model file and adapters in both runs");
    }
    if (strcmp(operand->form->name, "token") == 0 || strcmp(operand->form->name, "position") == 0) {
        add_evidence(inquiry,
                     "the model is given another token, and nothing that it computed before differs");
        note_positions(inquiry);
        note_commands(inquiry);
        return decide_remedy(inquiry, CAUSE_INPUT_DATA, REMEDY_PROMPT);
    }
    if (strcmp(operand->form->name, "logits") == 0 &&
        inquiry->finding->coverage[SIDE_A].uncovered + inquiry->finding->coverage[SIDE_B].uncovered > 0) {
        add_evidence(inquiry, "the logits differ, and come from nodes that were not hashed");
        return decide_remedy(inquiry, CAUSE_UNKNOWN, REMEDY_UNCOMPILE);
    }
    return blame_attention(inquiry) || (differs(inquiry, "cache") && blame_setting(inquiry, CAUSE_PRECISION));
}
