/* Reruns can leave gigabytes of captured tensors. Only those that the report names are worth keeping. */
#include "explain/lab.h"

#include "job/journal.h"
#include "util/tree.h"

#include <unistd.h>

static bool mentions(const char *text, const struct rerun *rerun)
{
    return text && strstr(text, rerun->log);
}

static bool is_named(const struct finding *finding, const struct rerun *rerun)
{
    for (size_t i = 0; i < finding->explanation.cautions.count; i++)
        if (mentions(finding->explanation.cautions.items[i], rerun))
            return true;
    for (size_t i = 0; i < SHAKE_FACTORS; i++)
        if (mentions(finding->explanation.shake.factors[i].detail, rerun))
            return true;
    for (size_t i = 0; i < finding->origins.count; i++) {
        const struct origin *origin = &finding->origins.items[i];
        for (int side = 0; side < SIDES; side++)
            if (origin->measurement.files[side] &&
                path_below(origin->measurement.files[side], rerun->directory))
                return true;
        if (mentions(origin->proof.failures, rerun))
            return true;
    }
    return rerun->trace &&
           (rerun->trace == finding->traces[SIDE_A] || rerun->trace == finding->traces[SIDE_B]);
}

void lab_tidy(struct lab *lab)
{
    for (size_t i = 0; i < lab->reruns.count; i++) {
        const struct rerun *rerun = lab->reruns.items[i];
        if (!is_named(lab->finding, rerun)) {
            tree_remove(rerun->directory);
            unlink(rerun->log);
        }
    }
}
