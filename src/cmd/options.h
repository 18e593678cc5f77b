/* The command line: one table of options, of which each command takes some. */
#pragma once

#include "report/listing.h"

enum exit_status {
    EXIT_IDENTICAL = 0,
    EXIT_DIVERGED = 1,
    EXIT_TROUBLE = 2,
    /* As env(1) has them. */
    EXIT_LAUNCH_FAILED = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

enum option_id {
    OPTION_METRIC,
    OPTION_SEEDS,
    OPTION_REPEATS,
    OPTION_GAP,
    OPTION_SEPARATOR,
    OPTION_OUTPUT,
    OPTION_RUNS,
    OPTION_UNTIL_FAIL,
    OPTION_STEPS,
    OPTION_DETAIL,
    OPTION_EVERY,
    OPTION_WINDOW,
    OPTION_RANKS,
    OPTION_ONLY_OPS,
    OPTION_LAYERS,
    OPTION_MAX_SIZE,
    OPTION_AGAINST,
    OPTION_SKETCH,
    OPTION_REPLAY,
    OPTION_PIN,
    OPTION_SHAKE,
    OPTION_CAPTURE,
    OPTION_CAPTURE_SIZE,
    OPTION_PLAN,
    OPTION_PAUSED,
    OPTION_END,
    OPTION_TOLERANCE,
    OPTION_FIRST_STEPS,
    OPTION_ATTEMPT,
    OPTION_RESUMED,
    OPTION_RESUMED_AT,
    OPTION_OPS,
    OPTION_STEP,
    OPTION_OP,
    OPTION_LAYER,
    OPTION_RANK,
    OPTION_YES,
    OPTION_RESET,
    OPTION_MAX_RUNS,
    OPTION_TIMEOUT,
    OPTION_VERBOSE,
    OPTION_HTML,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_COUNT
};

enum {
    DEFAULT_MOST_RERUNS = 100
};

#define TAKES(option) (UINT64_C(1) << (option))

struct options {
    uint64_t given;                  /* a set of TAKES() */
    const char *texts[OPTION_COUNT]; /* the value of each option that has one, or NULL */
    long numbers[OPTION_COUNT];      /* the same, for those whose row has a range */
    const char *output, *replay;
    long runs, steps;
    double tolerance;
    long attempts[2]; /* of the first trace and of the second; 0 for the best */
    struct op_filter filter;
    char **operands; /* ends with NULL */
    int operand_count;
};

struct command {
    const char *name;
    const char *usage;   /* what follows the name */
    const char *summary; /* one line */
    const char *details; /* paragraphs, with an example */
    uint64_t options;
    const char *const *own_help; /* by option, where the table's does not fit; or NULL */
    bool runs_program;           /* its operands are a command, whose options are not ours */
    int trouble;                 /* its exit status when it cannot do its work */
    int (*run)(const struct options *options);
};

extern const struct command command_check, command_trace, command_diff, command_explain, command_show,
    command_mark, command_noise, command_doctor;

static inline bool option_given(const struct options *options, enum option_id option)
{
    return options->given & TAKES(option);
}

static inline long option_number(const struct options *options, enum option_id option, long otherwise)
{
    return option_given(options, option) ? options->numbers[option] : otherwise;
}

/* Puts the option, if it was given, in its variable for the runs to come. Returns the variable's value; NULL
 * if that is empty. */
const char *option_setting(const struct options *options, enum option_id option, const char *variable);

/* `words[0]` is the command's name. */
bool options_parse(const struct command *command, int count, char **words, struct options *options,
                   struct error *error);
void options_print_help(const struct command *command);

/* Says what was wrong and where help is, and returns the command's status for trouble. */
int usage_error(const struct command *command, const char *message);

/* Says what went wrong, with --json on standard output too, and returns EXIT_TROUBLE. */
int report_trouble(const struct options *options, const char *message);
