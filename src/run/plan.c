#include "run/plan.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/rankset.h"
#include "base/table.h"
#include "base/util.h"
#include "run/hosts.h"

/* An entry of the host list, while ranks are dealt out. */
struct share {
    int tasks;
    struct share *first; /* the first entry with the same host, once this one has a task */
    int node;            /* of such a first entry */
    UT_hash_handle hh;
};

static void add_local_nodes(struct hosts *hosts, int count) {
    const char *own = own_host_name();
    if (count == 1) hosts_add(hosts, own, 0, 0);
    for (int node = 0; count > 1 && node < count; node++) {
        char *name = format_text("%.*s-%d", (int)strcspn(own, "."), own, node);
        hosts_add(hosts, name, 0, 0);
        free(name);
    }
}

/* Once any host has slots, the others have one. Returns how many there are, or 0 if none has. */
static int64_t settle_slots(struct hosts *hosts, int per_node) {
    bool any = per_node;
    for (int i = 0; i < hosts->count; i++) any |= hosts->items[i].slots > 0;
    int64_t total = 0;
    for (int i = 0; any && i < hosts->count; i++) {
        struct host *host = &hosts->items[i];
        host->slots = per_node ? per_node : MAX(host->slots, 1);
        total += host->slots;
    }
    return total;
}

static int room_of(const struct host *host, const struct share *share, int wanted) {
    return host->most ? MIN(wanted, host->most - share->tasks) : wanted;
}

/* Deals `job->tasks` ranks to entries, and leaves each rank's entry in node_of. */
static void deal(struct job *job, const struct hosts *hosts, struct share *shares, bool cyclic) {
    int count = hosts->count;
    for (int rank = 0, round = 0, filled = 0; rank < job->tasks; round++) {
        int before = rank;
        bool within_slots = filled < count && hosts->items[0].slots;
        for (int i = 0; i < count && rank < job->tasks; i++) {
            const struct host *host = &hosts->items[i];
            int even = job->tasks / count + (i < job->tasks % count);
            int wanted = host->slots ? host->slots : even;
            if (cyclic) wanted = !within_slots || round < host->slots;
            wanted = MIN(room_of(host, &shares[i], wanted), job->tasks - rank);
            shares[i].tasks += wanted;
            filled += round + 1 == host->slots;
            while (wanted-- > 0) job->node_of[rank++] = i;
        }
        if (rank == before)
            die(STATUS_USAGE, "the hosts' max_slots allow %d tasks, not %d", rank, job->tasks);
    }
}

static bool is_this_machine(const char *login) {
    return !strcasecmp(login, "localhost") || !strcasecmp(login, own_host_name());
}

/* Entries that name the same host become one node, and those without a task none. */
static void number_nodes(struct plan *plan, const struct hosts *hosts, struct share *shares,
                         bool by_ssh) {
    struct job *job = &plan->job;
    struct pool *pool = open_pool();
    struct share *table = NULL;
    for (int rank = 0; rank < job->tasks; rank++) {
        struct share *share = &shares[job->node_of[rank]];
        const char *login = hosts->items[job->node_of[rank]].login;
        bool is_local = !by_ssh || is_this_machine(login);
        const char *name = by_ssh && is_local ? own_host_name() : host_name_of(login);
        if (!share->first) HASH_FIND_STR(table, name, share->first);
        if (!share->first) {
            share->first = share;
            share->node = job->hosts.count;
            HASH_ADD_KEYPTR(hh, table, name, strlen(name), share);
            must(share->hh.tbl);
            strings_add(&job->hosts, "%s", name);
            strings_add(&plan->logins, "%s", is_local ? "" : login);
            job->one_machine &= is_local && !plan->by_slurm;
        }
        job->node_of[rank] = share->first->node;
    }
    HASH_CLEAR(hh, table);
    pool_close(pool);
}

static void place(struct plan *plan, const struct options *options) {
    struct job *job = &plan->job;
    struct hosts hosts = {0};
    if (options->hosts)
        hosts_add_list(&hosts, "--hosts", options->hosts);
    else if (options->hostfile)
        hosts_add_file(&hosts, options->hostfile);
    else if (!options->nodes && hosts_add_allocation(&hosts))
        plan->by_slurm = true;
    else if (options->tasks && options->nodes > options->tasks)
        die(STATUS_USAGE, "%d nodes need at least as many tasks, not %d", options->nodes,
            options->tasks);
    else
        add_local_nodes(&hosts, MAX(options->nodes, 1));

    int64_t slots = settle_slots(&hosts, options->per_node);
    int64_t tasks = options->tasks ? options->tasks : slots ? slots : hosts.count;
    if (tasks > CONVENE_MEMBERS_MAX)
        die(STATUS_USAGE, "the hosts have more than %d slots; give -n", CONVENE_MEMBERS_MAX);
    /* Like srun, spread over the whole allocation, unless it was made for just this job. */
    for (int i = 0; plan->by_slurm && !options->per_node && tasks != slots && i < hosts.count; i++)
        hosts.items[i].slots = 0;

    job->tasks = (int)tasks;
    job->node_of = must(calloc((size_t)MAX(tasks, 1), sizeof *job->node_of));
    job->one_machine = true;
    struct share *shares = must(calloc((size_t)MAX(hosts.count, 1), sizeof *shares));
    deal(job, &hosts, shares, options->cyclic);
    number_nodes(plan, &hosts, shares, options->hosts || options->hostfile);
    free(shares);
    hosts_clear(&hosts);
}

static char *random_hex(size_t size) {
    unsigned char bytes[32];
    if (getrandom(bytes, size, 0) != (ssize_t)size)
        die(STATUS_LAUNCHER, "cannot get random bytes: %s", strerror(errno));
    char *text = must(malloc(2 * size + 1));
    for (size_t i = 0; i < size; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    return text;
}

/* What describes this login or this machine would mislead on another. */
static bool travels(const char *variable) {
    static const char *const staying[] = {
        "HOME=",   "HOSTNAME=", "HOST=", "USER=",       "LOGNAME=", "SHELL=", "MAIL=",
        "TMPDIR=", "DISPLAY=",  "SSH_",  "XAUTHORITY=", "XDG_",     "DBUS_",  "KRB5CCNAME="};
    for (size_t i = 0; i < LENGTH_OF(staying); i++)
        if (!strncmp(variable, staying[i], strlen(staying[i]))) return false;
    return strchr(variable, '=') && !job_withholds(variable);
}

static void fill_environment(struct plan *plan, const struct options *options) {
    struct job *job = &plan->job;
    struct strings *list = &job->environment;
    /* A fork and srun both hand the environment on by themselves. */
    for (char **variable = environ; !job->one_machine && !plan->by_slurm && *variable; variable++)
        if (travels(*variable)) strings_add(list, "%s", *variable);
    environment_set(list, "CONVENE_JOB", "%s", job->name);
    if (!environment_get(&options->environment, "CONVENE_KEY_FILE")) {
        char *key = random_hex(32);
        environment_set(list, "CONVENE_KEY", "%s", key);
        free(key);
    }
    if (*job->directory == '/') environment_set(list, "PWD", "%s", job->directory);
    for (int i = 0; i < options->environment.count; i++)
        environment_put(list, options->environment.items[i]);
}

static char *find_directory(const struct job *job, const char *given) {
    if (given && *given == '/') return format_text("%s", given);
    if (!given && job->one_machine) return format_text("%s", "");
    char *here = get_current_dir_name();
    if (!here) die(STATUS_LAUNCHER, "cannot tell the working directory: %s", strerror(errno));
    char *directory = format_text("%s%s%s", here, given ? "/" : "", given ? given : "");
    free(here);
    return directory;
}

void plan_make(struct plan *plan, const struct options *options) {
    struct job *job = &plan->job;
    place(plan, options);
    for (char **word = options->command; *word; word++) strings_add(&job->command, "%s", *word);
    char *suffix = random_hex(8);
    job->name = format_text("run-%s", suffix);
    free(suffix);
    job->key = random_hex(32);
    job->directory = find_directory(job, options->directory);
    const char *nearby = job->one_machine ? "127.0.0.1" : "";
    job->root_host = format_text("%s", options->root_host ? options->root_host : nearby);
    job->start_timeout = options->start_timeout;
    job->mpi = options->mpi;
    job->terminal = isatty(STDOUT_FILENO);
    fill_environment(plan, options);
}

void plan_print(const struct plan *plan) {
    const struct job *job = &plan->job;
    struct pool *pool = open_pool();
    struct rankset *sets = must(calloc((size_t)job->hosts.count, sizeof *sets));
    for (int node = 0; node < job->hosts.count; node++) sets[node].pool = pool;
    for (int rank = 0; rank < job->tasks; rank++) rankset_add(&sets[job->node_of[rank]], rank);
    for (int node = 0; node < job->hosts.count; node++) {
        size_t capacity = 20 * (size_t)sets[node].length + 1;
        struct text ranks = text_in(must(sets[node].failed ? NULL : malloc(capacity)), capacity);
        rankset_format(&sets[node], INT_MAX, &ranks);
        const char *login = plan->logins.items[node];
        printf("%s %s\n", *login ? login : job->hosts.items[node], ranks.data);
        free(ranks.data);
        rankset_clear(&sets[node]);
    }
    free(sets);
    pool_close(pool);
}
