#include "bisect/settings.h"

#include "bisect/facts.h"
#include "trace/cells.h"
#include "trace/describe.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

struct settings {
    struct map values; /* by key */
    LIST(const char *) keys;
};

static void add_notes(struct settings *settings, const struct trace_file *file)
{
    for (size_t i = file->notes.count; i-- > 0;) {
        const struct trace_note *note = &file->notes.items[i];
        void **value = map_slot(&settings->values, hash_text(0, note->key));
        if (!*value) {
            *value = (void *)note->value;
            LIST_ADD(settings->keys, note->key);
        }
    }
}

/* A process that trains speaks before its helpers, whose environment it may have changed. */
static struct settings gather(const struct trace *trace)
{
    struct settings settings = {0};
    for (int trains = 1; trains >= 0; trains--)
        for (size_t i = 0; i < trace->processes.count; i++)
            if ((trace->processes.items[i].state.progress > 0) == trains)
                add_notes(&settings, &trace->processes.items[i]);
    for (size_t i = 0; i < trace->launches.count; i++)
        add_notes(&settings, &trace->launches.items[i]);
    return settings;
}

static const char *lookup(const struct settings *settings, const char *key)
{
    return map_get(&settings->values, hash_text(0, key));
}

static void free_settings(struct settings *settings)
{
    map_free(&settings->values);
    free(settings->keys.items);
}

static const char *describe_difference(struct arena *arena, const struct setting_difference *difference)
{
    const char *key = difference->key, *label = setting_rule(key)->label, *dot = strchr(key, '.');
    const char *const *values = difference->values;
    if (starts_with(key, "source."))
        return arena_format(arena, "%s%s differs", file_is_cell(dot + 1) ? "" : "the file ", dot + 1);
    if (strcmp(key, "sources.files") == 0)
        return arena_format(arena, "A runs %s where B runs %s", values[SIDE_A], values[SIDE_B]);
    if (starts_with(key, "build."))
        return arena_format(arena, "%s is another build", label ? label : dot + 1);
    if (strcmp(key, "cpu.features") == 0)
        return arena_format(arena, "%s differs", label);
    return arena_format(arena, "%s is %s in A and %s in B", label ? label : dot + 1,
                        values[SIDE_A] ? values[SIDE_A] : "unset", values[SIDE_B] ? values[SIDE_B] : "unset");
}

static void add_difference(struct arena *arena, struct setting_differences *differences, const char *key,
                           const char *a, const char *b)
{
    struct setting_difference difference = {key, {a, b}};
    if (texts_equal(a, b) || !setting_rule(key))
        return;
    difference.text = describe_difference(arena, &difference);
    LIST_ADD(*differences, difference);
}

static int by_rule_and_key(const void *left, const void *right)
{
    const struct setting_difference *a = left, *b = right;
    const struct setting_rule *rules[] = {setting_rule(a->key), setting_rule(b->key)};
    return rules[0] != rules[1] ? COMPARE(rules[0], rules[1]) : strcmp(a->key, b->key);
}

/* The source files that `other` has under no name, as a list; or NULL. */
static const char *own_sources(struct arena *arena, const struct settings *settings,
                               const struct settings *other)
{
    enum {
        MOST_NAMED = 3
    };
    const char *list = NULL;
    struct map checksums = {0};
    for (size_t i = 0; i < other->keys.count; i++)
        if (starts_with(other->keys.items[i], "source."))
            map_increment(&checksums, hash_text(0, lookup(other, other->keys.items[i])));
    for (size_t i = 0, named = 0; i < settings->keys.count && named <= MOST_NAMED; i++) {
        const char *key = settings->keys.items[i];
        if (starts_with(key, "source.") && !lookup(other, key) &&
            !map_get(&checksums, hash_text(0, lookup(settings, key))))
            list = words_join(arena, list, ", ", named++ < MOST_NAMED ? key + strlen("source.") : "...");
    }
    map_free(&checksums);
    return list;
}

bool settings_have(const struct setting_differences *differences, const char *prefix)
{
    for (size_t i = 0; i < differences->count; i++)
        if (starts_with(differences->items[i].key, prefix))
            return true;
    return false;
}

bool setting_repeats(const struct setting_differences *differences,
                     const struct setting_difference *difference)
{
    const char *package =
        starts_with(difference->key, "package.") ? difference->key + strlen("package.") : NULL;
    for (size_t i = 0; package && i < differences->count; i++) {
        const char *key = differences->items[i].key, *value = differences->items[i].values[SIDE_A];
        if (starts_with(key, "probe.") && value && starts_with(value, package) &&
            value[strlen(package)] == ' ')
            return true;
    }
    return false;
}

void settings_compare_runs(struct finding *finding)
{
    struct settings settings[SIDES] = {gather(finding->traces[SIDE_A]), gather(finding->traces[SIDE_B])};
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < settings[side].keys.count; i++) {
            const char *key = settings[side].keys.items[i];
            const char *a = lookup(&settings[SIDE_A], key), *b = lookup(&settings[SIDE_B], key);
            /* Only for a variable does absence say anything: a package is noted once it is imported. */
            if (a && b ? side == SIDE_A : starts_with(key, "env."))
                add_difference(&finding->arena, &finding->differences, key, a, b);
        }
    }
    /* A file that only one run has may just not have been used by the other, unless it has one in its place.
     */
    const char *sources[SIDES];
    for (int side = 0; side < SIDES; side++)
        sources[side] = own_sources(&finding->arena, &settings[side], &settings[!side]);
    if (sources[SIDE_A] && sources[SIDE_B])
        add_difference(&finding->arena, &finding->differences, "sources.files", sources[SIDE_A],
                       sources[SIDE_B]);
    LIST_SORT(finding->differences, by_rule_and_key);
    for (int side = 0; side < SIDES; side++) {
        const struct trace *trace = finding->traces[side];
        finding->commands[side] =
            trace->launches.count ? describe_command(&finding->arena, trace->launches.items) : "";
        free_settings(&settings[side]);
    }
}

bool setting_is_source(const char *key)
{
    return starts_with(key, "source.") || strcmp(key, "sources.files") == 0 ||
           strcmp(key, "build.program") == 0;
}

bool settings_share_source(const struct trace *a, const struct trace *b, bool same_contents)
{
    struct settings left = gather(a), right = gather(b);
    bool shared = false;
    for (size_t i = 0; i < left.keys.count; i++) {
        const char *key = left.keys.items[i], *other = lookup(&right, key);
        shared |= setting_is_source(key) && other && texts_equal(lookup(&left, key), other) == same_contents;
    }
    free_settings(&left);
    free_settings(&right);
    return shared;
}

static const char *next_word(const char *word)
{
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

const char *setting_value(struct arena *arena, const char *settings, const char *key)
{
    size_t length = strlen(key);
    for (const char *word = settings; word && *word; word = next_word(word))
        if (strncmp(word, key, length) == 0 && word[length] == '=')
            return arena_format(arena, "%.*s", (int)strcspn(word + length + 1, " "), word + length + 1);
    return NULL;
}

const char *mode_value(struct arena *arena, const struct op_info *info, const char *key)
{
    return setting_value(arena, info->mode, key);
}

void settings_compare_modes(struct arena *arena, const struct op_info *a, const struct op_info *b,
                            struct setting_differences *differences)
{
    for (int side = 0; side < SIDES; side++) {
        for (const char *word = (side == SIDE_A ? a : b)->mode; word && *word; word = next_word(word)) {
            const char *key = arena_format(arena, "%.*s", (int)strcspn(word, "= "), word);
            const char *left = mode_value(arena, a, key), *right = mode_value(arena, b, key);
            if (side == SIDE_A || !left)
                add_difference(arena, differences, arena_format(arena, "mode.%s", key), left, right);
        }
    }
    LIST_SORT(*differences, by_rule_and_key);
}

struct listed {
    struct setting_differences *all;
    struct map keys;
    size_t mapped; /* how many of them are in `keys` */
};

static void add_if_new(struct listed *listed, const char *key, const char *a, const char *b)
{
    struct setting_differences *all = listed->all;
    for (; listed->mapped < all->count; listed->mapped++)
        map_increment(&listed->keys, hash_text(0, all->items[listed->mapped].key));
    if (!map_get(&listed->keys, hash_text(0, key)) && setting_rule(key))
        LIST_ADD(*all, (struct setting_difference){key, {a, b}});
}

void settings_list(struct arena *arena, const struct finding *finding, struct setting_differences *all)
{
    struct listed listed = {all};
    const struct origin *origin = finding->origins.count ? finding->origins.items : NULL;
    if (origin && origin->counterpart.op) {
        const struct op_info *infos[SIDES];
        infos[origin->at.side] = origin->at.op->info;
        infos[!origin->at.side] = origin->counterpart.op->info;
        settings_compare_modes(arena, infos[SIDE_A], infos[SIDE_B], all);
        for (const char *word = infos[SIDE_A]->mode; word && *word; word = next_word(word)) {
            const char *key = arena_format(arena, "%.*s", (int)strcspn(word, "= "), word);
            add_if_new(&listed, arena_format(arena, "mode.%s", key), mode_value(arena, infos[SIDE_A], key),
                       mode_value(arena, infos[SIDE_B], key));
        }
    }
    for (size_t i = 0; i < finding->differences.count; i++)
        LIST_ADD(*all, finding->differences.items[i]);
    struct settings settings[SIDES] = {gather(finding->traces[SIDE_A]), gather(finding->traces[SIDE_B])};
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < settings[side].keys.count; i++) {
            const char *key = settings[side].keys.items[i];
            add_if_new(&listed, key, lookup(&settings[SIDE_A], key), lookup(&settings[SIDE_B], key));
        }
    }
    free_settings(&settings[SIDE_A]);
    free_settings(&settings[SIDE_B]);
    map_free(&listed.keys);
    LIST_SORT(*all, by_rule_and_key);
}
