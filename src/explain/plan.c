/* The commands that capture an origin where ndbisect cannot start the job itself. They come from the traces,
 * so they are only ever printed. */
#include "explain/measure.h"
#include "job/selector.h"
#include "job/variables.h"
#include "report/terminal.h"
#include "util/text.h"
#include "util/words.h"

#include <inttypes.h>

static const char *const folders[][SIDES] = {{"captured-a", "captured-b"}, {"ops-a", "ops-b"}};

static bool is_printable(const char *word)
{
    while (*word && printable_length(word) > 0)
        word += printable_length(word);
    return !*word;
}

/* What cannot be shown is written as bash's $'...', so that the line on the screen is the line to run. */
static const char *quote(struct arena *arena, const char *word)
{
    if (is_printable(word))
        return words_quote(arena, word);
    char *quoted = arena_allocate(arena, strlen(word) + 1, 4), *end = stpcpy(quoted, "$'");
    for (const unsigned char *at = (const unsigned char *)word; *at; at++)
        end += sprintf(end, *at < ' ' || *at >= 0x7F || strchr("'\\", *at) ? "\\%03o" : "%c", *at);
    *end = '\'';
    return quoted;
}

static const char *with_word(struct arena *arena, const char *line, const char *word)
{
    return words_join(arena, line, " ", quote(arena, word));
}

static const char *command_of(struct arena *arena, const struct trace *trace,
                              const struct trace_file *process)
{
    const struct trace_file *launch = trace->launches.items;
    const char *line = NULL;
    for (size_t i = 0; i < trace->launches.count; i++)
        if (launch_owns(&trace->launches.items[i], process))
            launch = &trace->launches.items[i];
    for (size_t i = 0; launch && i < launch->notes.count; i++) {
        const char *word = launch->notes.items[i].value;
        if (strcmp(launch->notes.items[i].key, "launch.word") != 0)
            continue;
        /* Bare, a first word such as A=B would set a variable. */
        line = !line && strchr(word, '=') && quote(arena, word) == word ? arena_format(arena, "'%s'", word)
                                                                        : with_word(arena, line, word);
    }
    return line;
}

static bool is_variable_name(const char *name)
{
    return *name && !name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_")] &&
           (*name < '0' || *name > '9');
}

/* Those that differ between the runs, and the pins, as a prefix for the command. */
static const char *settings_of(struct arena *arena, const struct finding *finding, enum side side)
{
    const char *unset = "", *set = "";
    for (size_t i = 0; i < finding->differences.count; i++) {
        const struct setting_difference *difference = &finding->differences.items[i];
        const char *name = starts_with(difference->key, "env.") ? difference->key + strlen("env.") : "";
        if (is_variable_name(name) && difference->values[side])
            set = arena_format(arena, "%s%s=%s ", set, name, quote(arena, difference->values[side]));
        else if (is_variable_name(name))
            unset = arena_format(arena, "%s-u %s ", unset, name);
    }
    const char *pins = trace_note(finding->traces[side], "env." VARIABLE_PIN);
    if (pins && !strstr(set, VARIABLE_PIN "="))
        set = arena_format(arena, "%s" VARIABLE_PIN "=%s ", set, quote(arena, pins));
    return *unset ? arena_format(arena, "env %s%s", unset, set) : set;
}

static const char *library_word(struct arena *arena)
{
    char path[PATH_MAX];
    struct error error;
    bool usable = library_find_for_preload(path, &error) && preload_can_name(path);
    return usable ? quote(arena, arena_format(arena, "%s", path)) : "/path/to/libndbisect.so";
}

struct settings_line {
    struct arena *arena;
    const char *options, *variables;
};

/* A NULL `value` is a switch. */
static void add_setting(struct settings_line *line, const char *option, const char *variable,
                        const char *value)
{
    line->options = with_word(line->arena, line->options, option);
    if (value)
        line->options = with_word(line->arena, line->options, value);
    line->variables = arena_format(line->arena, "%s %s=%s", line->variables, variable,
                                   value ? quote(line->arena, value) : "1");
}

static void add_extent(struct settings_line *line, const struct extent *extent)
{
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        if (extent->texts[i])
            add_setting(line, extent_names[i].option, extent_names[i].variable, extent->texts[i]);
}

/* Digests of steps name no op to capture, so the ops around their origin are recorded first. */
static void add_window(struct settings_line *line, const struct finding *finding)
{
    uint32_t step = finding->origins.items[0].at.step, every = finding->extent.every;
    if (finding->steps == 0)
        return;
    add_setting(line, "--steps", VARIABLE_STEPS, arena_format(line->arena, "%u", step + 2));
    add_extent(line, &(struct extent){.texts[EXTENT_WINDOW] = arena_format(
                                          line->arena, "%u-%u", step > every ? step - every : 0, step + 1)});
}

static void add_capture(struct settings_line *line, struct finding *finding, enum side side, uint64_t size)
{
    struct arena *arena = line->arena;
    const struct origin *origin = finding->origins.items;
    const struct trace *trace = finding->traces[side];
    long steps = origin_steps(finding, origin);
    steps = steps || !finding->stopped_early ? steps : (long)finding->steps;
    finding->plan.selectors[side] =
        subject_selector(arena, trace, &origin->subject, side, origin_may_move(origin), size);
    if (steps)
        add_setting(line, "--steps", VARIABLE_STEPS, arena_format(arena, "%ld", steps));
    add_extent(line, &finding->coverage[side].extent);
    if (trace->has_sketches)
        add_setting(line, "--sketch", VARIABLE_SKETCH, NULL);
    add_setting(line, "--capture", VARIABLE_CAPTURE, finding->plan.selectors[side]);
    if (size != DEFAULT_CAPTURE_SIZE)
        add_setting(line, "--capture-size", VARIABLE_CAPTURE_SIZE, arena_format(arena, "%" PRIu64, size));
}

static bool plan_side(struct finding *finding, enum side side, uint64_t size)
{
    struct arena *arena = &finding->arena;
    struct plan *plan = &finding->plan;
    const struct trace *trace = finding->traces[side];
    const char *command =
        command_of(arena, trace,
                   plan->finds_op ? trace->processes.items
                                  : finding->origins.items->subject.pieces[side].items->process);
    struct settings_line line = {arena, "ndbisect trace",
                                 arena_format(arena, "LD_PRELOAD=%s", library_word(arena))};
    add_setting(&line, "-o", VARIABLE_OUT, folders[plan->finds_op][side]);
    if (plan->finds_op)
        add_window(&line, finding);
    else
        add_capture(&line, finding, side, size);
    const char *settings = settings_of(arena, finding, side);
    if (command) {
        plan->launched[side] = arena_format(arena, "%s%s -- %s", settings, line.options, command);
        plan->preloaded[side] = arena_format(arena, "%s%s %s", settings, line.variables, command);
    }
    return command;
}

void plan_captures(struct finding *finding, uint64_t size)
{
    struct plan *plan = &finding->plan;
    const struct origin *origin = finding->origins.items;
    if (finding->verdict != VERDICT_DIVERGED || origin->measurement.tensor)
        return;
    enum side resumed;
    plan->finds_op = finding->extent.detail == DETAIL_STEP;
    plan->obstacle =
        finding->by_name.all || finding->by_name.regions[SIDE_A] || finding->by_name.regions[SIDE_B]
            ? "a capture counts ops from the start of a run, and this op is known by its place in a test or "
              "a named region"
        : finding_resumed(finding, &resumed)
            ? "the runs must begin in the same step, and one resumed from a checkpoint"
        : plan->finds_op ? NULL
                         : origin->subject.obstacle;
    if (!plan->obstacle && !(plan_side(finding, SIDE_A, size) && plan_side(finding, SIDE_B, size)))
        plan->obstacle = "a trace does not say what its command was";
    if (plan->obstacle)
        return;
    plan->comparison = arena_format(
        &finding->arena, "ndbisect diff %s %s%s", folders[plan->finds_op][SIDE_A],
        folders[plan->finds_op][SIDE_B],
        finding->tolerance > 0 ? arena_format(&finding->arena, " --tolerance %g", finding->tolerance) : "");
    plan->advice = finding->traces[SIDE_A]->launches.count > 1 || finding->traces[SIDE_B]->launches.count > 1
                       ? "run each in the folder and environment of its trace, and give every launch of the "
                         "job the same options"
                       : "run each in the folder and environment of its trace";
}
