/* The experiments that remove a cause. */
#include "bisect/facts.h"

#include "job/pins.h"

#include <string.h>

#define ENTRY(kind) (1U << ENTRY_##kind)

const char fix_by_own_files[] = "give each run a place of its own, with {run} in the command (as in "
                                "--output-dir out/{run}), or clear it before each with --reset CMD";

const struct intervention interventions[] = {
    {CAUSE_STATE, .effect = "when neither finds the other's files", .fix = fix_by_own_files},
    {CAUSE_RNG, PIN_ENTROPY, .effect = "with every unseeded generator given a fixed seed",
     .fix = "seed every generator that the program or its libraries draw from",
     .entries = ENTRY(UNSEEDED) | ENTRY(ENTROPY), .suits = FOR_ONE_THAT_VARIES},
    {CAUSE_RNG, PIN_CLOCK, .effect = "with a fixed seed in place of the time or the process id",
     .fix = "seed with a constant, and not with the time or the process id", .entries = ENTRY(SEED),
     .suits = FOR_ONE_THAT_VARIES},
    {CAUSE_INPUT_DATA, .variable = "PYTHONHASHSEED", .value = "0", .effect = "with Python's hash seed fixed",
     .fix = "set PYTHONHASHSEED=0, or use sorted() on sets and drop hash() of strings",
     .entries = ENTRY(SET_ORDER), .notes = {"python.version"}},
    {CAUSE_INPUT_DATA, PIN_LISTINGS, .effect = "with folders and archives listed by name",
     .fix = "sort the names of files before using them", .entries = ENTRY(LISTING_ORDER) | ENTRY(FILE_ORDER),
     .outside_ops = true},
    {CAUSE_UNINITIALIZED, PIN_MEMORY, .effect = "with fresh memory filled with zeros",
     .fix = "fill the buffer with zeros, or write every element before reading it"},
    {CAUSE_RACE, PIN_DETERMINISTIC, .effect = "in the framework's deterministic mode",
     .fix = "turn on the framework's deterministic mode", .notes = {"probe.pytorch", "probe.tensorflow"},
     .suits = FOR_ONE_THAT_VARIES},
    {CAUSE_RACE, PIN_THREADS, .value = "1", .effect = "on one thread",
     .fix = "run on one thread (OMP_NUM_THREADS=1, with no other count set in the code), or combine the "
            "threads' work in a fixed order",
     .suits = FOR_ONE_THAT_VARIES},
    {CAUSE_REDUCTION_ORDER, PIN_THREADS, .effect = "with one thread count in both",
     .fix = "use the same thread count in both runs", .suits = FOR_ONE_THAT_REPEATS},
    {CAUSE_ALGORITHM_CHOICE, PIN_DETERMINISTIC, .effect = "with both in the framework's deterministic mode",
     .fix = "turn on the framework's deterministic mode in both runs", .suits = FOR_NO_SEARCH},
    {0},
};

bool intervention_applies(const struct intervention *row, const struct origin *origin, bool repeats)
{
    const struct trace_file *process = origin->at.process;
    if (row->notes[0] && !file_note(process, row->notes[0]) &&
        !(row->notes[1] && file_note(process, row->notes[1])))
        return false;
    if (row->suits == FOR_NO_SEARCH)
        return false;
    if (row->cause == CAUSE_STATE)
        return origin->crossed;
    if (row->outside_ops && origin->kind == ORIGIN_COMPUTED)
        return false;
    return row->suits != (repeats ? FOR_ONE_THAT_VARIES : FOR_ONE_THAT_REPEATS);
}

const struct intervention *intervention_without_race(const struct intervention *row)
{
    for (const struct intervention *other = interventions; other->fix; other++)
        if (other->cause != CAUSE_RACE && other->pin && strcmp(other->pin, row->pin) == 0)
            return other;
    return row;
}

const struct entry *intervention_entry(const struct intervention *row, const struct origin *origin)
{
    for (size_t i = 0; i < origin->entries.count; i++)
        if (row->entries & 1U << origin->entries.items[i].kind)
            return &origin->entries.items[i];
    return NULL;
}

bool intervention_suspected(const struct intervention *row, const struct origin *origin)
{
    if (row->entries && origin->entries.count > 0 && intervention_entry(row, origin) == origin->entries.items)
        return true;
    /* Data may have come from anywhere. */
    return row->cause == origin->cause && origin->cause != CAUSE_INPUT_DATA &&
           (!row->entries || origin->entries.count == 0);
}
