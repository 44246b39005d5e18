/* Keeps the cluster's shape and costs, and derives its members' settings from them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "sim/units.h"
#include "sim/world.h"

struct option {
    struct option *next;
    const char *value;
    char key[];
};

#define PRESETS "ethernet|rdma|loopback"
enum { ETHERNET, RDMA, LOOPBACK };

static const struct model presets[] = {
    [ETHERNET] = {.latency = 25000,
                  .bandwidth = 1250000000,
                  .cpu = 4000,
                  .local_latency = 2000,
                  .local_cpu = 3000,
                  .copy = 4000000000,
                  .wake = 4000,
                  .connect = 25000},
    [RDMA] = {.latency = 1500,
              .bandwidth = 12500000000,
              .cpu = 600,
              .local_latency = 500,
              .local_cpu = 400,
              .copy = 10000000000,
              .wake = 300,
              .connect = 100000},
    [LOOPBACK] = {.latency = 25000,
                  .bandwidth = 1250000000,
                  .cpu = 4000,
                  .local_latency = 450,
                  .local_cpu = 2300,
                  .copy = 6900000000,
                  .wake = 4500,
                  .connect = 25000},
};

#define FIELD(name) .field = offsetof(struct model, name)

static const struct key {
    const char *name;
    size_t field;
    enum unit unit;
    bool shapes;         /* it cannot change once a member has started */
    int64_t least, most; /* a `most` of 0 is no limit */
    const char *words;   /* lists the valid words, for a key without a unit */
} keys[] = {
    {"latency", FIELD(latency), UNIT_TIME},
    {"bandwidth", FIELD(bandwidth), UNIT_BYTES, .least = 1024},
    {"cpu", FIELD(cpu), UNIT_TIME},
    {"local_latency", FIELD(local_latency), UNIT_TIME},
    {"local_cpu", FIELD(local_cpu), UNIT_TIME},
    {"copy", FIELD(copy), UNIT_BYTES, .least = 1024},
    {"wake", FIELD(wake), UNIT_TIME},
    {"connect", FIELD(connect), UNIT_TIME},
    {"shared_latency", FIELD(shared_latency), UNIT_TIME},
    {"shared_cpu", FIELD(shared_cpu), UNIT_TIME},
    {"shared_copy", FIELD(shared_copy), UNIT_BYTES, .least = 1024},
    {"per_host", FIELD(per_host), UNIT_COUNT, .least = 1, .most = PER_HOST_MAX, .shapes = true},
    {"cores", FIELD(cores), UNIT_COUNT, .most = 1024, .shapes = true},
    {"placement", FIELD(cyclic), .words = "block|cyclic", .shapes = true},
    {"wireup", FIELD(by_root), .words = "resolver|root", .shapes = true},
    {"jitter", FIELD(jitter), UNIT_TIME},
    {"completions", FIELD(completions), .words = "inline|late|mixed"},
    {"reset_every", FIELD(reset_every), UNIT_COUNT},
    {"buffer", FIELD(buffer), UNIT_BYTES},
    {"conditions", FIELD(blind), .words = "on|off"},
};

void model_init(struct model *model) {
    *model = presets[ETHERNET];
    model->per_host = 1;
    model->shared_latency = 50;
    model->shared_cpu = 50;
    model->shared_copy = 12000000000;
}

static int refuse_late(const convene_sim *sim, const char *key, convene_error *error) {
    if (!sim->machines) return CONVENE_OK;
    return error_set(error, CONVENE_EINVAL, "%s cannot change once a member has started", key);
}

static int set_preset(convene_sim *sim, const char *name, convene_error *error) {
    int64_t preset;
    int status = unit_parse_word(PRESETS, "model", name, &preset, error);
    if (!status) status = refuse_late(sim, "model", error);
    if (status) return status;
    memcpy(&sim->model, &presets[preset], offsetof(struct model, per_host));
    if (preset == LOOPBACK) {
        sim->model.per_host = PER_HOST_MAX;
        sim->model.cores = 2;
    }
    return CONVENE_OK;
}

/* Within a host, a message costs what it was measured to cost in the rings of shared memory. */
static int set_local_path(convene_sim *sim, const char *name, convene_error *error) {
    int64_t path;
    int status = unit_parse_word("shared", "local", name, &path, error);
    if (status) return status;
    sim->model.local_cpu = 350;
    sim->model.local_latency = 200;
    return CONVENE_OK;
}

int convene_sim_set(convene_sim *sim, const char *key, const char *value, convene_error *error) {
    if (!sim || !key || !value)
        return error_set(error, CONVENE_EINVAL, "the simulation, the key or the value is NULL");
    if (strcmp(key, "model") == 0) return set_preset(sim, value, error);
    if (strcmp(key, "local") == 0) return set_local_path(sim, value, error);
    for (const struct key *row = keys; row < keys + LENGTH_OF(keys); row++) {
        if (strcmp(row->name, key) != 0) continue;
        if (row->shapes && sim->machines) return refuse_late(sim, key, error);
        int64_t *field = (int64_t *)(void *)((char *)&sim->model + row->field);
        if (row->words) return unit_parse_word(row->words, key, value, field, error);
        return unit_parse(row->unit, key, value, row->least, row->most ? row->most : INT64_MAX,
                          field, error);
    }
    char shown[80];
    error_printable(shown, sizeof shown, key, strlen(key));
    return error_set(error, CONVENE_EINVAL, "the simulator has no setting \"%s\"", shown);
}

int convene_sim_configure(convene_sim *sim, const char *key, const char *value,
                          convene_error *error) {
    if (!sim || !key || !value)
        return error_set(error, CONVENE_EINVAL, "the simulation, the key or the value is NULL");
    convene_config *trial = convene_config_new();
    int status = trial ? convene_config_set(trial, key, value, error) : error_no_memory(error);
    convene_config_free(trial);
    if (status) return status;
    size_t key_size = strlen(key) + 1, value_size = strlen(value) + 1;
    struct option *option = malloc(sizeof *option + key_size + value_size);
    if (!option) return error_no_memory(error);
    memcpy(option->key, key, key_size);
    option->value = memcpy(option->key + key_size, value, value_size);
    LL_APPEND(sim->options, option);
    return CONVENE_OK;
}

int convene_sim_host(const convene_sim *sim, int rank) {
    return sim_member(sim, rank) ? host_of(sim, rank) : CONVENE_EINVAL;
}

struct member *model_member_at(convene_sim *sim, const char *address) {
    char *rest;
    if (strncmp(address, "node", 4) != 0) return NULL;
    unsigned long host = strtoul(address + 4, &rest, 10);
    if (*rest != ':' || host >= (unsigned long)hosts_of(sim)) return NULL;
    unsigned long slot = strtoul(rest + 1, &rest, 10) - FIRST_PORT;
    if (*rest || slot >= (unsigned long)sim->model.per_host) return NULL;
    return sim_member(sim, sim->model.cyclic ? (int)slot * hosts_of(sim) + (int)host
                                             : (int)host * (int)sim->model.per_host + (int)slot);
}

int model_build(convene_sim *sim, convene_error *error) {
    if (sim->machines) return CONVENE_OK;
    size_t hosts = (size_t)hosts_of(sim), cores = (size_t)sim->model.cores;
    sim->machines = calloc(hosts, sizeof *sim->machines + cores * sizeof(int64_t));
    if (!sim->machines) return error_no_memory(error);
    for (size_t host = 0; host < hosts; host++) {
        struct machine *machine = &sim->machines[host];
        machine->sim = sim;
        if (cores) machine->cores = (int64_t *)(void *)(sim->machines + hosts) + host * cores;
        turn_init_machine(machine);
    }
    for (int rank = 0; rank < sim->size; rank++) {
        struct member *member = &sim->members[rank];
        int host = convene_sim_host(sim, rank);
        int slot = sim->model.cyclic ? rank / (int)hosts : rank % (int)sim->model.per_host;
        member->machine = &sim->machines[host];
        snprintf(member->address, sizeof member->address, "node%d:%d", host, FIRST_PORT + slot);
    }
    return CONVENE_OK;
}

void model_free(convene_sim *sim) {
    struct option *option, *next;
    LL_FOREACH_SAFE (sim->options, option, next) free(option);
    free(sim->machines);
}

static int resolve(int rank, char *address, size_t capacity, void *arg) {
    const struct member *member = sim_member(arg, rank);
    if (!member) return CONVENE_ENOTFOUND;
    snprintf(address, capacity, "%s", member->address);
    return CONVENE_OK;
}

int model_configure(struct member *member, convene_config *config, convene_error *error) {
    convene_sim *sim = member->sim;
    char rank[16], size[16], host[16];
    snprintf(rank, sizeof rank, "%d", member->rank);
    snprintf(size, sizeof size, "%d", sim->size);
    snprintf(host, sizeof host, "node%d", convene_sim_host(sim, member->rank));
    const char *const own[][2] = {
        {"rank", rank}, {"size", size}, {"host", host}, {"spin", "0"}, {"key", "none"}};
    int status = sim->model.by_root
                     ? convene_config_set(config, "root", sim->members->address, error)
                     : convene_config_set_resolver(config, resolve, sim);
    for (size_t i = 0; i < LENGTH_OF(own) && !status; i++)
        status = convene_config_set(config, own[i][0], own[i][1], error);
    bool has_key = false;
    for (const struct option *option = sim->options; option && !status; option = option->next) {
        /* Only a simulation of `encrypt` pays for cryptography. */
        if (strcmp(option->key, "encrypt") == 0 && !has_key)
            status = convene_config_set(config, "key", "a simulation has no secret", error);
        has_key |= strcmp(option->key, "key") == 0;
        if (!status) status = convene_config_set(config, option->key, option->value, error);
    }
    return status;
}
