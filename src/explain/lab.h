/* Reruns the two commands, within a budget and without harm to the job's files. Every experiment goes through
 * here. */
#pragma once

#include "bisect/bisect.h"
#include "explain/recipe.h"
#include "launcher/launcher.h"

struct lab_options {
    const char *directory; /* which exists; reruns get folders in it */
    long most_runs;
    long seconds;  /* for all reruns together; 0 for no limit */
    bool budgeted; /* the user gave --max-runs or --timeout */
    bool consent;  /* --yes */
    bool verbose;
    const char *reset; /* a shell command to run before each rerun, or NULL */
    double tolerance;
    uint64_t capture_size;
    struct input *input; /* the standard input to give each; NULL for the recipe's */
    struct guard *guard; /* of the runs that came before, which the caller closes; or NULL */
};

struct rerun_request {
    const struct recipe *recipe;
    const char *purpose; /* for the progress line: "capturing the origin in run A" */
    long steps;          /* after which to stop; 0 to go as far as the recipe did */
    bool untraced;       /* its pins are still in force */
    bool sketch;
    /* "NAME=VALUE" entries for the library that change no result, such as what to capture; ends with NULL. */
    const char *const *observing;
    bool may_hang; /* it was changed, and is ended if it takes far longer than the traced runs did */
};

struct rerun {
    const struct recipe *recipe;
    const char *directory, *log;
    long steps;          /* at which it was to stop; 0 for none */
    struct trace *trace; /* NULL if untraced */
    struct run_result result;
    double seconds;
    bool counted; /* an experiment has taken it as a trial */
    bool kept;    /* the report may refer to it */
};

struct lab {
    struct lab_options options;
    struct arena *arena; /* the finding's */
    struct finding *finding;
    struct pool *pool;
    const struct recipe *recipes[SIDES]; /* as traced */
    const struct trace *traces[SIDES];   /* that it began with; see narrow.h */
    LIST(struct rerun *) reruns;
    LIST(struct finding *) findings;
    double started, logged;
    const char *stopped; /* why there will be no more reruns, or NULL */
    int interruption;    /* the signal, if that is why */
    struct guard *guard;
    bool by_test;                        /* reruns are compared test by test */
    const char *test;                    /* that is under study, or NULL */
    struct footprint *footprints[SIDES]; /* of the traced runs; NULL where unknown */
};

void lab_open(struct lab *lab, struct finding *finding, struct pool *pool, const struct lab_options *options);

/* Frees the reruns' traces: the finding must have been reported by then. */
void lab_close(struct lab *lab);

/* Whether time is up, or a signal has come. */
bool lab_has_stopped(struct lab *lab);

/* NULL if it could not be run or recorded, or the lab has stopped. A command that fails still gives a rerun.
 */
struct rerun *lab_rerun(struct lab *lab, const struct rerun_request *request);

/* Unless it is NULL or kept, deletes its files and frees its trace, with the findings about it. */
void lab_release(struct lab *lab, struct rerun *rerun);

/* Runs a tool of ours, such as a reproducer, with a recipe's environment and folder. It counts against the
 * time but not the runs. Returns whether it exited with 0; `log` gets its output. */
bool lab_run_tool(struct lab *lab, const struct recipe *recipe, char *const *command, const char *purpose,
                  const char *log);

/* The lab keeps the finding. */
struct finding *lab_compare(struct lab *lab, const struct trace *a, const struct trace *b);

/* A new, empty folder for an experiment's files; its path is absolute. */
const char *lab_folder(struct lab *lab, const char *name);

__attribute__((format(printf, 2, 3))) void lab_caution(struct lab *lab, const char *format, ...);

/* tidy.c: removes the files of reruns that the report does not name. */
void lab_tidy(struct lab *lab);

/* lab_files.c: whether the traced commands are as they were, and the user lets them be rerun. Where not, the
 * report is told why. */
bool lab_may_rerun(struct lab *lab);

/* Keeps from the next rerun the files that its traced run did not find. */
void lab_set_aside(struct lab *lab, const struct recipe *recipe);

/* Whether what the recipe's traced run read is still as it was; if not, the lab stops. */
bool lab_inputs_stand(struct lab *lab, const struct recipe *recipe);

/* For a comparison of a trace with its rerun; the report is told what changed. */
bool lab_same_program(struct lab *lab, const struct finding *finding);

/* same.c: whether two origins, of different comparisons, are at one op of the program, in whatever step. */
bool origins_same(const struct origin *a, const struct origin *b);

/* The finding's origin at the same op as `origin`, or NULL. */
const struct origin *origin_find(const struct finding *finding, const struct origin *origin);

/* Whether the finding has the origin, or a race that has moved from there. */
bool origin_recurs(const struct finding *finding, const struct origin *origin);

/* An origin of the finding that could hide `origin` or be its source, and that `known` lacks; or NULL. */
const struct origin *origin_earlier(const struct finding *finding, const struct origin *origin,
                                    const struct finding *known);

bool rerun_succeeded(const struct rerun *rerun);
bool rerun_reaches(const struct rerun *rerun, const struct origin *origin);

/* Whether it ended before the origin, if only by giving up quietly. */
bool rerun_falls_short(const struct rerun *rerun, const struct origin *origin);

/* "exited with status 1" */
const char *rerun_describe_ending(struct arena *arena, const struct rerun *rerun);

/* Whether a rerun of a side agrees with that side's trace up to the origin; nothing that it shows counts
 * otherwise. Where it does not, the report is told why. */
bool lab_reproduces(struct lab *lab, const struct trace *trace, const struct rerun *rerun,
                    const struct origin *origin);

/* The --steps that a rerun needs to get past the origin; 0 if it must run to its end. */
long origin_steps(const struct finding *finding, const struct origin *origin);

/* An origin under study, with the two runs that it lies between. Once earlier origins are fixed, those are
 * reruns that have the fixes. */
struct study {
    struct lab *lab;
    const struct finding *finding;
    struct origin *origin;
    const struct recipe *recipes[SIDES];
    size_t first_rerun; /* in the lab's list */
};
