/* All that the bisector knows about particular frameworks, as data: their ops, their settings, and their
 * remedies. */
#pragma once

#include "bisect/finding.h"

enum fact {
    FACT_RACY = 1 << 0,     /* on several threads, it adds into shared elements in order of arrival */
    FACT_PERMUTES = 1 << 1, /* it draws an order of samples */
    FACT_FILLS = 1 << 2,    /* it writes a constant, which may be an infinity on purpose */
    FACT_FUSED = 1 << 3,    /* one kernel for many tensors, or for many steps of an update or of attention */
    FACT_SUMS = 1 << 4,
    FACT_OPAQUE = 1 << 5, /* it runs compiled kernels that are not hashed one by one */
    FACT_RACY_ON_GPU = 1 << 6,
    FACT_ALWAYS_RACY = 1 << 7, /* the same, and the framework's deterministic mode refuses it */
    FACT_REPLAYABLE = 1 << 8,  /* a compiled function, named jit(NAME), that --replay can look into */
    FACT_EXACT = 1 << 9,       /* it copies, compares or selects, and rounds nothing */
    FACT_ELEMENTARY = 1 << 10  /* one operation or library function on each element */
};

bool op_has_fact(const struct op_info *info, enum fact fact);

bool kernel_is_incidental(const struct child *child);

/* The kernel that most likely does the work of an op, or `within` one of its calls; failing that the call, or
 * NULL. */
const struct child *main_child(const struct op_info *info, const struct child *within);

/* The ops that a setting has a bearing on. */
enum scope {
    SCOPE_ALL,
    SCOPE_CPU,
    SCOPE_MPI,
    SCOPE_GPU,
    SCOPE_GPU_COLLECTIVES
};

/* A note of the process, or a key of an op's mode, that can change what an op computes. */
struct setting_rule {
    const char *pattern;
    enum cause_kind cause;
    const char *label; /* for people; NULL to use the key */
    const char *fix;   /* NULL for the framework's remedy for the cause */
    enum scope scope;
};

/* NULL if the key has no bearing on numerics. Rules that come first in memory are the more specific. */
const struct setting_rule *setting_rule(const char *key);

enum remedy {
    REMEDY_RACE,
    REMEDY_THREADS,
    REMEDY_PRECISION,
    REMEDY_KERNEL,
    REMEDY_OPTIMIZER_KERNEL,
    REMEDY_LAYOUT,
    REMEDY_SEED,
    REMEDY_OWN_GENERATOR,
    REMEDY_SAVE_GENERATOR,
    REMEDY_SAVE_OPTIMIZER,
    REMEDY_SAVE_STATE,
    REMEDY_INITIALIZE,
    REMEDY_UNCOMPILE,
    REMEDY_COMPILED_RANDOM,
    REMEDY_COMPILED_ARITHMETIC,
    REMEDY_COMPILED_CASTS,
    REMEDY_COMPILED_LAYOUT,
    REMEDY_GPU_RACE,
    REMEDY_RACY_ALGORITHM,
    REMEDY_ATOMICS_MODE,
    REMEDY_OTHER_OP,
    REMEDY_AUTOTUNING,
    REMEDY_MATH_MODE,
    REMEDY_GRID,
    REMEDY_COLLECTIVE,
    REMEDY_WAIT,
    REMEDY_BATCH,
    REMEDY_PROMPT,
    REMEDY_COUNT
};

/* In the words of the framework that ran the op. */
const char *remedy_text(const struct op_ref *at, enum remedy remedy);

/* A way to remove a cause from outside the program: a pin (job/pins.h), or else a variable, or else a run
 * that finds no other's files. */
struct intervention {
    enum cause_kind cause;
    const char *pin, *variable;
    const char *value;    /* of the variable; for a thread count, NULL stands for the origin's own */
    const char *effect;   /* "with ..." */
    const char *fix;      /* unless the traces have told where the cause is */
    unsigned entries;     /* the kinds of entry that it stops, as a set of bits */
    const char *notes[2]; /* a process needs one of these, if there are any */
    enum {
        FOR_ANY_COMMAND,
        FOR_ONE_THAT_VARIES,
        FOR_ONE_THAT_REPEATS,
        FOR_NO_SEARCH /* it only names what a pin turned out to end */
    } suits;
    bool outside_ops; /* it cannot change what an op makes of equal inputs */
};

/* The row for what the same pin ends in commands that repeat themselves. */
const struct intervention *intervention_without_race(const struct intervention *row);

extern const char fix_by_own_files[];

/* Ends with a row that has no `fix`. Of two that both work, the earlier names the cause. */
extern const struct intervention interventions[];

bool intervention_applies(const struct intervention *row, const struct origin *origin, bool repeats);

/* Whether it removes what the traces have blamed. */
bool intervention_suspected(const struct intervention *row, const struct origin *origin);

/* The likeliest of the origin's entries that it stops, or NULL. */
const struct entry *intervention_entry(const struct intervention *row, const struct origin *origin);

/* What a test's marks say of the process, at its beginning and at its end. */
struct shared_state {
    const char *key, *label;
    enum cause_kind cause;
    const char *usual; /* when the marks leave it out; NULL if it is then unknown */
    const char *reset; /* what a test can call to be free of it */
    enum {
        STATE_SETTING,
        STATE_OF_THREADS,
        STATE_SEED,    /* of a generator whose draws are ops */
        STATE_POSITION /* of one whose draws are not */
    } kind;
};

/* Ends with a row that has no key. */
extern const struct shared_state shared_states[];

/* The key of the row of kind STATE_SEED. */
extern const char seed_of_ops[];

struct generator {
    const char *call, *name, *seeding;
};

/* Never NULL. */
const struct generator *generator_of(const struct inflow *inflow);

/* causes_inflows.c */
const char *entry_fix(struct arena *arena, const struct entry *entry);
