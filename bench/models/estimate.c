/* Estimates by formulas the time of an allgather of even blocks with one member a host, for jobs
 * too large to simulate. It takes its plans from the library and its costs from the simulator's
 * models. It leaves out the round trips for credit, which still count when messages are a few KiB.
 *
 * usage: estimate MODEL MEMBERS SIZE ALGORITHM FANOUT; prints nanoseconds. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "coll/algorithms/algorithms.h"
#include "coll/plan.h"
#include "sim/world.h"

#define FRAME ((double)(MIB + KIB)) /* a link cuts messages into frames of this size */

struct job {
    struct model model;
    int members;
    double record; /* the bytes that travel for each member */
};

static double cpu_time(const struct job *job, double bytes) {
    return ceil(bytes / FRAME) * (double)job->model.cpu + bytes * 1e9 / (double)job->model.copy;
}

static double wire_time(const struct job *job, double bytes) {
    return bytes * 1e9 / (double)job->model.bandwidth;
}

/* Returns the time from the first send until the last receiver has read, for messages that pass one
 * member. The first frame takes every stage in turn, and the rest follow at the pace of the slowest
 * stage. */
static double burst(const struct job *job, double messages, double bytes) {
    double first = fmin(bytes, FRAME);
    double transit = 2 * cpu_time(job, first) + wire_time(job, first) +
                     (double)(job->model.latency + job->model.wake);
    return transit + fmax(messages * cpu_time(job, bytes) - cpu_time(job, first),
                          wire_time(job, messages * bytes - first));
}

static double doubling_time(const struct job *job, int radix) {
    double time = 0;
    for (int reach = 1; reach < job->members; reach *= radix) {
        double gained = MIN(reach * radix, job->members) - reach;
        double partners = ceil(gained / reach), bytes = gained / partners * job->record;
        time += fmax(burst(job, partners, bytes), 2 * partners * cpu_time(job, bytes));
    }
    return time;
}

static double ring_time(const struct job *job) {
    return (job->members - 1) * fmax(burst(job, 1, job->record), 2 * cpu_time(job, job->record));
}

/* Adds the times up and down the path through the last child at each level. */
static double tree_time(const struct job *job, int width) {
    double time = 0;
    for (int span = job->members; span > 1;) {
        int children = MIN(width, span - 1);
        span = (int)lround((span - 1.0) / children);
        time += burst(job, children, span * job->record) +
                burst(job, children, (job->members - span) * job->record);
    }
    return time;
}

static double pass_time(const struct job *job, const struct plan *plan) {
    if (plan->among == &tree_algorithm) return tree_time(job, plan->among_width);
    return plan->among == &ring_algorithm ? ring_time(job) : doubling_time(job, plan->among_width);
}

static struct layout *own_hosts(struct pool *pool, int members) {
    uint64_t *hosts = pool_alloc(pool, (size_t)members * sizeof *hosts);
    if (!hosts) return NULL;
    for (int rank = 0; rank < members; rank++) hosts[rank] = (uint64_t)rank;
    struct writer writer = {.pool = pool};
    write_layout(&writer, hosts, members);
    struct reader reader = reader_of(writer.bytes.data, writer.bytes.size);
    struct layout *layout = read_layout(&reader, pool, members);
    slice_drop(&writer.bytes);
    pool_free(hosts);
    return layout;
}

static bool find_model(const char *name, struct model *model) {
    convene_sim *sim;
    if (convene_sim_new(1, 1, NULL, NULL, &sim) != CONVENE_OK) return false;
    bool found = convene_sim_set(sim, "model", name, NULL) == CONVENE_OK;
    *model = sim->model;
    convene_sim_free(sim);
    return found;
}

static bool find_algorithm(const char *name, uint8_t *algorithm) {
    static const char *const names[] = {"auto", "tree", "ring", "doubling"};
    for (*algorithm = 0; *algorithm < LENGTH_OF(names); ++*algorithm)
        if (strcmp(name, names[*algorithm]) == 0) return true;
    return false;
}

/* Returns the number, or -1. */
static int number_up_to(const char *text, long most) {
    char *end;
    long number = strtol(text, &end, 10);
    return end == text || *end || number < 0 || number > most ? -1 : (int)number;
}

int main(int argc, char **argv) {
    struct job job = {0};
    struct coll_call call = {.kind = COLL_ALLGATHER};
    int size = -1;
    if (argc == 6 && find_model(argv[1], &job.model) && find_algorithm(argv[4], &call.algorithm)) {
        job.members = number_up_to(argv[2], CONVENE_MEMBERS_MAX);
        size = number_up_to(argv[3], INT32_MAX);
        call.fanout = number_up_to(argv[5], CONVENE_MEMBERS_MAX);
    }
    if (job.members < 2 || size < 0 || call.fanout < 0) {
        fputs("usage: estimate MODEL MEMBERS SIZE ALGORITHM FANOUT\n", stderr);
        return 2;
    }
    struct pool *pool = pool_new(NULL, 0);
    struct layout *layout = pool ? own_hosts(pool, job.members) : NULL;
    if (!layout) {
        fputs("estimate: out of memory\n", stderr);
        return 1;
    }
    struct situation situation = {&call, PATTERN_ALLGATHER, job.members, .layout = layout};
    struct plan plan = plan_pass(&situation);
    assert(plan_small_limit(&situation) ==
           NEVER_ANNOUNCE); /* there is no formula for a second pass */
    job.record = 8 + (double)align8((size_t)size);
    printf("%.0f\n", pass_time(&job, &plan));
    pool_free(layout);
    pool_close(pool);
    return 0;
}
