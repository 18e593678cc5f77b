/* The store of what reruns need and traces must not hold: the whole environment and the working directory. It
 * is in the user's state directory, with one private file for each launch. A file is a series of KEY=VALUE
 * entries, each ended by a zero byte. */
#pragma once

#include "job/launch.h"

#include <sys/stat.h>

#define RECIPE_NOTE "launch.recipe"

/* After a recipe's path: its file of explain/footprint.h. */
#define RECIPE_FILES_SUFFIX ".files"

/* Fails unless `id` has the form of one, and the user has a state directory. */
bool recipes_path(char path[PATH_MAX], const char *id);
bool recipes_directory(char path[PATH_MAX]);

/* The one for a container or a CI job that has no home to write to. */
bool recipes_spare_directory(char path[PATH_MAX]);

/* Stores this process's circumstances under a new `launch->recipe`, which is left empty if that fails. */
void recipes_store(struct launch *launch, const struct launch_request *request);

enum {
    INPUT_VERSION_SIZE = 64
};

/* What tells whether a file of standard input has changed. Returns `text`. */
const char *recipes_input_version(char text[INPUT_VERSION_SIZE], const struct stat *status);

void recipes_add_duration(const char *id, double seconds);
void recipes_remove(const char *id);
