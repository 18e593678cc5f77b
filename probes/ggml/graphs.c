/* Watches graphs as they run. The CPU's are left whole, so that they fuse and divide their work as they
 * would: its threads have all finished one node when they ask about the next, and that is when both are
 * hashed. */
#include "probes/ggml/gates.h"
#include "probes/ggml/nodes.h"
#include "probes/ggml/sharing.h"
#include "probes/ggml/weights.h"
#include "runtime/device.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const char on_device[] = "a tensor of a backend other than the CPU or BLAS";
static const char unseen[] = "a tensor that the backend did not stop at";

static const char bound_early[] =
    "this build calls its own functions directly, as after linking with -Bsymbolic";

/* The start of ggml_compute_params. */
struct team {
    int member, size;
};

/* What one thread keeps while it has a graph computed. Sessions are reused, and never freed. */
struct session {
    struct session *next;
    atomic_bool taken;
    struct gate gate; /* in use while the graph is on the CPU */

    void *whole_graph; /* the scheduler's, of which the backends get parts */
    const struct tensor *const *nodes;
    int count, done;
    struct recording recording;
};

static struct session *_Atomic sessions;
static _Thread_local struct session *own;
static _Thread_local int inner_graphs;

static struct session *take_session(void)
{
    struct session *session = sessions;
    while (session && atomic_exchange(&session->taken, true))
        session = session->next;
    if (session || !(session = calloc(1, sizeof *session)))
        return session;
    session->taken = true;
    gate_register(&session->gate);
    session->recording.threads = 1;
    session->next = sessions;
    while (!atomic_compare_exchange_weak(&sessions, &session->next, session)) {
    }
    return session;
}

/* NULL if the thread has one already, or can have none. */
static struct session *open_session(void *graph)
{
    if (own || probe_paused() || probe_idle())
        return NULL;
    if (!(own = take_session())) {
        ggml_out_of_memory();
        return NULL;
    }
    own->whole_graph = graph;
    own->nodes = NULL;
    own->recording.plan.count = 0;
    return own;
}

static void close_session(struct session *session)
{
    if (session) {
        own = NULL;
        session->taken = false;
    }
}

/* Prepares for one backend's part of the graph; false if it is not to be recorded. */
static bool start_part(struct hooked_library *library, void *graph, const char *backend)
{
    struct recording *recording = &own->recording;
    struct ggml *ggml = ggml_of(library);
    own->count = own->done = 0;
    if (!ggml)
        return false;
    const struct tensor *const *nodes = ggml->nodes(graph);
    int count = ggml->node_count(graph), first = 0;
    while (first < count && !is_computed(ggml, nodes[first]))
        first++;
    void *graphs[] = {own->whole_graph, graph};
    for (int i = 0; i < 2 && first < count && !plan_step(&recording->plan, nodes[first]); i++) {
        masks_forget(&recording->masks);
        if (!plan_graph(&recording->plan, ggml, graphs[i]))
            return false;
    }
    own->nodes = nodes;
    own->count = first < count ? count : 0;
    recording->backend = backend;
    return first < count;
}

/* Whether a node from `first` on, before `end`, may have written over a node's output. */
static bool overwritten(const struct tensor *node, int first, int end)
{
    struct ggml *ggml = own->recording.plan.ggml;
    for (int i = first; i < end; i++) {
        if (!is_computed(ggml, own->nodes[i]))
            continue;
        const struct region output = region_of(ggml, node), later = region_of(ggml, own->nodes[i]);
        /* Its indexes may be gone too. */
        if (class_of(ggml, node) == CLASS_SCATTER || regions_overlap(&output, &later))
            return true;
    }
    return false;
}

/* The nodes before `end` have been computed. A kernel that fuses nodes need write only the last. */
static void catch_up(int end, bool on_host)
{
    struct recording *recording = &own->recording;
    if (recording->op_count > 0)
        node_end(recording, overwritten(recording->last->tensor, own->done, end) ? unseen : NULL);
    int last = end - 1;
    while (last >= own->done && !is_computed(recording->plan.ggml, own->nodes[last]))
        last--;
    for (int i = own->done; i <= last; i++) {
        if (!is_computed(recording->plan.ggml, own->nodes[i]))
            continue;
        node_begin_blind(recording, own->nodes[i], on_host ? unseen : on_device);
        node_end(recording, !on_host ? on_device : i < last ? unseen : NULL);
    }
    own->done = end;
}

static void finish_part(bool on_host)
{
    if (on_host && own->done == 0 && own->count > 0)
        probe_failed("ggml", bound_early);
    else
        catch_up(own->count, on_host);
}

static int index_of(const struct tensor *node)
{
    int index = own->done;
    while (index < own->count && own->nodes[index] != node)
        index++;
    return index;
}

static void reach_node(const struct team *team, const struct tensor *node, const struct tensor *fused)
{
    int index = index_of(node), last = fused ? index_of(fused) : index;
    if (last >= own->count || index > last || !is_computed(own->recording.plan.ggml, node))
        return;
    own->recording.threads = team->size;
    catch_up(index, true);
    node_begin(&own->recording, node, fused);
    own->done = last + 1;
}

/* The thread that asked for the graph is the first of its team. */
static void before_node(const struct team *team, const struct tensor *node, const struct tensor *fused)
{
    int saved_errno = errno;
    if (own && own->gate.in_use) {
        if (inner_graphs == 0)
            reach_node(team, node, fused);
        gate_release(&own->gate, node);
    } else if (team->member > 0) {
        gates_wait(node);
    }
    errno = saved_errno;
}

static bool compute_node(const struct team *team, const struct tensor *node)
{
    const struct binding *binding = hook_binding();
    before_node(team, node, NULL);
    return HOOK_REAL(binding, compute_node)(team, node);
}

static void compute_fused(const struct team *team, const struct tensor *node, const struct tensor *fused)
{
    const struct binding *binding = hook_binding();
    before_node(team, node, fused);
    HOOK_REAL(binding, compute_fused)(team, node, fused);
}

/* A graph that is not recorded may still change weights whose digests are kept. */
static void pass_over(struct ggml *ggml, void *graph)
{
    const struct tensor *const *nodes = ggml ? ggml->nodes(graph) : NULL;
    for (int i = 0, count = ggml ? ggml->node_count(graph) : 0; i < count; i++)
        if (nodes[i]->viewed && is_computed(ggml, nodes[i]))
            weights_written(ggml, nodes[i]);
}

static int compute_on_cpu(void *graph, void *options)
{
    const struct binding *binding = hook_binding();
    int status, saved_errno = errno;
    /* A graph that a custom op computes is a part of that op. */
    if (own && own->gate.in_use) {
        const void *outer = gate_latest(&own->gate);
        inner_graphs++;
        status = HOOK_REAL(binding, compute_on_cpu)(graph, options);
        inner_graphs--;
        gate_release(&own->gate, outer);
        return status;
    }
    struct session *opened = open_session(graph);
    if (!own) {
        pass_over(ggml_of(binding->library), graph);
        errno = saved_errno;
        return HOOK_REAL(binding, compute_on_cpu)(graph, options);
    }
    /* The threads' parallel region is no op. */
    struct op *umbrella = start_part(binding->library, graph, "CPU") ? op_begin() : NULL;
    op_enter(umbrella);
    gate_start(&own->gate);
    errno = saved_errno;
    status = HOOK_REAL(binding, compute_on_cpu)(graph, options);
    saved_errno = errno;
    gate_stop(&own->gate);
    if (status == 0)
        finish_part(true);
    node_discard(&own->recording);
    op_discard(umbrella);
    close_session(opened);
    errno = saved_errno;
    return status;
}

static int compute_on_backend(void *backend, void *graph);

/* The BLAS backend has a call for each node, and fuses nothing. */
static int compute_one_by_one(const struct binding *binding, void *backend, void *graph)
{
    struct ggml *ggml = own->recording.plan.ggml;
    int status = 0;
    for (int i = 0; i < own->count && status == 0; i++) {
        struct graph_room view = ggml->graph_view(graph, i, i + 1);
        if (is_computed(ggml, own->nodes[i]))
            node_begin(&own->recording, own->nodes[i], NULL);
        status = HOOK_REAL(binding, compute_on_backend)(backend, &view);
        if (status == 0)
            node_end(&own->recording, NULL);
        node_discard(&own->recording);
    }
    return status;
}

static int compute_on_backend(void *backend, void *graph)
{
    const struct binding *binding = hook_binding();
    int status, saved_errno = errno;
    const struct ggml *ggml =
        backend && graph && !(own && own->gate.in_use) ? ggml_of(binding->library) : NULL;
    const char *name = ggml ? ggml->backend_name(backend) : NULL;
    struct session *opened = name ? open_session(graph) : NULL;
    errno = saved_errno;
    if (!name || !own)
        return HOOK_REAL(binding, compute_on_backend)(backend, graph);
    bool recorded = start_part(binding->library, graph, name);
    if (recorded && strcmp(name, "BLAS") == 0 && ggml->graph_view) {
        status = compute_one_by_one(binding, backend, graph);
    } else {
        errno = saved_errno;
        status = HOOK_REAL(binding, compute_on_backend)(backend, graph);
        saved_errno = errno;
        /* Nothing is left if the CPU's hooks have seen it all. */
        if (status == 0 && own->nodes == ggml->nodes(graph))
            finish_part(strcmp(name, "CPU") == 0);
    }
    close_session(opened);
    errno = saved_errno;
    return status;
}

/* Returns the graph that the session had. */
static void *change_graph(void *graph)
{
    if (!own || own->gate.in_use)
        return NULL;
    void *earlier = own->whole_graph;
    own->whole_graph = graph;
    own->recording.plan.count = 0;
    return earlier;
}

static int compute_scheduled(void *scheduler, void *graph)
{
    const struct binding *binding = hook_binding();
    struct session *opened = open_session(graph);
    /* A callback may schedule a graph of its own, and an exception may have left the session open. */
    void *outer = change_graph(graph);
    int status = HOOK_REAL(binding, compute_scheduled)(scheduler, graph), saved_errno = errno;
    change_graph(outer);
    const struct ggml *ggml = opened && !opened->nodes && status == 0 ? ggml_of(binding->library) : NULL;
    if (ggml && start_part(binding->library, graph, "unknown"))
        probe_failed("ggml", bound_early);
    close_session(opened);
    errno = saved_errno;
    return status;
}

static void forked(void)
{
    for (struct session *session = sessions; session; session = session->next)
        if (session != own)
            gate_stop(&session->gate);
    sharing_forked();
    weights_forked();
}

const struct probe ggml_probe = {"ggml", .forked = forked};

typedef int computation(void *, void *);
HOOK_AS(ggml_backend_sched_graph_compute, computation *, compute_scheduled, 0);
HOOK_AS(ggml_backend_sched_graph_compute_async, computation *, compute_scheduled, 0);
HOOK_AS(ggml_backend_graph_compute_async, computation *, compute_on_backend, 0);
HOOK_AS(ggml_graph_compute, computation *, compute_on_cpu, 0);
HOOK_AS(ggml_cpu_extra_compute_forward, __typeof__(&compute_node), compute_node, 0);
HOOK_AS(ggml_compute_forward_rms_norm_mul_fused, __typeof__(&compute_fused), compute_fused, 0);
