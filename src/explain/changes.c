#include "explain/changes.h"

#include "explain/prove.h"
#include "util/text.h"
#include "util/words.h"

static void add_change(struct lab *lab, const char *text)
{
    struct explanation *explanation = &lab->finding->explanation;
    if (!LIST_HAS_TEXT(explanation->changes, text))
        LIST_ADD(explanation->changes, text);
}

/* Studied origins come first, in the order of their studies. */
static void place(struct changes *changes, struct origin origin, bool replaces)
{
    struct finding *finding = changes->lab->finding;
    size_t index = changes->studied;
    while (index < finding->origins.count &&
           !(replaces && origins_same(&finding->origins.items[index], &origin)))
        index++;
    origin.proof.behind = replaces && index == finding->origins.count;
    if (index == finding->origins.count)
        LIST_ADD(finding->origins, (struct origin){0});
    origin_free(&finding->origins.items[index]);
    for (; index > changes->studied; index--)
        finding->origins.items[index] = finding->origins.items[index - 1];
    finding->origins.items[changes->studied++] = origin;
}

/* Two causes that enter at one op are two origins to their owner. */
static struct origin split_off(const struct study *study, const struct intervention *row)
{
    struct origin origin = origin_without_lists(*study->origin);
    const struct entry *entry = intervention_entry(row, study->origin);
    if (entry)
        LIST_ADD(origin.entries, *entry);
    origin.cause = CAUSE_UNKNOWN;
    origin.proof.confirmed = false;
    judge_intervention(study, &origin, row);
    return origin;
}

/* A pin stops every call of its kind, and the program's owner must change each. */
static void add_further_calls(struct lab *lab, const struct trace *trace, const struct intervention *row)
{
    for (size_t i = 0; row->pin && i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->inflows.count; j++) {
            const struct inflow *inflow = &process->inflows.items[j];
            const struct entry entry = {ENTRY_UNSEEDED, {inflow, inflow}};
            if (inflow->kind == INFLOW_DRAW && row->entries & 1U << entry.kind &&
                inflow->site->frame_count > 0 && inflow->site->frames[0].user)
                add_change(lab, entry_fix(lab->arena, &entry));
        }
    }
}

static void note_vanished(struct changes *changes, const struct study *study, const struct attempt *attempt)
{
    struct finding *finding = changes->lab->finding;
    for (size_t i = changes->studied; i < finding->origins.count; i++) {
        struct origin *origin = &finding->origins.items[i];
        if (origin->proof.vanished ||
            (attempt->behind ? origin_find(attempt->behind, origin) != NULL : !attempt->identical))
            continue;
        /* What stays hidden behind another origin has not been seen to go. */
        if (attempt->behind && (origin->region != study->origin->region ||
                                origin_earlier(attempt->behind, origin, &(struct finding){0})))
            continue;
        origin->proof.vanished = true;
        for (size_t j = 0; j < attempt->levers.count; j++) {
            const struct intervention *row = attempt->levers.items[j].intervention;
            if (row && row->entries && intervention_suspected(row, origin) &&
                origin->spread.reach >= REACH_RESULT)
                add_change(study->lab, origin->fix);
        }
    }
}

void changes_add(struct changes *changes, const struct study *study, const struct attempt *attempt)
{
    struct lab *lab = changes->lab;
    bool verified = attempt->outcome == FIX_VERIFIED;
    LIST(struct origin) twins = {0};
    for (size_t i = 0, seen = 0; verified && i < attempt->levers.count; i++)
        if (attempt->levers.items[i].intervention && seen++ > 0)
            LIST_ADD(twins, split_off(study, attempt->levers.items[i].intervention));

    size_t first = changes->studied;
    if (study->finding == lab->finding) {
        changes->studied++;
    } else {
        place(changes, *study->origin, true);
        *study->origin = origin_without_lists(*study->origin);
    }
    for (size_t i = 0; i < twins.count; i++)
        place(changes, twins.items[i], false);
    free(twins.items);
    if (!verified)
        return;

    for (size_t i = first; i < changes->studied; i++)
        add_change(lab, lab->finding->origins.items[i].fix);
    for (size_t i = 0; i < attempt->levers.count; i++)
        if (attempt->levers.items[i].intervention)
            add_further_calls(lab, study->finding->traces[SIDE_A], attempt->levers.items[i].intervention);
    note_vanished(changes, study, attempt);
    changes->levers = levers_join(lab->arena, changes->levers, attempt->levers);
    lab->finding->explanation.repeatable = attempt->identical;
    lab->finding->explanation.still_diverges = attempt->behind != NULL;
}

/* Those without which the command would check something else, or run for far longer. */
static const char *describe_options(struct lab *lab, const char *pins)
{
    struct arena *arena = lab->arena;
    const char *text = pins ? arena_format(arena, "--pin %s ", words_quote(arena, pins)) : "";
    if (lab->recipes[SIDE_A]->steps)
        text = arena_format(arena, "%s--steps %ld ", text, lab->recipes[SIDE_A]->steps);
    if (lab->options.tolerance > 0)
        text = arena_format(arena, "%s--tolerance %g ", text, lab->options.tolerance);
    if (lab->options.reset)
        text = arena_format(arena, "%s--reset %s ", text, words_quote(arena, lab->options.reset));
    return text;
}

void changes_conclude(const struct changes *changes)
{
    struct lab *lab = changes->lab;
    struct arena *arena = lab->arena;
    const char *variables = "", *pins = lab->recipes[SIDE_A]->pins;
    for (size_t i = 0; i < changes->levers.count; i++) {
        const struct lever *lever = &changes->levers.items[i];
        if (!lever->intervention || lever->kind == LEVER_AFRESH)
            return;
        if (lever->kind == LEVER_PIN)
            pins = words_join(arena, pins, ",", lever->name);
        else
            variables = arena_format(arena, "%s%s=%s ", variables, lever->name, lever->intervention->value);
    }
    const struct recipe *recipe = lab->recipes[SIDE_A];
    const char *command = recipe_command(arena, recipe);
    if (changes->levers.count == 0 || strcmp(command, recipe_command(arena, lab->recipes[SIDE_B])) != 0)
        return;
    bool is_here = strcmp(recipe->directory, recipe_here(arena, recipe->command)->directory) == 0;
    lab->finding->explanation.command =
        arena_format(arena, "%s%sndbisect check %s-- %s%s",
                     is_here ? "" : arena_format(arena, "cd %s && ", words_quote(arena, recipe->directory)),
                     variables, describe_options(lab, pins), command,
                     recipe->input ? arena_format(arena, " < %s", words_quote(arena, recipe->input)) : "");
}
