/* Tells the user's source files from libraries and generated code, and names them alike in every run. */
#pragma once

#include "api.h"
#include "trace/op.h"

/* The file name of the Python code that a probe brings. It is in no call site. */
#define OWN_PYTHON_FILE "<ndbisect>"

/* That of the code which Inductor generates. */
#define INDUCTOR_FILE "<inductor>"

struct source_file {
    const char *name; /* interned; NULL if there was no room */
    bool user;
};

/* Call at start-up, before the program can change directory. */
void files_remember_directory(void);

/* Needs the lock. */
void files_prepare(void);

/* For a folder of installed packages under any name, as `pip install --target` makes. Call before
 * files_identify. */
void files_add_package_folder(const char *path);

/* `file` is a code object's file name, and `globals` those that it runs in. Notes the checksum of a user's
 * file the first time. Needs no lock. */
struct source_file files_identify(PyObject *file, const PyObject *globals);

/* Runs the code of a probe. Needs the lock; leaves an exception set if it fails. */
bool files_run_own(const char *source, PyObject *globals);

/* Those of a list of (file, function, line). Needs the lock; leaves an exception set if it fails. */
bool files_add_user_frames(struct call_site *site, PyObject *frames);
