#include "probes/tensorflow/graphs.h"

#include "probes/python/intern.h"
#include "probes/tensorflow/callees.h"
#include "probes/tensorflow/names.h"
#include "probes/tensorflow/table.h"
#include "util/hash.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    DEEPEST_CALL = 32,
    NAME_SIZE = 1024
};

/* What a graph's entries are keyed by. */
enum key_kind {
    KEY_NODE,
    KEY_SCOPE,        /* all the nodes directly in a name scope */
    KEY_TYPE_IN_SCOPE /* all those of one type that a name scope holds or names */
};

struct nodes {
    struct table_entry entry;
    struct origin origin;
    uint64_t callees[MOST_CALLEES]; /* keys into `functions` */
};

struct graph {
    struct table_entry entry;
    struct table nodes;
    const struct call_site *begun_at;       /* of its first node */
    const struct call_site *differentiates; /* for a function's gradient, where that function was begun */
    bool in_dataset;
    uint64_t last_search;
};

struct function {
    struct table_entry entry;
    uint64_t graph;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table graphs, functions;

static uint64_t key_of(uint64_t kind, const char *name, size_t length)
{
    return hash_bytes(kind, name, length);
}

static size_t scope_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? (size_t)(slash - name) : 0;
}

static bool same_user_line(const struct call_site *a, const struct call_site *b)
{
    const struct frame *first = site_user_frame(a), *second = site_user_frame(b);
    return first && second ? first->file == second->file && first->line == second->line : first == second;
}

/* A site without frames says that the line is in doubt; unlike NULL, it lets no caller's line stand in. */
static void keep_common(struct origin *common, const struct origin *other)
{
    static const struct call_site doubtful;
    if (common->phase == PHASE_NONE) {
        *common = *other;
        return;
    }
    const struct call_site *site = common->site;
    if (site != other->site) {
        const char *layer = site && other->site && site->layer == other->site->layer ? site->layer : NULL;
        bool same = site && other->site && same_user_line(site, other->site);
        common->site = site_in_layer(same ? site : &doubtful, layer);
    }
    if (common->forward != other->forward)
        common->forward = NULL;
    if (common->namesakes != other->namesakes)
        common->namesakes = 0;
    if (common->phase != other->phase)
        common->phase = PHASE_FORWARD;
}

static struct nodes *add_nodes(struct graph *graph, uint64_t key, const struct origin *origin)
{
    struct nodes *nodes = table_find(&graph->nodes, key);
    if (nodes || (nodes = table_add(&graph->nodes, key, sizeof *nodes)))
        keep_common(&nodes->origin, origin);
    return nodes;
}

/* A gradient's node is shown at its forward op's line, if that is beyond doubt. */
static void move_to_forward_op(const struct graph *graph, const char *scope, struct origin *origin)
{
    uint64_t kind = origin->forward ? hash_text(KEY_TYPE_IN_SCOPE, origin->forward) : KEY_SCOPE;
    const struct nodes *forward = table_find(&graph->nodes, key_of(kind, scope, strlen(scope)));
    const struct call_site *site = forward ? forward->origin.site : NULL;
    if (site)
        origin->site = site->frame_count ? site : site_in_layer(origin->site, site->layer);
}

static void add_node(struct graph *graph, const char *name, const char *type, const struct caller *caller,
                     const uint64_t callees[MOST_CALLEES])
{
    struct origin origin = caller->origin;
    if (origin.forward || caller->scope[0])
        move_to_forward_op(graph, caller->scope, &origin);
    if (graph->nodes.count == 0)
        graph->begun_at = origin.site;
    graph->in_dataset |= caller->in_dataset;
    struct nodes *node = add_nodes(graph, key_of(KEY_NODE, name, strlen(name)), &origin);
    if (node)
        memcpy(node->callees, callees, sizeof node->callees);
    add_nodes(graph, key_of(KEY_SCOPE, name, scope_length(name)), &origin);
    uint64_t typed = hash_text(KEY_TYPE_IN_SCOPE, type);
    add_nodes(graph, key_of(typed, name, scope_length(name)), &origin);
    add_nodes(graph, key_of(typed, name, strlen(name)), &origin);
}

void graphs_add_node(const TF_Graph *built, TF_Operation *node, const struct caller *caller)
{
    uint64_t callees[MOST_CALLEES], key = hash_pointer(0, built);
    callees_of(node, callees);
    pthread_mutex_lock(&lock);
    struct graph *graph = table_find(&graphs, key);
    if (graph || (graph = table_add(&graphs, key, sizeof *graph)))
        add_node(graph, tf.TF_OperationName(node), tf.TF_OperationOpType(node), caller, callees);
    pthread_mutex_unlock(&lock);
}

/* TensorFlow finishes a function's gradient, and straight after it the forward function that goes with it. */
static void link_gradient(uint64_t graph_key, const char *name)
{
    static _Thread_local uint64_t last_gradient;
    const struct graph *forward = starts_with(name, "__forward_") ? table_find(&graphs, graph_key) : NULL;
    struct graph *gradient = forward ? table_find(&graphs, last_gradient) : NULL;
    if (gradient && forward->begun_at && forward->begun_at->layer)
        gradient->differentiates = forward->begun_at;
    last_gradient = strstr(name, "__backward_") ? graph_key : 0;
}

static int count_up(struct table *counts, uint64_t key)
{
    struct count {
        struct table_entry entry;
        int value;
    } *count = table_find(counts, key);
    return count || (count = table_add(counts, key, sizeof *count)) ? count->value++ : 0;
}

/* A node gets its device after it is built, so this has to wait until the graph is whole. */
static void count_namesakes(const TF_Graph *built)
{
    struct table counts = {0};
    size_t position = 0;
    for (TF_Operation *node; (node = tf.TF_GraphNextOperation(built, &position));) {
        const char *name = tf.TF_OperationName(node), *device = strrchr(tf.TF_OperationDevice(node), ':');
        uint64_t stem = hash_bytes(0, name, length_without_number(name, strlen(name)));
        uint64_t own = hash_mix(stem, device ? strtoul(device + 1, NULL, 10) : 0);
        int namesakes = count_up(&counts, stem) - count_up(&counts, own);
        if (namesakes <= 0)
            continue;
        pthread_mutex_lock(&lock);
        const struct graph *graph = table_find(&graphs, hash_pointer(0, built));
        struct nodes *nodes = graph ? table_find(&graph->nodes, key_of(KEY_NODE, name, strlen(name))) : NULL;
        if (nodes)
            nodes->origin.namesakes = namesakes;
        pthread_mutex_unlock(&lock);
    }
    table_free(&counts);
}

void graphs_add_function(const TF_Graph *built, const char *name)
{
    count_namesakes(built);
    uint64_t key = function_key(name, strlen(name));
    pthread_mutex_lock(&lock);
    struct function *function = table_find(&functions, key);
    if (function || (function = table_add(&functions, key, sizeof *function)))
        function->graph = hash_pointer(0, built);
    link_gradient(hash_pointer(0, built), name);
    pthread_mutex_unlock(&lock);
}

void graphs_forget(const TF_Graph *built)
{
    uint64_t key = hash_pointer(0, built);
    pthread_mutex_lock(&lock);
    struct graph *graph = table_find(&graphs, key);
    if (graph) {
        for (struct function *function = table_next(&functions, NULL), *next; function; function = next) {
            next = table_next(&functions, function);
            if (function->graph == key)
                table_remove(&functions, function->entry.key);
        }
        table_free(&graph->nodes);
        table_remove(&graphs, key);
    }
    pthread_mutex_unlock(&lock);
}

static struct graph *graph_of(uint64_t function_name)
{
    const struct function *function = table_find(&functions, function_name);
    return function ? table_find(&graphs, function->graph) : NULL;
}

/* The nodes of an inlined branch or body are named as in "while/body/_1/NAME". */
static const char *after_branch(const char *name)
{
    const char *counter = strchr(name, '/');
    const char *end = counter && counter[1] == '_' ? strchr(counter + 1, '/') : NULL;
    return end ? end + 1 : name;
}

/* The gradient of a loop or a function is a function of its own, which has no forward ops to refer to. */
static void inherit(struct origin *origin, const struct origin *call)
{
    if (origin->phase == PHASE_FORWARD)
        origin->phase = call->phase;
    if (call->phase == PHASE_BACKWARD && call->site && call->site->layer &&
        !(origin->site && origin->site->layer))
        origin->site = call->site;
}

/* A node gets a number after its name if one of its function's results has taken that name. */
static const struct nodes *find_call(const struct graph *graph, const char *name, size_t length)
{
    const struct nodes *call = table_find(&graph->nodes, key_of(KEY_NODE, name, length));
    size_t stem = length_without_number(name, length);
    return call || stem == length ? call : table_find(&graph->nodes, key_of(KEY_NODE, name, stem));
}

static struct origin origin_in(const struct graph *graph, const struct nodes *nodes)
{
    struct origin origin = nodes->origin;
    if (graph->differentiates)
        inherit(&origin, &(struct origin){.site = graph->differentiates, .phase = PHASE_BACKWARD});
    return origin;
}

static bool find_in(const struct graph *graph, const char *name, enum key_kind kind, int depth,
                    struct origin *found)
{
    size_t length = kind == KEY_NODE ? strlen(name) : scope_length(name);
    const struct nodes *nodes = table_find(&graph->nodes, key_of(kind, name, length));
    if (nodes) {
        struct origin origin = origin_in(graph, nodes);
        keep_common(found, &origin);
        return true;
    }
    bool any = false;
    for (const char *slash = name; depth < DEEPEST_CALL && (slash = strchr(slash, '/')); slash++) {
        const struct nodes *call = find_call(graph, name, slash - name);
        for (int i = 0; call && i < MOST_CALLEES && call->callees[i]; i++) {
            const struct graph *callee = graph_of(call->callees[i]);
            any |= callee && find_in(callee, after_branch(slash + 1), kind, depth + 1, found);
        }
        if (any) {
            struct origin caller = origin_in(graph, call);
            inherit(found, &caller);
            break;
        }
    }
    return any;
}

static void find_below(struct graph *graph, const char *name, enum key_kind kind, uint64_t search,
                       struct origin *found)
{
    if (!graph || graph->last_search == search)
        return;
    graph->last_search = search;
    find_in(graph, name, kind, 0, found);
    for (struct nodes *call = table_next(&graph->nodes, NULL); call; call = table_next(&graph->nodes, call)) {
        for (int i = 0; i < MOST_CALLEES && call->callees[i]; i++) {
            struct origin below = {0};
            find_below(graph_of(call->callees[i]), name, kind, search, &below);
            if (below.phase == PHASE_NONE)
                continue;
            struct origin caller = origin_in(graph, call);
            inherit(&below, &caller);
            keep_common(found, &below);
        }
    }
}

static bool find(const struct node_query *query, const char *name, enum key_kind kind, struct origin *found)
{
    static uint64_t searches;
    if (!query->function) {
        for (struct graph *graph = table_next(&graphs, NULL); graph; graph = table_next(&graphs, graph))
            if (graph->in_dataset || !query->in_dataset)
                find_in(graph, name, kind, 0, found);
    } else {
        struct graph *called = graph_of(query->function);
        if (query->maybe_in_callee)
            find_below(called, name, kind, ++searches, found);
        else if (called)
            find_in(called, name, kind, 0, found);
    }
    return found->phase != PHASE_NONE;
}

/* Grappler names what it makes of "SCOPE/NAME" as "SCOPE/ArithmeticOptimizer/Stage_NAME". */
static bool undo_rewrite(char *name)
{
    char *rewrite = strstr(name, "ArithmeticOptimizer/");
    const char *original = rewrite ? strchr(rewrite, '_') : NULL;
    if (original)
        memmove(rewrite, original + 1, strlen(original + 1) + 1);
    return original;
}

struct origin graphs_find(const struct node_query *query)
{
    struct origin found = {0};
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s", query->node);
    pthread_mutex_lock(&lock);
    bool exact = find(query, name, KEY_NODE, &found);
    while (!exact && undo_rewrite(name))
        exact = find(query, name, KEY_NODE, &found);
    if (!exact)
        find(query, name, KEY_SCOPE, &found);
    pthread_mutex_unlock(&lock);
    return found;
}

void graphs_forked(void)
{
    pthread_mutex_init(&lock, NULL);
}
