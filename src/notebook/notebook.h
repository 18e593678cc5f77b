/* Jupyter notebooks: reading them, running them, and naming their cells in a trace. They are never written.
 */
#pragma once

#include "trace/trace.h"

#include <jansson.h>

struct code_cell {
    const char *name; /* see trace/cells.h */
    const char *text;
    unsigned long checksum; /* as in a "source." note */
    json_t *metadata;       /* or NULL */
};

/* Starts zeroed. */
struct notebook {
    struct arena arena;
    json_t *document;
    const char *path, *folder;    /* absolute */
    const char *name;             /* as a source file there would be named */
    LIST(struct code_cell) cells; /* those with code */
};

/* By its name alone. */
bool is_notebook(const char *word);

/* Call notebook_free in any case. */
bool notebook_read(struct notebook *notebook, const char *path, struct error *error);
void notebook_free(struct notebook *notebook);

/* kernels.c: what runs a notebook's code. */
struct kernel {
    LIST(char *) words; /* the Python, with whatever wraps it */
    json_t *variables;  /* the kernelspec's environment, or NULL */
};

bool kernel_find(struct notebook *notebook, struct kernel *kernel, struct error *error);

/* execution.c: what a launch does about notebooks, whether its command is one or only names some. Starts
 * zeroed. */
struct execution {
    LIST(struct notebook) notebooks;
    struct kernel kernel;
    char *const *command; /* to run in place of the given one */
    FILE *channel;        /* with the runner, if the command is a notebook */
    long request_size;
};

/* Call execution_free in any case. */
bool execution_prepare(struct execution *execution, char *const *command, struct error *error);

/* In the child, before it runs the command. */
void execution_set_environment(const struct execution *execution);

/* Notes the cells in the launch's file, and which of them failed. */
void execution_store(struct execution *execution, const char *launch_path);
void execution_free(struct execution *execution);

/* Reads the notebooks that a word of a command names, and passes over what is none. */
void execution_add_notebooks(struct execution *execution, const char *word);

/* places.c: the value of a cell's note. */
const char *cell_note(struct arena *arena, const struct code_cell *cell);

/* Gives the cells that a Jupyter kernel ran their names, and processes the checksums of their cells. */
void cells_apply(struct trace *trace);

/* The text that a cell had in a run, if its notebook still has such a cell; or NULL. */
const char *cell_text(struct arena *arena, const struct trace_file *process, const char *name,
                      unsigned long checksum);
