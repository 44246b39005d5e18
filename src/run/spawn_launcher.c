/* Does the launcher's part in a spawn. It places the tasks, and hears whether all daemons can start
 * them. */
#include <limits.h>
#include <stdlib.h>
#include <utlist.h>

#include "base/util.h"
#include "run/hosts.h"
#include "run/spawn.h"

struct pending_spawn {
    int parent, first, tasks;
    int awaited; /* counts the daemons that have not answered */
    bool has_failed;
    struct queue request;
    struct pending_spawn *next;
};

static void tell_failure(struct spawner *spawner, int parent, const char *why, size_t size) {
    char name[TASK_NAME_SIZE], printable[1000];
    error_printable(printable, sizeof printable, why, size);
    char *text =
        format_text("%s cannot spawn: %s", job_name_task(spawner->job, parent, name), printable);
    spawner->outcome->say(spawner->outcome, text);
    free(text);
}

static bool names_agree(const char *name, const char *other) {
    size_t size = strcspn(name, "."), other_size = strcspn(other, ".");
    if (name[size] && other[other_size]) return strcmp(name, other) == 0;
    return size == other_size && memcmp(name, other, size) == 0;
}

static bool is_named(const struct job *job, int node, char *name) {
    const char *login = job->routes[node].login;
    if (names_agree(name, job->hosts.items[node])) return true;
    return *login ? names_agree(name, host_name_of(login))
                  : host_is_this_machine(&(struct route){name, .component = NO_COMPONENT});
}

/* Ignores the slots that may follow a name. Returns a name that is no node's, or NULL. */
static char *choose_nodes(const struct job *job, const char *hosts, bool *is_chosen) {
    struct strings names = {0};
    if (hosts) strings_split(&names, hosts, ", ");
    for (int node = 0; node < job->hosts.count; node++) is_chosen[node] = !names.count;
    char *unknown = NULL;
    for (int i = 0; i < names.count && !unknown; i++) {
        char *name = names.items[i];
        name[strcspn(name, ":")] = '\0';
        bool is_known = false;
        for (int node = 0; node < job->hosts.count; node++)
            if (is_named(job, node, name)) is_known = is_chosen[node] = true;
        if (!is_known) unknown = must(strdup(name));
    }
    strings_clear(&names);
    return unknown;
}

/* Fills up the chosen nodes that have the most free slots, and gives each consecutive ranks. */
static void place_program(const struct job *job, const bool *is_chosen, int *loads, int tasks,
                          int *node_of) {
    int nodes = job->hosts.count, *shares = must(calloc((size_t)nodes, sizeof *shares));
    int room = INT_MIN;
    for (int node = 0; node < nodes; node++) room = MAX(room, job->slots[node] - loads[node]);
    for (; tasks; room--)
        for (int node = 0; node < nodes && tasks; node++)
            if (is_chosen[node] && job->slots[node] - loads[node] == room)
                loads[node]++, shares[node]++, tasks--;
    for (int node = 0; node < nodes; node++)
        while (shares[node]--) *node_of++ = node;
    free(shares);
}

/* Returns why the tasks cannot be placed, or NULL. */
static char *place(const struct spawner *spawner, const convene_pmi_spawn *spawn, int *node_of) {
    const struct job *job = spawner->job;
    int nodes = job->hosts.count, *loads = must(calloc((size_t)nodes, sizeof *loads));
    for (int task = 0; task < job->tasks + job->spawned; task++)
        loads[job->node_of[task]] += !spawner->outcome->tasks[task].has_exited;
    bool *is_chosen = must(calloc((size_t)nodes, sizeof *is_chosen));
    char *why = NULL;
    for (int i = 0; i < spawn->program_count && !why; node_of += spawn->programs[i++].tasks) {
        char *unknown = choose_nodes(job, spawn->programs[i].hosts, is_chosen);
        if (unknown)
            why = format_text("%s is not one of the job's nodes; list it, and give --universe all",
                              unknown);
        else
            place_program(job, is_chosen, loads, spawn->programs[i].tasks, node_of);
        free(unknown);
    }
    for (int node = 0; node < nodes && !why; node++)
        if (loads[node] > UINT16_MAX)
            why =
                format_text("%s would run more than %d tasks", job->hosts.items[node], UINT16_MAX);
    free(is_chosen);
    free(loads);
    return why;
}

static void announce(struct spawner *spawner, const convene_pmi_spawn *spawn, const int *node_of,
                     const struct frame *request) {
    struct pending_spawn *pending = must(malloc(sizeof *pending));
    *pending = (struct pending_spawn){spawn->parent, spawn_add(spawner->job, spawn, node_of),
                                      spawn->tasks, .awaited = spawner->job->hosts.count};
    queue_add(&pending->request, request->bytes, request->size);
    LL_APPEND(spawner->pending, pending);
    outcome_add_world(spawner->outcome, job_world_of(spawner->job, pending->first));
    struct queue order = {0};
    for (int rank = 0; rank < spawn->tasks; rank++) {
        char node[4];
        store32(node, (uint32_t)node_of[rank]);
        queue_add(&order, node, sizeof node);
    }
    queue_add(&order, request->bytes, request->size);
    carriers_send(spawner->carriers,
                  &(struct frame){DOWN_SPAWN, 0, spawn->tasks, order.data, order.size});
    queue_clear(&order);
}

static void on_request(struct spawner *spawner, const struct frame *frame) {
    const struct job *job = spawner->job;
    convene_pmi_spawn *spawn;
    int all = job->tasks + job->spawned;
    if (convene_pmi_spawn_read(frame->bytes, frame->size, &spawn, NULL) != CONVENE_OK) return;
    int *node_of = must(calloc((size_t)spawn->tasks, sizeof *node_of));
    char *why = spawn->tasks > CONVENE_MEMBERS_MAX - all
                    ? format_text("a job has at most %d tasks in all", CONVENE_MEMBERS_MAX)
                    : place(spawner, spawn, node_of);
    if (why) {
        tell_failure(spawner, frame->rank, why, strlen(why));
        carriers_send(spawner->carriers,
                      &(struct frame){DOWN_SPAWNED, 0, -1, frame->bytes, frame->size});
    } else if (spawn->parent < all) {
        announce(spawner, spawn, node_of, frame);
    }
    free(why);
    free(node_of);
    convene_pmi_spawn_free(spawn);
}

static void on_added(struct spawner *spawner, const struct frame *frame) {
    struct pending_spawn *pending;
    LL_SEARCH_SCALAR(spawner->pending, pending, first, frame->rank);
    if (!pending) return;
    if (frame->size && !pending->has_failed)
        tell_failure(spawner, pending->parent, frame->bytes, frame->size);
    pending->has_failed |= frame->size || spawner->outcome->state != JOB_RUNNING;
    if (--pending->awaited) return;
    carriers_send(spawner->carriers,
                  &(struct frame){DOWN_SPAWNED, 0, pending->has_failed ? -1 : pending->first,
                                  pending->request.data, pending->request.size});
    for (int rank = 0; pending->has_failed && rank < pending->tasks; rank++)
        outcome_on_exit(spawner->outcome, pending->first + rank, 0);
    LL_DELETE(spawner->pending, pending);
    queue_clear(&pending->request);
    free(pending);
}

void spawner_on_frame(struct spawner *spawner, const struct frame *frame) {
    if (frame->type == UP_ADDED)
        on_added(spawner, frame);
    else if (spawner->outcome->state == JOB_RUNNING)
        on_request(spawner, frame);
}
