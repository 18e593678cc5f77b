/* The ndbisect command: picks the subcommand and runs it. */
#include "cmd/options.h"
#include "launcher/launcher.h"
#include "report/page.h"
#include "report/terminal.h"
#include "trace/stored.h"
#include "util/hash.h"

#include <errno.h>

static const struct command *const commands[] = {&command_check,   &command_trace, &command_diff,
                                                 &command_explain, &command_show,  &command_mark,
                                                 &command_noise,   &command_doctor};

static void print_overview(FILE *stream)
{
    fputs("Usage: ndbisect COMMAND [OPTION]...\n"
          "       ndbisect --help | --version | --library-path | --include-path | --python-path\n\n"
          "Finds the first op at which two runs of a program diverge.\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExample:\n"
          "  ndbisect check -- python train.py\n\n"
          "`ndbisect COMMAND --help` tells more. In a notebook, add the folder that `ndbisect --python-path` "
          "prints to\n"
          "sys.path; `%load_ext ndbisect` then offers `%%ndbisect`. `--library-path` prints the library for "
          "LD_PRELOAD,\n"
          "and `--include-path` the folder of ndbisect.h.\n",
          stream);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

static int run_command(const struct command *command, int count, char **words)
{
    struct options options;
    struct error error;
    if (!options_parse(command, count, words, &options, &error))
        return usage_error(command, error.message);
    if (option_given(&options, OPTION_HELP)) {
        options_print_help(command);
        return 0;
    }
    if (option_given(&options, OPTION_HTML) && !page_try(options.texts[OPTION_HTML], options.output, &error))
        return report_trouble(&options, error.message);
    return command->run(&options);
}

static int print_path(bool (*find)(char path[PATH_MAX], struct error *error))
{
    char path[PATH_MAX];
    struct error error;
    if (!find(path, &error)) {
        print_message("%s", error.message);
        return EXIT_TROUBLE;
    }
    if (find == library_find_for_preload && !preload_can_name(path))
        print_message(
            "LD_PRELOAD cannot hold a path with a space, a colon or a dollar: give it a link to this one");
    puts(path);
    return 0;
}

static int dispatch(int count, char **words)
{
    if (count < 2) {
        print_overview(stderr);
        return EXIT_TROUBLE;
    }
    const struct command *command = find_command(words[1]);
    if (command)
        return run_command(command, count - 1, words + 1);
    if (strcmp(words[1], "--version") == 0) {
        printf("ndbisect %s (trace format %d)\n", NDBISECT_VERSION, TRACE_VERSION);
    } else if (strcmp(words[1], "--python-path") == 0) {
        return print_path(python_package_find);
    } else if (strcmp(words[1], "--library-path") == 0) {
        return print_path(library_find_for_preload);
    } else if (strcmp(words[1], "--include-path") == 0) {
        return print_path(header_find);
    } else if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0 ||
               strcmp(words[1], "help") == 0) {
        if (count > 2 && (command = find_command(words[2])))
            options_print_help(command);
        else
            print_overview(stdout);
    } else {
        print_message("there is no command '%s'; see `ndbisect --help`", words[1]);
        return EXIT_TROUBLE;
    }
    return 0;
}

int main(int count, char **words)
{
    int status = dispatch(count, words);
    stored_forget();
    if (fflush(stdout) != 0 || ferror(stdout)) {
        print_message("cannot write to standard output: %s", strerror(errno));
        return EXIT_TROUBLE;
    }
    return status;
}
