/* ndbisect mark */
#include "cmd/options.h"
#include "job/control.h"
#include "report/terminal.h"
#include "trace/marks.h"
#include "trace/writer.h"
#include "util/words.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

struct marking {
    const char *directory, *name;
    bool begins;
    struct arena arena;
    struct error *error;
};

struct census {
    const char *open_names;
    size_t open, uses;
    bool name_is_open;
};

static struct census count_regions(struct marking *marking, const struct trace_file *launch)
{
    struct census census = {0};
    for (size_t i = 0; i < launch->marks.count; i++) {
        const struct mark *mark = &launch->marks.items[i];
        bool open = mark->kind == MARK_BEGIN, named = strcmp(mark->name, marking->name) == 0;
        census.uses += open && named;
        for (size_t j = i + 1; open && j < launch->marks.count; j++)
            open = launch->marks.items[j].name != mark->name;
        census.open += open;
        census.name_is_open |= open && named;
        if (open)
            census.open_names = words_join(&marking->arena, census.open_names, ", ", mark->name);
    }
    return census;
}

/* The note comes first, so that no process sees a mark that the trace lacks. */
static bool mark_launch(struct marking *marking, const struct trace_file *launch, const char *path,
                        struct control *control)
{
    struct census census = count_regions(marking, launch);
    if (marking->begins && census.name_is_open)
        return FAIL(marking->error, "the region '%s' is open already; end it with `ndbisect mark --end`",
                    marking->name);
    if (!marking->begins && !census.name_is_open)
        return FAIL(marking->error, "the region '%s' is not open in %s; %s%s", marking->name,
                    marking->directory, census.open ? "these are: " : "none is",
                    census.open ? census.open_names : "");
    uint64_t number = launch->marks.count + 1;
    const struct note note = {
        marking->begins ? NOTE_MARK_BEGIN : NOTE_MARK_END,
        arena_format(&marking->arena, MARK_FORMAT, number, 0, UINT64_C(0), marking->name, "")};
    struct writer *writer = writer_reopen(path);
    bool written = (writer && writer_add_notes(writer, &note, 1)) ||
                   FAIL(marking->error, "cannot write %s: %s", path, strerror(errno));
    if (writer)
        writer_free(writer);
    if (!written)
        return false;
    control->marks =
        (uint32_t)number << CONTROL_SHIFT | (marking->begins || census.open > 1 ? CONTROL_OPEN : 0);
    if (marking->begins && census.uses > 0)
        print_message("'%s' has been used before, so this region is '%s#%zu'", marking->name, marking->name,
                      census.uses + 1);
    return true;
}

static bool mark_launches(struct marking *marking, const struct trace *trace)
{
    const char *obstacle = "is not running";
    bool marked = false;
    for (size_t i = 0; i < trace->launches.count; i++) {
        const char *path = arena_format(&marking->arena, "%s/%s", trace->path, trace->launches.items[i].name);
        struct control *control = control_open(path);
        if (!control) {
            obstacle = errno == EACCES    ? "is another user's"
                       : errno == EREMOTE ? "runs on another machine"
                                          : obstacle;
            continue;
        }
        marked = mark_launch(marking, &trace->launches.items[i], path, control);
        control_close(control);
        if (!marked)
            return false;
    }
    return marked || FAIL(marking->error, "the command that is traced in %s %s, so it cannot be marked",
                          trace->path, obstacle);
}

static bool make_mark(const struct options *options, bool begins)
{
    struct error error;
    struct pool pool = {0};
    struct marking marking = {options->operands[0], options->operands[1], begins, .error = &error};
    /* Marks are numbered, so they are made one at a time. */
    int turn = open(marking.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (turn >= 0)
        flock(turn, LOCK_EX);
    struct trace *trace = trace_read_part(marking.directory, &pool, READ_LAUNCHES, &error);
    bool made = trace && mark_launches(&marking, trace);
    if (turn >= 0)
        close(turn);
    if (!made)
        print_message("%s", error.message);
    trace_free(trace);
    pool_free(&pool);
    arena_free(&marking.arena);
    return made;
}

/* Returns its status as a shell would. A signal is passed on, so that the region still gets its end. */
static int run_inside(char **command)
{
    sigset_t watched, before;
    sigemptyset(&watched);
    for (const int *number = (const int[]){SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCHLD, 0}; *number; number++)
        sigaddset(&watched, *number);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &watched, &before);
    pid_t child = fork();
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        execvp(command[0], command);
    }
    if (child <= 0) {
        int cause = errno;
        print_message("cannot run %s: %s", command[0],
                      cause == ENOENT ? "command not found" : strerror(cause));
        if (child == 0)
            _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
        return EXIT_CANNOT_RUN;
    }
    int status = 0;
    for (siginfo_t sent; waitpid(child, &status, WNOHANG) == 0;)
        if (sigwaitinfo(&watched, &sent) > 0 && sent.si_signo != SIGCHLD && sent.si_code != SI_KERNEL)
            kill(child, sent.si_signo);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int run(const struct options *options)
{
    bool ends = option_given(options, OPTION_END);
    if (options->operand_count < 2)
        return usage_error(&command_mark, "mark takes a trace directory and the name of a region");
    const char *name = options->operands[1];
    if (!*name || strchr(name, '\n') || strlen(name) >= MARK_MAX_NAME)
        return usage_error(&command_mark, "a region's name is one line of text, of 1 to 4,095 bytes");
    if (options->operand_count == 2)
        return make_mark(options, !ends) ? 0 : EXIT_TROUBLE;
    if (ends)
        return usage_error(&command_mark, "--end takes no command: a command's region ends with it");
    if (!make_mark(options, true))
        return EXIT_TROUBLE;
    int status = run_inside(options->operands + 2);
    return make_mark(options, false) || status ? status : EXIT_TROUBLE;
}

const struct command command_mark = {
    .name = "mark",
    .usage = "DIR NAME [--end | -- COMMAND...]",
    .summary = "Begin or end a named region in the trace of a program that is running",
    .details =
        "Returns once the mark is in force. With a command, the region lasts as long as the command, "
        "which is\n"
        "not traced, and mark exits as it did. Otherwise it exits with 0, or with 2 if the mark cannot be "
        "made.\n\n"
        "Example:\n"
        "  ndbisect trace --paused -o t -- llama-server -m model.gguf --port $PORT &\n"
        "  ndbisect mark t cold -- curl -d @request.json 127.0.0.1:$PORT/completion    # once it listens\n"
        "  ndbisect mark t warm -- curl -d @request.json 127.0.0.1:$PORT/completion\n"
        "  ndbisect diff t:cold t:warm\n",
    .options = TAKES(OPTION_END),
    .trouble = EXIT_TROUBLE,
    .run = run,
};
