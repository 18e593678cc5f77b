/* Gives all runs one copy of the user's compiler caches. The first to compile fills it for the others, so
 * they get the same kernels and the same choices of autotuning, and the user's own caches are only read. */
#pragma once

#include "explain/recipe.h"

/* `folder`, which is absolute, gets the copies; each is made the first time that it is asked for. */
const struct recipe *recipe_with_caches(struct arena *arena, const struct recipe *recipe, const char *folder);

/* The same for the commands that this process starts. */
void caches_use(struct arena *arena, const char *folder);

size_t caches_count_files(struct arena *arena, const char *folder);
void caches_remove(struct arena *arena, const char *folder);
