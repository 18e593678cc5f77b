/* How the circumstances of two runs differ: machine, environment, versions, and the modes in force at an op.
 */
#pragma once

#include "bisect/finding.h"

void settings_compare_runs(struct finding *finding);

/* Appends the keys in which two ops' modes differ, as "mode.KEY". */
void settings_compare_modes(struct arena *arena, const struct op_info *a, const struct op_info *b,
                            struct setting_differences *differences);

/* Every setting of either run, with the modes at the first origin. Only those that differ have a text. */
void settings_list(struct arena *arena, const struct finding *finding, struct setting_differences *all);

/* From "key=value key=value", which may be NULL; NULL if there is no such key. */
const char *setting_value(struct arena *arena, const char *settings, const char *key);
const char *mode_value(struct arena *arena, const struct op_info *info, const char *key);

/* Whether the runs have a source file of the same name, with the same or with other contents. */
bool settings_share_source(const struct trace *a, const struct trace *b, bool same_contents);

/* Whether the key stands for the user's own code: a source file, or the build of a compiled program. */
bool setting_is_source(const char *key);

/* Whether it is a package's version that the framework's own note gives as well. */
bool setting_repeats(const struct setting_differences *differences,
                     const struct setting_difference *difference);

bool settings_have(const struct setting_differences *differences, const char *prefix);
