#include "explain/solo.h"

#include "explain/measure.h"
#include "util/hash.h"
#include "util/text.h"

#include <jansson.h>
#include <unistd.h>

enum {
    MOST_PIECES = 64
};

/* They are read before any Python runs, and the program may have been given them by a script of its own. */
static const char *const search_paths[] = {"PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH"};

static const char *why_unsupported(const struct capture *capture)
{
    if (capture->op->info->kind == OP_COLLECTIVE)
        return "a collective needs the other ranks";
    if (!capture_note(capture, "call"))
        return "only single ops of PyTorch and TensorFlow can be run alone, and no compiled code";
    const char *interpreter = capture_note(capture, "interpreter");
    const char *name = interpreter ? strrchr(interpreter, '/') : NULL;
    /* A program that embeds Python, or is frozen with it, names itself. */
    return name && starts_with(name, "/python") ? NULL : "the program is not run by a Python interpreter";
}

static const struct recipe *recipe_of_process(struct arena *arena, const struct recipe *recipe,
                                              const struct capture *capture)
{
    for (size_t i = 0; i < COUNT_OF(search_paths); i++)
        recipe = recipe_with_variable(arena, recipe, search_paths[i],
                                      capture_note(capture, arena_format(arena, "path.%s", search_paths[i])));
    return recipe;
}

static unsigned count_of(const json_t *found, const char *key)
{
    return (unsigned)json_integer_value(json_object_get(found, key));
}

static bool holds(const json_t *found, const char *key)
{
    return json_is_true(json_object_get(found, key));
}

static const char *text_of(struct arena *arena, const json_t *found, const char *key)
{
    const char *text = json_string_value(json_object_get(found, key));
    return text ? arena_format(arena, "%s", text) : NULL;
}

static struct solo read_found(struct arena *arena, const json_t *found, const char *folder)
{
    const char *script = text_of(arena, found, "script");
    const json_t *gap = json_object_get(found, "wide_gap");
    return (struct solo){
        .obstacle = text_of(arena, found, "obstacle"),
        .threads = count_of(found, "threads"),
        .tries = count_of(found, "tries"),
        .results = count_of(found, "results"),
        .other_tries = count_of(found, "other_tries"),
        .other_results = count_of(found, "other_results"),
        .single_tries = count_of(found, "single_tries"),
        .single_results = count_of(found, "single_results"),
        .faithful = holds(found, "faithful"),
        .shows_difference = holds(found, "shows_difference"),
        .reproducer = script ? arena_format(arena, "%s/%s", folder, script) : NULL,
        .wide_obstacle = text_of(arena, found, "wide_obstacle"),
        .rows = count_of(found, "rows"),
        .piece_rows = count_of(found, "piece_rows"),
        .wide_gap = gap ? json_number_value(gap) : NO_DISTANCE,
        .wide_agrees = holds(found, "wide_agrees"),
    };
}

static void judge(struct study *study, const struct captured_pair *pair, const json_t *found,
                  const char *work)
{
    struct arena *arena = study->lab->arena;
    struct error error;
    unsigned terms = count_of(found, "terms");
    if (holds(found, "exact") &&
        !rounding_judge_files(&study->origin->measurement, pair, arena_format(arena, "%s/exact.npy", work),
                              terms ? arena_format(arena, "%s/magnitudes.npy", work) : NULL, terms, &error))
        study->origin->solo.wide_obstacle = arena_format(arena, "%s", error.message);
}

/* The float64 result is that of the base side's calls, which must make up just what was compared. */
static bool can_be_judged(const struct captured_pair *pair, const struct measurement *measurement)
{
    const struct capture_list *pieces = &pair->pieces[pair->base];
    ptrdiff_t operand = pair->operands[pair->base] - pair->captures[pair->base]->operands;
    uint64_t count = 0;
    for (uint32_t i = 0; i < (pair->joining == JOIN_ROWS ? pieces->count : 1); i++)
        count += pieces->items[i]->operands[operand].traced->form->count;
    return pieces->count <= MOST_PIECES && count == pair->count + measurement->left_out;
}

struct words {
    const char **items;
    size_t count, capacity;
};

static void add_call(struct arena *arena, struct words *words, const char *option,
                     const struct captured_pair *pair, enum side side, uint32_t piece)
{
    LIST_ADD(*words, option);
    LIST_ADD(*words, pair->pieces[side].items[piece]->directory);
    LIST_ADD(*words, arena_format(arena, "%td", pair->operands[side] - pair->captures[side]->operands));
}

static char *const *tool_command(const struct study *study, const struct captured_pair *pair,
                                 const char *work, const char *folder)
{
    struct arena *arena = study->lab->arena;
    const char *const first[] = {capture_note(pair->captures[SIDE_A], "interpreter"), "-B", work, work,
                                 folder};
    struct words words = {0};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        LIST_ADD(words, first[i]);
    for (int side = 0; side < SIDES; side++)
        add_call(arena, &words, "--call", pair, side, 0);
    if (can_be_judged(pair, &study->origin->measurement))
        for (uint32_t piece = 0; piece < pair->pieces[pair->base].count; piece++)
            add_call(arena, &words, "--judge", pair, pair->base, piece);
    if (pair->joining == JOIN_ROWS)
        LIST_ADD(words, "--rows");
    LIST_ADD(words, NULL);
    char *const *command = arena_copy(arena, words.items, words.count * sizeof *words.items);
    free(words.items);
    return command;
}

void solo_run(struct study *study, const struct captured_pair *pair)
{
    struct lab *lab = study->lab;
    struct solo *solo = &study->origin->solo;
    if (study->origin->kind != ORIGIN_COMPUTED || study->origin->measurement.of_input || lab_has_stopped(lab))
        return;
    for (int side = 0; side < SIDES && !solo->obstacle; side++)
        solo->obstacle = why_unsupported(pair->captures[side]);
    solo->unsupported = solo->obstacle;
    if (solo->unsupported)
        return;

    struct error error;
    const char *work = lab_folder(lab, "alone"), *log = arena_format(lab->arena, "%s.log", work);
    if (!solo_tool_unpack(lab->arena, work, &error)) {
        solo->obstacle = arena_format(lab->arena, "%s", error.message);
        return;
    }
    const char *folder = lab_folder(lab, "reproducer");
    const struct recipe *recipe =
        recipe_of_process(lab->arena, study->recipes[SIDE_A], pair->captures[SIDE_A]);
    bool ran =
        lab_run_tool(lab, recipe, tool_command(study, pair, work, folder), "running the op alone", log);
    json_t *found = ran ? json_load_file(arena_format(lab->arena, "%s/found.json", work), 0, NULL) : NULL;
    if (found) {
        *solo = read_found(lab->arena, found, folder);
        judge(study, pair, found, work);
    } else if (!lab_has_stopped(lab)) {
        solo->obstacle = arena_format(lab->arena, "the attempt failed; its output is in %s", log);
    }
    json_decref(found);
    if (!solo->reproducer)
        rmdir(folder);
}
