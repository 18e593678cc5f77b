#include "cmd/options.h"

#include "job/pins.h"
#include "job/selector.h"
#include "job/variables.h"
#include "notebook/notebook.h"
#include "report/json.h"
#include "report/terminal.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>

enum {
    FIRST_LONG_CODE = 256,
    MOST_RUNS = 1000
};

static const struct {
    const char *name;
    char letter;
    const char *value;
    const char *help;
    long least, most; /* of a whole number */
} table[OPTION_COUNT] = {
    [OPTION_METRIC] =
        {"metric", 0, "PATTERN",
         "a regular expression with the number in parentheses, or its label; the last match counts"},
    [OPTION_SEEDS] = {"seeds", 0, "N",
                      "use seeds 0 to N-1 (default 5), a range such as 10-19, or a list such as 1,42"},
    [OPTION_REPEATS] = {"repeats", 'n', "N", "run each command N times at each seed (default 2)", 1,
                        MOST_RUNS},
    [OPTION_GAP] = {"gap", 0, "X", "the least gap that matters, in the metric's units"},
    [OPTION_SEPARATOR] = {"separator", 0, "WORD",
                          "the word between the two commands, if they hold -- themselves"},
    [OPTION_OUTPUT] = {"output", 'o', "DIR", "record into DIR, which must be new or empty"},
    [OPTION_RUNS] = {"runs", 'n', "N", "run up to N times, stopping at the first divergence (default 2)"},
    [OPTION_UNTIL_FAIL] = {"until-fail", 0, "N",
                           "run up to N times, and compare a passing run with a failing one", 2,
                           100 * MOST_RUNS},
    [OPTION_STEPS] = {"steps", 0, "N", "stop the command after N optimizer updates"},
    [OPTION_DETAIL] = {"detail", 0, "LEVEL", "op (default), outputs (cheaper), or step (for long runs)"},
    [OPTION_EVERY] = {"every", 0, "N", "with --detail step, digest only every Nth step"},
    [OPTION_WINDOW] = {"window", 0, "A-B", "record only steps A to B, counted from 0; A- goes to the end"},
    [OPTION_RANKS] = {"ranks", 0, "LIST", "record only these ranks, such as 0,4-7"},
    [OPTION_ONLY_OPS] = {"ops", 0, "LIST", "record only ops whose name holds one of these texts or globs"},
    [OPTION_LAYERS] = {"layers", 0, "LIST", "record only ops whose layer holds one of these texts or globs"},
    [OPTION_MAX_SIZE] = {"max-size", 0, "N",
                         "stop recording a process once its file has N bytes, such as 2G"},
    [OPTION_AGAINST] = {"against", 0, "DIR",
                        "compare with that trace while running, and stop at a difference"},
    [OPTION_SKETCH] = {"sketch", 0, NULL, "also record how far apart tensors are, for sizes and --tolerance"},
    [OPTION_REPLAY] = {"replay", 0, "NAME", "also run the JAX function NAME op by op, to see inside it"},
    [OPTION_PIN] = {"pin", 0, "LIST",
                    "hold still: entropy, clock, listings, memory, deterministic, threads=N"},
    [OPTION_SHAKE] = {"shake", 0, NULL,
                      "also vary threads, instruction set, hash seed, directory order, memory"},
    [OPTION_CAPTURE] = {"capture", 0, "OP",
                        "save an op's tensors as .npy; OP is like aten::sum,step=3,nth=2"},
    [OPTION_CAPTURE_SIZE] = {"capture-size", 0, "N",
                             "save at most N bytes of tensors in a run (default 256M)"},
    [OPTION_PLAN] = {"plan", 0, NULL, "run nothing, and print the commands that capture the origin"},
    [OPTION_PAUSED] = {"paused", 0, NULL, "record only within named regions; see `ndbisect mark`"},
    [OPTION_END] = {"end", 0, NULL, "end the region"},
    [OPTION_TOLERANCE] = {"tolerance", 0, "X", "pass over relative differences below X, such as 1e-4"},
    [OPTION_FIRST_STEPS] = {"steps", 0, "N", "compare only the first N steps, however the runs ended", 1,
                            INT_MAX},
    [OPTION_ATTEMPT] = {"attempt", 0, "N[,M]", "take that attempt of a job that was requeued or restarted"},
    [OPTION_RESUMED] = {"resumed", 0, NULL,
                        "B began from a checkpoint of A: find its step, and compare from there"},
    [OPTION_RESUMED_AT] = {"resumed-at", 0, "N", "the same, if B began after N steps of A", 0, INT_MAX},
    [OPTION_OPS] = {"ops", 0, NULL, "list the ops; any filter below implies this"},
    [OPTION_STEP] = {"step", 0, "N", "only ops of step N"},
    [OPTION_OP] = {"op", 0, "TEXT", "only ops whose name holds TEXT, or matches it as a glob"},
    [OPTION_LAYER] = {"layer", 0, "TEXT", "only ops whose layer holds TEXT, or matches it as a glob"},
    [OPTION_RANK] = {"rank", 0, "N", "only ops of rank N"},
    [OPTION_YES] = {"yes", 'y', NULL, "consent to reruns that write over existing files"},
    [OPTION_RESET] = {"reset", 0, "CMD", "run the shell command CMD before each run"},
    [OPTION_MAX_RUNS] = {"max-runs", 0, "N", "make at most N reruns (default 100); 0 for none", 0, INT_MAX},
    [OPTION_TIMEOUT] = {"timeout", 0, "SECONDS", "end the reruns after so long, and report what is known", 1,
                        INT_MAX},
    [OPTION_VERBOSE] = {"verbose", 'v', NULL, "show the command's output, on standard error"},
    [OPTION_HTML] = {"html", 0, "FILE", "also write the report as a page with pictures, in one file"},
    [OPTION_JSON] = {"json", 0, NULL, "print one JSON object"},
    [OPTION_HELP] = {"help", 'h', NULL, "show this help"},
};

static bool parse_whole(enum option_id id, const char *text, long least, long most, long *number,
                        struct error *error)
{
    char *end;
    errno = 0;
    *number = strtol(text, &end, 10);
    if (end == text || *end || errno || *number < least || *number > most)
        return FAIL(error, "--%s takes a whole number from %ld to %ld, not '%s'", table[id].name, least, most,
                    text);
    return true;
}

static bool parse_attempts(const char *text, long attempts[2], struct error *error)
{
    char *end;
    attempts[0] = attempts[1] = strtol(text, &end, 10);
    if (*end == ',')
        attempts[1] = strtol(end + 1, &end, 10);
    return (!*end && attempts[0] > 0 && attempts[1] > 0) ||
           FAIL(error, "--attempt takes a number from 1, or one for each trace as in 2,1, not '%s'", text);
}

static bool parse_tolerance(const char *text, double *tolerance, struct error *error)
{
    char *end;
    *tolerance = strtod(text, &end);
    if (end == text || *end || !(*tolerance >= 0 && *tolerance < 1))
        return FAIL(
            error, "--tolerance takes a relative difference from 0 to below 1, such as 1e-4, not '%s'", text);
    return true;
}

/* The command, and the recipe for its reruns, get the pins from the environment. */
static bool add_pins(const char *list, struct error *error)
{
    struct pins pins;
    struct arena arena = {0};
    const char *earlier = getenv(VARIABLE_PIN);
    setenv(VARIABLE_PIN, earlier && *earlier ? arena_format(&arena, "%s,%s", earlier, list) : list, true);
    arena_free(&arena);
    return *list ? pins_parse(list, &pins, error)
                 : FAIL(error, "--pin needs a list, such as entropy,threads=1");
}

static bool inherits_valid_pins(struct error *error)
{
    struct pins pins;
    struct error cause;
    return pins_parse(getenv(VARIABLE_PIN), &pins, &cause) ||
           FAIL(error, "in " VARIABLE_PIN ", %s", cause.message);
}

static bool parse_size(const char *text, long *size, struct error *error)
{
    uint64_t bytes = 0;
    struct error cause;
    bool understood = capture_size_parse(text, &bytes, &cause);
    *size = (long)bytes;
    return understood || FAIL(error, "in --capture-size, %.900s", cause.message);
}

static bool store(enum option_id id, const char *value, struct options *options, struct error *error)
{
    options->given |= TAKES(id);
    options->texts[id] = value;
    switch (id) {
    case OPTION_OUTPUT:
        options->output = value;
        return *value || FAIL(error, "--output needs the name of a directory");
    case OPTION_REPLAY:
        options->replay = value;
        return *value || FAIL(error, "--replay needs the name of a jitted function");
    case OPTION_HTML:
        return (*value && *value != '-') || FAIL(error, "--html needs the name of a file");
    case OPTION_PIN:
        return add_pins(value, error);
    case OPTION_CAPTURE_SIZE:
        return parse_size(value, &options->numbers[id], error);
    case OPTION_RUNS:
        return parse_whole(id, value, 2, MOST_RUNS, &options->runs, error);
    case OPTION_STEPS:
        return parse_whole(id, value, 1, INT_MAX, &options->steps, error);
    case OPTION_TOLERANCE:
        return parse_tolerance(value, &options->tolerance, error);
    case OPTION_ATTEMPT:
        return parse_attempts(value, options->attempts, error);
    case OPTION_STEP:
        return parse_whole(id, value, 0, INT_MAX, &options->filter.step, error);
    case OPTION_RANK:
        return parse_whole(id, value, 0, INT_MAX, &options->filter.rank, error);
    case OPTION_OP:
        options->filter.op = value;
        return true;
    case OPTION_LAYER:
        options->filter.layer = value;
        return true;
    default:
        if (table[id].most > 0)
            return parse_whole(id, value, table[id].least, table[id].most, &options->numbers[id], error);
        return !value || *value || FAIL(error, "--%s needs a value", table[id].name);
    }
}

static bool takes(const struct command *command, int id)
{
    return (command->options | TAKES(OPTION_HELP)) & TAKES(id);
}

static void describe_to_getopt(const struct command *command, char *letters, struct option *longs)
{
    letters = stpcpy(letters, command->runs_program ? "+:" : ":");
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!takes(command, id))
            continue;
        *longs++ = (struct option){table[id].name, table[id].value != NULL, NULL, FIRST_LONG_CODE + id};
        if (table[id].letter) {
            *letters++ = table[id].letter;
            letters = stpcpy(letters, table[id].value ? ":" : "");
        }
    }
}

static bool names_notebook_first(int count, char **words, const char *letters, const struct option *longs)
{
    while (getopt_long(count, words, letters, longs, NULL) != -1) {
    }
    bool names = optind < count && is_notebook(words[optind]) && strcmp(words[optind - 1], "--") != 0;
    optind = 0;
    return names;
}

bool options_parse(const struct command *command, int count, char **words, struct options *options,
                   struct error *error)
{
    char letters[3 + 2 * OPTION_COUNT] = {0};
    struct option longs[OPTION_COUNT + 1] = {{0}};
    describe_to_getopt(command, letters, longs);
    *options = (struct options){.runs = 2, .filter = {.step = -1, .rank = -1}};
    /* A notebook has no options, so ours may follow it. */
    bool permuted = command->runs_program && names_notebook_first(count, words, letters, longs);
    for (int code; (code = getopt_long(count, words, letters + permuted, longs, NULL)) != -1;) {
        if (code == ':')
            return FAIL(error, "%s needs a value", words[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_LONG_CODE)
            return FAIL(error, "%s has no option -%c", command->name, optopt);
        if (code == '?')
            return FAIL(error, "%s has no option %s", command->name, words[optind - 1]);
        for (int id = 0; id < OPTION_COUNT; id++)
            if (takes(command, id) && (code == FIRST_LONG_CODE + id || code == table[id].letter) &&
                !store(id, optarg, options, error))
                return false;
    }
    options->operands = words + optind;
    options->operand_count = count - optind;
    return !takes(command, OPTION_PIN) || inherits_valid_pins(error);
}

void options_print_help(const struct command *command)
{
    printf("Usage: ndbisect %s %s\n\n%s.\n\nOptions:\n", command->name, command->usage, command->summary);
    for (int id = 0; id < OPTION_COUNT; id++) {
        char letter[] = {'-', table[id].letter, ',', '\0'}, name[32];
        snprintf(name, sizeof name, "--%s %s", table[id].name, table[id].value ? table[id].value : "");
        if (takes(command, id))
            printf("  %3s %-18s %s\n", table[id].letter ? letter : "", name,
                   command->own_help && command->own_help[id] ? command->own_help[id] : table[id].help);
    }
    printf("\n%s", command->details);
}

const char *option_setting(const struct options *options, enum option_id option, const char *variable)
{
    if (option_given(options, option))
        setenv(variable, options->texts[option], true);
    const char *text = getenv(variable);
    return text && *text ? text : NULL;
}

int usage_error(const struct command *command, const char *message)
{
    print_message("%s; see `ndbisect %s --help`", message, command->name);
    return command->trouble;
}

int report_trouble(const struct options *options, const char *message)
{
    print_message("%s", message);
    if (option_given(options, OPTION_JSON))
        json_print(json_pack("{si ss so s[o] s{si si si si} sn sn sn s[]}", "schema", JSON_SCHEMA, "verdict",
                             "inconclusive", "error", json_text(message), "reasons", json_text(message),
                             "ops", "a", 0, "b", 0, "matched", 0, "uncovered", 0, "first", "cause", "fix",
                             "others"));
    return EXIT_TROUBLE;
}
