/* What the traced runs did to files decides whether they may be rerun, and what a rerun must not find. */
#include "explain/guard.h"
#include "explain/lab.h"

#include "bisect/settings.h"
#include "job/recipes.h"
#include "report/terminal.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

#include <poll.h>
#include <unistd.h>

static void load_footprints(struct lab *lab)
{
    for (int side = 0; side < SIDES; side++)
        if (!lab->footprints[side])
            lab->footprints[side] = footprint_load(lab->traces[side]);
}

/* The side whose launch a recipe descends from, or SIDES. */
static int side_of(const struct lab *lab, const struct recipe *recipe)
{
    for (int side = 0; recipe->id && side < SIDES; side++)
        if (lab->footprints[side] && strcmp(trace_note(lab->traces[side], RECIPE_NOTE), recipe->id) == 0)
            return side;
    return SIDES;
}

/* Whether a rerun will choose another name: for {run}, or as mkstemp and mkdtemp do. */
static bool has_passing_name(const struct footprint *footprint, const struct file_use *use)
{
    char path[PATH_MAX];
    if (*footprint->run && strstr(use->path, footprint->run))
        return true;
    if (!use_created(use) || path_below(use->path, footprint->home))
        return false;
    snprintf(path, sizeof path, "%s", use->path);
    for (const struct file_use *outer = use; outer && use_created(outer);
         outer = footprint_find(footprint, path)) {
        use = outer;
        *strrchr(path, '/') = '\0';
    }
    const char *temporary = getenv("TMPDIR");
    bool shared = facts_at(path).mode & S_ISVTX || (temporary && *temporary && path_below(path, temporary));
    return shared && !(use->after.mode & (S_IRWXG | S_IRWXO));
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool is_crossed(const struct lab *lab)
{
    return lab->footprints[SIDE_A] && lab->footprints[SIDE_B] && lab->finding->origins.count > 0 &&
           lab->finding->origins.items[0].crossed;
}

static int earlier_side(const struct lab *lab)
{
    struct footprint *const *footprints = lab->footprints;
    return footprints[SIDE_A] && footprints[SIDE_B] &&
           footprints[SIDE_B]->started < footprints[SIDE_A]->started;
}

/* Whether a file that the run read, or looked for, is no longer as it was then. */
static bool has_lost_start(const struct footprint *footprint, struct arena *arena, struct names *names)
{
    for (size_t i = 0; i < footprint->files.count; i++) {
        const struct file_use *use = footprint->files.items[i];
        struct file_facts now = facts_at(use->path);
        if (use->seen.facts.mode && !use->checksum && !facts_same_version(&now, &use->seen.facts) &&
            (use->changed || !now.mode))
            names_add(arena, names, footprint_name(footprint, use->path));
    }
    return names->count > 0;
}

/* A resumed run has often written over what it resumed from, so that is made anew. */
static bool needs_first_run(const struct lab *lab)
{
    return is_crossed(lab) && !lab->options.reset &&
           has_lost_start(lab->footprints[!earlier_side(lab)], lab->arena, &(struct names){0});
}

/* What the later run only took, as a data set that the first one fetched, need not be made again each time.
 */
static bool is_shared(const struct lab *lab, int side, const struct file_use *use)
{
    const struct file_use *later = footprint_find(lab->footprints[!side], use->path);
    return side == earlier_side(lab) && lab->footprints[!side] && !(later && later->changed) &&
           (lab->finding->explanation.shares_files || lab->finding->verdict == VERDICT_IDENTICAL);
}

void lab_set_aside(struct lab *lab, const struct recipe *recipe)
{
    struct guard *guard = lab->guard;
    load_footprints(lab);
    int own = side_of(lab, recipe), earlier = earlier_side(lab);
    guard->repeats_first = own == !earlier && !recipe->afresh && needs_first_run(lab);
    guard->first_steps = guard->repeats_first ? lab->recipes[earlier]->steps : 0;
    guard->set_aside.count = 0;
    for (int side = 0; own < SIDES && side < SIDES; side++) {
        const struct footprint *footprint = lab->footprints[side];
        bool found = side != own && side == earlier && !recipe->afresh && !guard->repeats_first;
        for (size_t i = 0; footprint && footprint->left_files && !found && i < footprint->files.count; i++) {
            const struct file_use *use = footprint->files.items[i];
            if (use_created(use) && !has_passing_name(footprint, use) && !is_shared(lab, side, use))
                LIST_ADD(guard->set_aside, use->path);
        }
    }
    LIST_SORT(guard->set_aside, by_text);
}

/* Such files as .git/index change all the time, and are no input. */
static bool is_input(const struct lab *lab, const struct footprint *footprint, const struct file_use *use)
{
    const char *local = path_below(use->path, footprint->home);
    if (use->seen.touch != TOUCH_READ || !use->seen.facts.mode || !use->after.mode || use->changed ||
        (strstr(local ? local : use->path, "/.") && !strstr(use->path, "-packages/")))
        return false;
    for (int side = 0; side < SIDES; side++) {
        const struct file_use *other = footprint_find(lab->footprints[side], use->path);
        if (other && other->changed)
            return false;
    }
    return true;
}

static bool is_stale(const struct file_use *use, bool thorough)
{
    struct file_facts now = facts_at(use->path);
    bool same = facts_same_version(&now, &use->seen.facts);
    if (!use->checksum || now.size != use->seen.facts.size || (same && !thorough))
        return !same;
    return file_checksum(use->path) != use->checksum;
}

static const char *input_name(struct arena *arena, const struct footprint *footprint, const char *path)
{
    const char *packages = strstr(path, "-packages/");
    if (!packages)
        return footprint_name(footprint, path);
    packages += strlen("-packages/");
    return arena_format(arena, "the package %.*s", (int)strcspn(packages, "/"), packages);
}

static const char *find_stale(struct lab *lab, int side, bool thorough)
{
    const struct footprint *footprint = lab->footprints[side];
    struct names names = {0};
    for (size_t i = 0; footprint && i < footprint->files.count; i++) {
        const struct file_use *use = footprint->files.items[i];
        if (is_input(lab, footprint, use) && is_stale(use, thorough))
            names_add(lab->arena, &names, input_name(lab->arena, footprint, use->path));
    }
    return names.count ? arena_format(lab->arena, "%s changed since %s was recorded",
                                      names_text(lab->arena, &names), lab->traces[side]->path)
                       : NULL;
}

bool lab_inputs_stand(struct lab *lab, const struct recipe *recipe)
{
    int side = side_of(lab, recipe);
    const char *stale = side < SIDES ? find_stale(lab, side, false) : NULL;
    if (stale && !lab->stopped)
        lab->stopped =
            arena_format(lab->arena, "%s, so the last rerun confirms nothing, and there were no more", stale);
    return !stale;
}

bool lab_same_program(struct lab *lab, const struct finding *finding)
{
    struct names names = {0};
    for (size_t i = 0; i < finding->differences.count; i++) {
        const struct setting_difference *difference = &finding->differences.items[i];
        const char *key = difference->key, *name = strchr(key, '.') + 1;
        if (starts_with(key, "package.") || strcmp(key, "python.version") == 0)
            names_add(lab->arena, &names,
                      arena_format(lab->arena, "%s (from %s to %s)",
                                   starts_with(key, "python.") ? "Python" : name, difference->values[SIDE_A],
                                   difference->values[SIDE_B]));
        else if (setting_is_source(key) || starts_with(key, "build."))
            names_add(lab->arena, &names, strcmp(key, "build.program") == 0 ? "the program" : name);
    }
    if (names.count)
        lab_caution(lab, "%s changed since %s was recorded, so its reruns confirm nothing",
                    names_text(lab->arena, &names), finding->traces[SIDE_A]->path);
    return names.count == 0;
}

/* A clause on the files that a rerun would harm but for the journal, or NULL. */
static const char *find_risk(struct lab *lab)
{
    struct names names = {0};
    struct map named = {0};
    const char *unknown = NULL;
    for (int side = 0; side < SIDES; side++) {
        const struct footprint *footprint = lab->footprints[side];
        if (!footprint)
            unknown = arena_format(lab->arena, "it is not known which files the run in %s wrote",
                                   lab->traces[side]->path);
        for (size_t i = 0; footprint && i < footprint->files.count; i++) {
            const struct file_use *use = footprint->files.items[i];
            uint64_t key = hash_text(0, use->path);
            mode_t mode = use->changed ? facts_at(use->path).mode : 0;
            if (mode && !S_ISDIR(mode) && !has_passing_name(footprint, use) &&
                !map_get(&lab->guard->made, key) && map_increment(&named, key) == 0)
                names_add(lab->arena, &names, footprint_name(footprint, use->path));
        }
    }
    map_free(&named);
    return names.count ? arena_format(lab->arena, "a rerun would overwrite or remove %s",
                                      names_text(lab->arena, &names))
                       : unknown;
}

static bool ask(const char *risk)
{
    char answer[LINE_MAX];
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO) || tcgetpgrp(STDIN_FILENO) != getpgrp())
        return false;
    print_message("the runs diverge, and reruns can find out why, but %s", risk);
    fputs("Every file is kept first and put back after each rerun. Go ahead? [y/N] ", stderr);
    /* Unlike read, poll ends at Ctrl-C. */
    bool answered = poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, -1) > 0 &&
                    read(STDIN_FILENO, answer, sizeof answer) > 0;
    if (!answered)
        fputc('\n', stderr);
    return answered && (answer[0] == 'y' || answer[0] == 'Y');
}

bool lab_may_rerun(struct lab *lab)
{
    load_footprints(lab);
    for (int side = 0; side < SIDES; side++) {
        const char *stale = find_stale(lab, side, true);
        if (stale) {
            lab_caution(lab, "nothing was rerun: %s, so a rerun could confirm nothing", stale);
            return false;
        }
    }
    struct names lost = {0};
    if (is_crossed(lab) && !lab->options.reset &&
        has_lost_start(lab->footprints[earlier_side(lab)], lab->arena, &lost)) {
        lab_caution(lab, "nothing was rerun: run %s began from %s, which the runs have since changed",
                    side_name(earlier_side(lab)), names_text(lab->arena, &lost));
        return false;
    }
    const char *risk = lab->options.consent || lab->options.reset ? NULL : find_risk(lab);
    double asked = launcher_clock();
    if (!risk || ask(risk)) {
        lab->started += launcher_clock() - asked;
        if (needs_first_run(lab))
            print_message("run %s changed what it resumed from, so each rerun of it takes two runs",
                          side_name(!earlier_side(lab)));
        return true;
    }
    lab_has_stopped(lab);
    lab_caution(lab,
                "nothing was rerun: %s. To go on, give --yes (files are put back after each rerun), "
                "put " RUN_PLACEHOLDER " in the command's output path, or give --reset CMD",
                risk);
    return false;
}
