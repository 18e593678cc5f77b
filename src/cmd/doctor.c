/* ndbisect doctor */
#include "cmd/doctor.h"

#include "cmd/options.h"
#include "job/variables.h"
#include "report/json.h"
#include "report/terminal.h"
#include "util/text.h"

#include <string.h>

enum {
    EXIT_READY = 0,
    EXIT_NOT_READY = 1
};

static const struct {
    const char *name;
    enum style style;
} healths[] = {
    [HEALTH_OK] = {"ok", STYLE_GOOD},
    [HEALTH_ABSENT] = {"absent", STYLE_DIM},
    [HEALTH_LIMITED] = {"limited", STYLE_UNSURE},
    [HEALTH_FAILED] = {"failed", STYLE_BAD},
};

/* The variable comes back only if the library is in the shell, and follows it into its child. */
static bool examine_library(struct checkup *checkup)
{
    char *const command[] = {"/bin/sh", "-c",
                             "unset " VARIABLE_OUT "; exec /bin/sh -c 'test -n \"$" VARIABLE_OUT "\"'", NULL};
    char path[PATH_MAX];
    struct trial trial;
    struct error error;
    if (!library_find(path, &error) ||
        !trial_run(checkup, (struct run_request){.command = command}, &trial, &error)) {
        observe(checkup, "library", HEALTH_FAILED, "%s", error.message);
        return false;
    }
    if (trial.succeeded)
        observe(checkup, "library", HEALTH_OK, "%s loads, and follows child processes", path);
    else
        observe(checkup, "library", HEALTH_FAILED, "%s does not load: a test %s", path, trial.ending);
    trace_free(trial.trace);
    return trial.succeeded;
}

static void examine_digest(struct checkup *checkup)
{
    /* Of the float32 values 0 to 1023, from Python's big integers. */
    const struct digest known = {.high = 0x2018DF0DE028C40D, .low = 0x764DF329681D4624};
    float values[1024];
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        values[i] = (float)i;
    bool right = digest_equal(digest_bytes(values, sizeof values), known);
    observe(checkup, "digest", right ? HEALTH_OK : HEALTH_FAILED, "the %s code path gives %s",
            digest_implementation(), right ? "the known answer" : "a wrong answer");
}

static bool is_bare_interpreter(const struct options *options)
{
    if (options->operand_count != 1)
        return false;
    const char *slash = strrchr(options->operands[0], '/'), *name = slash ? slash + 1 : options->operands[0];
    if (!starts_with(name, "python"))
        return false;
    /* As in python3.13t. */
    const char *version = name + strlen("python");
    return !version[strspn(version, "0123456789.dt")];
}

static bool examine_python(struct checkup *checkup, const char *name, struct error *error)
{
    char path[PATH_MAX];
    if (name && !program_find(name, path))
        return FAIL(error, "cannot run %s: command not found", name);
    if (!name && !program_find("python3", path) && !program_find("python", path)) {
        observe(checkup, "python", HEALTH_FAILED,
                "there is none on PATH; name one, or a program: `ndbisect doctor -- COMMAND`");
        return true;
    }
    size_t index = checkup->observations.count;
    observe(checkup, "python", HEALTH_OK, "%s", path);
    if (examine_probes(checkup, path) == 0) {
        struct observation *python = &checkup->observations.items[index];
        python->health = HEALTH_FAILED;
        python->text = arena_format(
            &checkup->arena, "%s has no framework to trace; name another: `ndbisect doctor -- PYTHON`", path);
    }
    return true;
}

static bool examine(struct checkup *checkup, const struct options *options, struct error *error)
{
    bool loads = examine_library(checkup), done = true;
    examine_digest(checkup);
    if (loads && !checkup->interruption)
        done = options->operand_count == 0 || is_bare_interpreter(options)
                   ? examine_python(checkup, options->operands[0], error)
                   : examine_command(checkup, options->operands, error);
    if (loads && done)
        examine_gpu(checkup);
    else
        observe(checkup, "gpu", HEALTH_ABSENT, "not tried");
    return done;
}

static bool is_ready(const struct checkup *checkup)
{
    for (size_t i = 0; i < checkup->observations.count; i++)
        if (checkup->observations.items[i].health == HEALTH_FAILED)
            return false;
    return !checkup->interruption;
}

static void print_as_text(const struct checkup *checkup, bool ready)
{
    print_text(stdout, ready ? STYLE_GOOD : STYLE_BAD, ready ? "Ready to trace." : "Not ready to trace.");
    fputs("\n\n", stdout);
    for (size_t i = 0; i < checkup->observations.count; i++) {
        const struct observation *observation = &checkup->observations.items[i];
        char label[32];
        snprintf(label, sizeof label, "  %-8s ", healths[observation->health].name);
        print_text(stdout, healths[observation->health].style, label);
        printf("%-11s ", observation->name);
        print_text(stdout, STYLE_PLAIN, observation->text);
        putchar('\n');
    }
}

static void print_as_json(const struct checkup *checkup, bool ready, const char *trouble)
{
    json_t *checks = json_array();
    for (size_t i = 0; i < checkup->observations.count; i++) {
        const struct observation *observation = &checkup->observations.items[i];
        json_array_append_new(checks, json_pack("{ss ss so}", "name", observation->name, "status",
                                                healths[observation->health].name, "text",
                                                json_text(observation->text)));
    }
    json_print(json_pack("{si ss sb so so}", "schema", JSON_SCHEMA, "version", NDBISECT_VERSION, "ready",
                         ready, "error", json_text(trouble), "checks", checks));
}

static int run(const struct options *options)
{
    struct checkup checkup = {.verbose = option_given(options, OPTION_VERBOSE)};
    struct error error;
    bool begun = workspace_open(&checkup.workspace, NULL, &error);
    bool done = begun && examine(&checkup, options, &error), ready = done && is_ready(&checkup);
    if (!done)
        print_message("%s", error.message);
    if (option_given(options, OPTION_JSON))
        print_as_json(&checkup, ready, done ? NULL : error.message);
    else if (done)
        print_as_text(&checkup, ready);
    if (begun)
        workspace_discard(&checkup.workspace);
    free(checkup.observations.items);
    pool_free(&checkup.pool);
    arena_free(&checkup.arena);
    if (checkup.interruption) {
        fflush(stdout);
        launcher_die(checkup.interruption);
    }
    return !done ? EXIT_TROUBLE : ready ? EXIT_READY : EXIT_NOT_READY;
}

const struct command command_doctor = {
    .name = "doctor",
    .usage = "[OPTION]... [-- COMMAND...]",
    .summary = "Test which probes work here, or on a command",
    .details =
        "Without a command, or with a Python interpreter alone, traces a small program for each framework\n"
        "that is installed. Any other command is traced up to its first step, and then stopped.\n"
        "If there is an NVIDIA GPU, small programs are traced on it too.\n"
        "Exits with 0 if tracing works, 1 if it does not, and 2 if it could not be tested.\n\n"
        "Examples:\n"
        "  ndbisect doctor\n"
        "  ndbisect doctor -- .venv/bin/python\n"
        "  ndbisect doctor -- python train.py\n",
    .options = TAKES(OPTION_VERBOSE) | TAKES(OPTION_JSON),
    .runs_program = true,
    .trouble = EXIT_TROUBLE,
    .run = run,
};
