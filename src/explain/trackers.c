/* Keeps runs that are only experiments out of the user's dashboards. */
#include "explain/guard.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

#include <strings.h>
#include <unistd.h>

enum {
    MOST_OTHERS = 3
};

static const struct tracker {
    const char *name, *module, *prefix;
    const char *variable, *value; /* without a value, a store in the workspace replaces the one that is set */
    const char *others[MOST_OTHERS];
} trackers[] = {
    {"Weights & Biases", "wandb", "WANDB_", "WANDB_MODE", "offline"},
    {"Comet", "comet_ml", "COMET_", "COMET_START_ONLINE", "0"},
    {"Neptune", "neptune", "NEPTUNE_", "NEPTUNE_MODE", "offline"},
    {"ClearML", "clearml", "CLEARML_", "CLEARML_OFFLINE_MODE", "1"},
    {"SwanLab", "swanlab", "SWANLAB_", "SWANLAB_MODE", "offline"},
    {"MLflow",
     "mlflow",
     "MLFLOW_",
     "MLFLOW_TRACKING_URI",
     NULL,
     {"MLFLOW_ALLOW_FILE_STORE=true", "MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID"}},
};

static bool needs_setting(const struct tracker *tracker)
{
    const char *present = getenv(tracker->variable);
    return present ? strcasecmp(present, "disabled") != 0 : tracker->value != NULL;
}

const char *const *trackers_offline(struct arena *arena, const char *workspace)
{
    const char **entries = arena_allocate(arena, COUNT_OF(trackers) * (1 + MOST_OTHERS) + 1, sizeof *entries);
    const char **end = entries;
    for (const struct tracker *tracker = trackers; tracker < trackers + COUNT_OF(trackers); tracker++) {
        if (!needs_setting(tracker))
            continue;
        *end++ = tracker->value
                     ? arena_format(arena, "%s=%s", tracker->variable, tracker->value)
                     : arena_format(arena, "%s=%s/%s", tracker->variable, workspace, tracker->module);
        for (size_t i = 0; i < MOST_OTHERS && tracker->others[i]; i++)
            *end++ = tracker->others[i];
    }
    return entries;
}

static bool is_used(const struct tracker *tracker, const struct footprint *footprint)
{
    char package[NAME_MAX], module[NAME_MAX];
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, tracker->prefix) &&
            !(tracker->value && starts_with(*entry, tracker->variable) &&
              strcmp(*entry + strlen(tracker->variable) + 1, tracker->value) == 0))
            return true;
    snprintf(package, sizeof package, "/%s/__init__.py", tracker->module);
    snprintf(module, sizeof module, "/%s.py", tracker->module);
    for (size_t i = 0; i < footprint->files.count; i++)
        if (strstr(footprint->files.items[i]->path, package) ||
            strstr(footprint->files.items[i]->path, module))
            return true;
    return false;
}

const char *trackers_used(struct arena *arena, const struct footprint *footprint)
{
    const char *text = NULL;
    for (const struct tracker *tracker = trackers; tracker < trackers + COUNT_OF(trackers); tracker++)
        if (needs_setting(tracker) && is_used(tracker, footprint))
            text = words_join(arena, text, ", ",
                              arena_format(arena, "%s (%s=%s)", tracker->name, tracker->variable,
                                           tracker->value ? tracker->value : "a folder beside the traces"));
    return text;
}
