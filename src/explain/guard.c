#include "explain/guard.h"

#include "explain/journals.h"
#include "job/variables.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "util/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static volatile sig_atomic_t deferred_signal;

struct guarded {
    struct guard *guard;
    enum guard_policy policy;
    struct run_request request;
    struct open_journal *open; /* NULL if a watched run has none */
    const char *reset;
    char run[RUN_VALUE_SIZE];
    LIST(const char *) variables;
    struct bystanders bystanders;
    struct arena arena;
};

struct guard *guard_open(const char *workspace, const char *reset)
{
    char path[PATH_MAX];
    struct guard *guard = allocate(1, sizeof *guard);
    guard->reset = reset;
    if (workspace)
        guard->workspace = arena_format(&guard->arena, "%s", realpath(workspace, path) ? path : workspace);
    if (journals_directory(guard->journals))
        journals_recover(guard->journals);
    else
        *guard->journals = '\0';
    return guard;
}

void guard_close(struct guard *guard)
{
    if (!guard)
        return;
    map_free(&guard->made);
    free(guard->set_aside.items);
    arena_free(&guard->arena);
    free(guard);
}

static bool begin_journal(struct guarded *run, struct error *error)
{
    struct guard *guard = run->guard;
    bool keeps = run->policy != GUARD_WATCH;
    /* A trace inside a check stays under the journal of the check. */
    if (!keeps && getenv(VARIABLE_JOURNAL))
        return true;
    const char *own = keeps ? guard->workspace : run->request.directory;
    if (*guard->journals)
        run->open = journal_begin(guard->journals, keeps, own, error);
    if (!run->open && keeps)
        run->open = journal_begin(guard->workspace, keeps, own, error);
    return run->open || !keeps;
}

static void add_variables(struct guarded *run, const char *const *entries)
{
    while (entries && *entries)
        LIST_ADD(run->variables, *entries++);
}

static void prepare_request(struct guarded *run)
{
    struct run_request *request = &run->request;
    size_t count = 0;
    while (request->command[count])
        count++;
    const char **words = arena_allocate(&run->arena, count + 1, sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = placeholder_fill(&run->arena, request->command[i], run->run);
    request->rerun_command = request->command;
    request->command = (char *const *)words;
    if (run->guard->reset)
        run->reset = placeholder_fill(&run->arena, run->guard->reset, run->run);
    if (run->open)
        LIST_ADD(run->variables,
                 arena_format(&run->arena, VARIABLE_JOURNAL "=%s", run->open->journal.folder));
    if (*run->run)
        LIST_ADD(run->variables, arena_format(&run->arena, VARIABLE_RUN "=%s", run->run));
    if (run->policy != GUARD_WATCH)
        add_variables(run, trackers_offline(&run->arena, run->guard->workspace));
    add_variables(run, request->variables);
    LIST_ADD(run->variables, NULL);
    request->variables = run->variables.items;
}

static bool set_aside(struct guarded *run, struct error *error)
{
    struct journal_entry entry = {0};
    for (size_t i = run->guard->set_aside.count; i-- > 0;) {
        snprintf(entry.path, sizeof entry.path, "%s", run->guard->set_aside.items[i]);
        if (!facts_now(entry.path).mode)
            continue;
        int cause = journal_prepare(&run->open->journal, TOUCH_NAME, &entry);
        if (cause)
            return FAIL(error, "cannot set %s aside: %s", entry.path, strerror(cause));
        /* A folder stays if it holds files that are not the run's. */
        remove(entry.path);
    }
    return true;
}

static bool run_reset(struct guarded *run, struct run_result *result, struct error *error)
{
    const char *folder = run->open->journal.folder, *log = arena_format(&run->arena, "%s/reset.log", folder);
    const struct run_request request = {
        .directory = arena_format(&run->arena, "%s/reset", folder),
        .command = (char *[]){"/bin/sh", "-c", (char *)run->reset, NULL},
        .input = open("/dev/null", O_RDONLY | O_CLOEXEC),
        .output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
        .seconds = run->request.seconds,
        .variables = (const char *[]){run->variables.items[0], NULL},
        .unrecorded = true,
        .contained = true,
        .disposable = true,
    };
    bool ran = (request.input >= 0 && request.output >= 0) ||
               FAIL(error, "cannot write %s: %s", log, strerror(errno));
    ran = ran && launcher_run(&request, result, error) == RUN_NO_FAILURE;
    if (request.input >= 0)
        close(request.input);
    if (request.output >= 0)
        close(request.output);
    if (!ran || result->interruption || result->timed_out ||
        (result->ending == ENDING_EXIT && result->status == 0))
        return ran;
    const struct file_state state = {.ending = result->ending, .status = result->status};
    print_log_ending(log);
    return FAIL(error, "the --reset command `%s` %s", run->reset, describe_ending(&run->arena, &state));
}

static bool run_first(struct guarded *run, struct run_result *result, struct error *error)
{
    struct run_request request = run->request;
    request.directory = arena_format(&run->arena, "%s/first", run->open->journal.folder);
    request.steps = run->guard->first_steps;
    request.unrecorded = request.steps == 0;
    off_t position = lseek(request.input, 0, SEEK_CUR);
    bool ran = launcher_run(&request, result, error) == RUN_NO_FAILURE;
    lseek(request.input, position, SEEK_SET);
    return ran;
}

static enum run_failure launch(struct guarded *run, struct run_result *result, struct error *error)
{
    if (run->policy != GUARD_WATCH &&
        (!set_aside(run, error) || (run->guard->repeats_first && !run_first(run, result, error)) ||
         (run->reset && !run_reset(run, result, error)))) {
        run->guard->halted = true;
        return RUN_CANNOT_RECORD;
    }
    if (result->interruption || result->timed_out || deferred_signal)
        return RUN_NO_FAILURE;
    if (*run->run && run->policy == GUARD_WATCH)
        print_message(RUN_PLACEHOLDER " is %s", run->run);
    return launcher_run(&run->request, result, error);
}

/* The files from before the guard's first run that this one changed, or NULL. */
static const char *find_harm(struct guard *guard, const struct footprint *footprint)
{
    struct names files = {0}, folders = {0};
    for (size_t i = 0; i < footprint->files.count; i++) {
        const struct file_use *use = footprint->files.items[i];
        if (use->changed && use->before.mode && !map_get(&guard->made, hash_text(0, use->path)))
            names_add(&guard->arena, S_ISDIR(use->before.mode) ? &folders : &files,
                      footprint_name(footprint, use->path));
    }
    return names_text(&guard->arena, files.count ? &files : &folders);
}

static bool undo(struct guarded *run, struct footprint **footprint)
{
    struct guard *guard = run->guard;
    struct undo_request request = {0};
    /* What the command left running would write on. */
    descendants_end(&run->bystanders);
    footprint_free(*footprint);
    *footprint = footprint_read(&run->open->journal);
    if (run->policy == GUARD_KEEP_NEW) {
        request.output = arena_format(&guard->arena, "%s/output", guard->workspace);
        tree_remove(request.output);
    }
    bool whole = journal_undo(&run->open->journal, *footprint, &request);
    if (request.output) {
        guard->undone_files = find_harm(guard, *footprint);
        guard->undone_output = facts_at(request.output).mode ? request.output : NULL;
    }
    return whole;
}

static bool settle(struct guarded *run, const struct run_result *result, struct error *error)
{
    struct guard *guard = run->guard;
    struct footprint *footprint = footprint_read(&run->open->journal);
    bool undoes = run->policy == GUARD_UNDO || (run->policy == GUARD_KEEP_NEW && find_harm(guard, footprint));
    bool whole = !undoes || undo(run, &footprint);
    for (size_t i = 0; !undoes && i < footprint->files.count; i++)
        if (use_created(footprint->files.items[i]))
            map_increment(&guard->made, hash_text(0, footprint->files.items[i]->path));
    if (run->policy != GUARD_WATCH && !guard->trackers)
        guard->trackers = trackers_used(&guard->arena, footprint);
    footprint->left_files = !undoes;
    memcpy(footprint->run, run->run, sizeof run->run);
    footprint_save(footprint, result->recipe);
    if (!whole)
        error_set(error, "some files could not be put back; they are kept in %s", run->open->journal.folder);
    else if (footprint->refusal)
        error_set(error,
                  "%s, so the run was not allowed to change it; files are kept in %s, which "
                  "XDG_STATE_HOME moves",
                  footprint->refusal, guard->journals);
    bool good = whole && !footprint->refusal;
    guard->halted |= !good;
    guard->holds_originals |= !whole;
    journal_end(run->open, footprint, whole);
    footprint_free(footprint);
    return good;
}

static void defer_signal(int number)
{
    deferred_signal = number;
}

enum run_failure guard_run(struct guard *guard, enum guard_policy policy, const struct run_request *request,
                           struct run_result *result, struct error *error)
{
    struct guarded run = {guard, policy, *request};
    struct sigaction actions[COUNT_OF(ending_signals)];
    *result = (struct run_result){0};
    if (!begin_journal(&run, error)) {
        guard->halted = true;
        return RUN_CANNOT_RECORD;
    }
    /* A second Ctrl-C must not come between a run and its undoing. */
    deferred_signal = 0;
    for (size_t i = 0; policy != GUARD_WATCH && i < COUNT_OF(ending_signals); i++)
        if (sigaction(ending_signals[i], NULL, &actions[i]) == 0 && actions[i].sa_handler != SIG_IGN)
            sigaction(ending_signals[i],
                      &(struct sigaction){.sa_handler = defer_signal, .sa_flags = SA_RESTART}, NULL);
    if (policy != GUARD_WATCH)
        bystanders_find(&run.bystanders);
    prepare_request(&run);
    enum run_failure failure = launch(&run, result, error);
    if (run.open && !settle(&run, result, error))
        failure = RUN_CANNOT_RECORD;
    for (size_t i = 0; policy != GUARD_WATCH && i < COUNT_OF(ending_signals); i++)
        sigaction(ending_signals[i], &actions[i], NULL);
    result->interruption = result->interruption ? result->interruption : deferred_signal;
    guard->set_aside.count = 0;
    guard->repeats_first = false;
    free(run.bystanders.pids.items);
    free(run.variables.items);
    arena_free(&run.arena);
    return failure;
}

void guard_report(const struct guard *guard, struct finding *finding)
{
    struct arena *arena = &finding->arena;
    struct explanation *explanation = &finding->explanation;
    if (guard->undone_files)
        explanation->undone = arena_format(arena, "%s", guard->undone_files);
    if (guard->undone_output)
        explanation->output = arena_format(arena, "%s", guard->undone_output);
    if (guard->trackers)
        explanation->trackers = arena_format(arena, "%s", guard->trackers);
}
