#include "explain/lab.h"

#include "bisect/by_name.h"
#include "explain/caches.h"
#include "explain/guard.h"
#include "job/variables.h"
#include "launcher/input.h"
#include "lines/lines.h"
#include "report/terminal.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static const int ending_signals[] = {SIGHUP, SIGINT, SIGTERM};
static volatile sig_atomic_t caught_signal;

static void catch_signal(int number)
{
    caught_signal = number;
}

/* The launcher watches for these during a run; this is for the time between runs. */
static void handle_signals(void (*handler)(int))
{
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        struct sigaction action;
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaction(ending_signals[i], &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART},
                      NULL);
    }
}

void lab_open(struct lab *lab, struct finding *finding, struct pool *pool, const struct lab_options *options)
{
    char directory[PATH_MAX];
    *lab = (struct lab){*options, &finding->arena, finding, pool, .started = launcher_clock()};
    memcpy(lab->traces, finding->traces, sizeof lab->traces);
    if (realpath(options->directory, directory))
        lab->options.directory = arena_format(lab->arena, "%s", directory);
    lab->guard = options->guard ? options->guard : guard_open(options->directory, options->reset);
    handle_signals(catch_signal);
}

void lab_close(struct lab *lab)
{
    caches_remove(lab->arena, lab->options.directory);
    handle_signals(SIG_DFL);
    if (!lab->options.guard)
        guard_close(lab->guard);
    for (int side = 0; side < SIDES; side++)
        footprint_free(lab->footprints[side]);
    for (size_t i = 0; i < lab->findings.count; i++)
        finding_free(lab->findings.items[i]);
    for (size_t i = 0; i < lab->reruns.count; i++)
        trace_free(lab->reruns.items[i]->trace);
    free(lab->findings.items);
    free(lab->reruns.items);
}

void lab_caution(struct lab *lab, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(lab->arena, format, arguments);
    va_end(arguments);
    struct explanation *explanation = &lab->finding->explanation;
    if (!LIST_HAS_TEXT(explanation->cautions, text))
        LIST_ADD(explanation->cautions, text);
}

const char *lab_folder(struct lab *lab, const char *name)
{
    const char *path = arena_format(lab->arena, "%s/%s", lab->options.directory, name);
    for (int number = 2; mkdir(path, 0700) != 0 && errno == EEXIST; number++)
        path = arena_format(lab->arena, "%s/%s%d", lab->options.directory, name, number);
    return path;
}

static double seconds_left(const struct lab *lab)
{
    return (double)lab->options.seconds - (launcher_clock() - lab->started);
}

bool lab_has_stopped(struct lab *lab)
{
    lab->interruption = lab->interruption ? lab->interruption : caught_signal;
    if (lab->stopped)
        return true;
    if (lab->interruption)
        lab->stopped = "the experiments were interrupted";
    else if (lab->options.seconds && seconds_left(lab) <= 0)
        lab->stopped =
            arena_format(lab->arena, "the experiments reached the --timeout of %ld s", lab->options.seconds);
    return lab->stopped != NULL;
}

/* The launcher takes this process's environment and working directory for the command's. */
static bool launch_as(struct lab *lab, const struct recipe *recipe, const struct run_request *request,
                      struct run_result *result, struct error *error)
{
    int home = open(".", O_PATH | O_CLOEXEC);
    char **own_environment = environ;
    bool ran = chdir(recipe->directory) == 0 ||
               FAIL(error, "cannot enter %s: %s", recipe->directory, strerror(errno));
    environ = (char **)recipe->environment;
    if (!request->untraced)
        lab_set_aside(lab, recipe);
    ran = ran &&
          (request->untraced ? launcher_run(request, result, error)
                             : guard_run(lab->guard, GUARD_UNDO, request, result, error)) == RUN_NO_FAILURE;
    environ = own_environment;
    if (home >= 0) {
        ran = (fchdir(home) == 0 || FAIL(error, "cannot go back to the working directory")) && ran;
        close(home);
    }
    return ran;
}

static bool open_input(struct lab *lab, const struct recipe *recipe, int *file, struct error *error)
{
    if (lab->options.input) {
        bool begun = input_begin_run(lab->options.input, false, error);
        *file = lab->options.input->file;
        return begun;
    }
    const char *path = recipe->input ? recipe->input : "/dev/null";
    *file = open(path, O_RDONLY | O_CLOEXEC);
    return *file >= 0 || FAIL(error, "cannot read its standard input, %s: %s", path, strerror(errno));
}

/* Returns whether the command came to its own end, or to the request's limit. */
static bool execute(struct lab *lab, const struct recipe *recipe, struct run_request request, const char *log,
                    struct run_result *result)
{
    struct error error;
    recipe = recipe_with_caches(lab->arena, recipe, lab->options.directory);
    request.disposable = request.contained = true;
    request.cpus = recipe->cpus;
    long left = lab->options.seconds ? (long)ceil(fmax(seconds_left(lab), 1)) : 0;
    bool own_limit = request.seconds && (!left || request.seconds < left);
    request.seconds = own_limit ? request.seconds : left;
    request.input = -1;
    request.output = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    bool ran = (request.output >= 0 || FAIL(&error, "cannot write %s: %s", log, strerror(errno))) &&
               open_input(lab, recipe, &request.input, &error) &&
               launch_as(lab, recipe, &request, result, &error);
    if (lab->options.input)
        input_end_run(lab->options.input);
    else if (request.input >= 0)
        close(request.input);
    if (request.output >= 0)
        close(request.output);
    guard_report(lab->guard, lab->finding);
    if (!ran && lab->guard->halted)
        lab->stopped = arena_format(lab->arena, "the reruns stopped: %s", error.message);
    else if (!ran)
        lab_caution(lab, "a rerun failed: %s", error.message);
    lab->interruption = result->interruption;
    lab_has_stopped(lab);
    return ran && !result->interruption && (own_limit || !result->timed_out) && lab_inputs_stand(lab, recipe);
}

static const char *const *library_variables(struct lab *lab, const struct rerun_request *request)
{
    size_t count = 0;
    while (request->observing && request->observing[count])
        count++;
    const char **variables = arena_allocate(lab->arena, count + 2, sizeof *variables);
    for (size_t i = 0; i < count; i++)
        variables[i] = request->observing[i];
    if (request->recipe->pins)
        variables[count] = arena_format(lab->arena, VARIABLE_PIN "=%s", request->recipe->pins);
    return variables;
}

static bool read_rerun(struct lab *lab, struct rerun *rerun)
{
    struct error error;
    rerun->trace = trace_read(rerun->directory, lab->pool, NULL, &error);
    if (rerun->trace)
        lines_apply(rerun->trace);
    else
        lab_caution(lab, "a rerun left no trace: %s", error.message);
    return rerun->trace != NULL;
}

/* A terminal has the launcher's progress line. */
static void log_progress(struct lab *lab, const char *text)
{
    enum {
        SECONDS_BETWEEN_LINES = 20
    };
    if (!lab->options.verbose &&
        (isatty(STDERR_FILENO) || launcher_clock() - lab->logged < SECONDS_BETWEEN_LINES))
        return;
    lab->logged = launcher_clock();
    print_message("%s", text);
}

/* Enough for the work of all CPUs to be done by one; 0 if there is no telling. */
static long patience(const struct lab *lab, const struct recipe *recipe)
{
    enum {
        SPARE_SECONDS = 60,
        LEAST_FACTOR = 10
    };
    double seconds = recipe->seconds;
    for (int side = 0; side < SIDES && lab->recipes[side]; side++)
        seconds = fmax(seconds, lab->recipes[side]->seconds);
    double factor = fmax(LEAST_FACTOR, 2.0 * (double)sysconf(_SC_NPROCESSORS_ONLN));
    return seconds > 0 ? SPARE_SECONDS + (long)(seconds * factor) : 0;
}

struct rerun *lab_rerun(struct lab *lab, const struct rerun_request *request)
{
    unsigned *count = &lab->finding->explanation.reruns;
    if (!lab_has_stopped(lab) && *count >= lab->options.most_runs)
        lab->stopped =
            arena_format(lab->arena, "the experiments reached --max-runs %ld", lab->options.most_runs);
    if (lab->stopped)
        return NULL;
    const struct recipe *recipe = request->recipe;
    struct rerun *rerun = arena_allocate(lab->arena, 1, sizeof *rerun);
    rerun->recipe = recipe;
    rerun->kept = request->observing != NULL;
    rerun->steps =
        request->steps && (!recipe->steps || request->steps < recipe->steps) ? request->steps : recipe->steps;
    rerun->directory = lab_folder(lab, arena_format(lab->arena, "rerun%u", ++*count));
    rerun->log = arena_format(lab->arena, "%s.log", rerun->directory);
    const struct run_request run = {
        .directory = rerun->directory,
        .command = recipe->command,
        .steps = request->untraced ? 0 : rerun->steps,
        .sketch = request->sketch || lab->options.tolerance > 0,
        .replay = request->untraced ? NULL : recipe->replay,
        .variables = library_variables(lab, request),
        .unrecorded = request->untraced,
        .seconds = request->may_hang ? patience(lab, recipe) : 0,
        .progress = arena_format(lab->arena, "rerun %u, %s", *count, request->purpose),
    };
    log_progress(lab, run.progress);
    if (!execute(lab, recipe, run, rerun->log, &rerun->result) ||
        (!request->untraced && !read_rerun(lab, rerun)))
        return NULL;
    /* What is missing from a trace would pass for agreement. */
    if (!request->untraced && rerun->result.failure) {
        lab->stopped =
            arena_format(lab->arena, "a rerun could not be recorded in %s (%s), so there were no more",
                         lab->options.directory, strerror(rerun->result.failure));
        rerun->kept = false;
        lab_release(lab, rerun);
        return NULL;
    }
    rerun->seconds = rerun->result.seconds;
    LIST_ADD(lab->reruns, rerun);
    return rerun;
}

static const struct trace *whole(const struct trace *trace)
{
    return trace && trace->whole ? trace->whole : trace;
}

void lab_release(struct lab *lab, struct rerun *rerun)
{
    if (!rerun || rerun->kept)
        return;
    size_t left = 0;
    for (size_t i = 0; i < lab->findings.count; i++) {
        struct finding *finding = lab->findings.items[i];
        if (whole(finding->traces[SIDE_A]) == rerun->trace || whole(finding->traces[SIDE_B]) == rerun->trace)
            finding_free(finding);
        else
            lab->findings.items[left++] = finding;
    }
    lab->findings.count = left;
    trace_free(rerun->trace);
    rerun->trace = NULL;
    tree_remove(rerun->directory);
    unlink(rerun->log);
}

bool lab_run_tool(struct lab *lab, const struct recipe *recipe, char *const *command, const char *purpose,
                  const char *log)
{
    if (lab_has_stopped(lab))
        return false;
    struct run_result result = {0};
    const struct run_request run = {
        .directory = lab_folder(lab, "tool"), .command = command, .untraced = true, .progress = purpose};
    return execute(lab, recipe, run, log, &result) && result.ending == ENDING_EXIT && result.status == 0;
}

struct finding *lab_compare(struct lab *lab, const struct trace *a, const struct trace *b)
{
    const struct trace *const traces[] = {whole(a), whole(b)};
    const struct bisect_options options = {lab->options.tolerance};
    for (size_t i = 0; i < lab->findings.count; i++)
        if (whole(lab->findings.items[i]->traces[SIDE_A]) == traces[SIDE_A] &&
            whole(lab->findings.items[i]->traces[SIDE_B]) == traces[SIDE_B])
            return lab->findings.items[i];
    struct finding *finding =
        lab->by_test ? bisect_test_first(traces, lab->test, &options) : bisect(a, b, &options);
    LIST_ADD(lab->findings, finding);
    return finding;
}
