#include "api/placement.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/id.h"
#include "api/key.h"
#include "api/user_secret.h"
#include "base/util.h"
#include "bootstrap/launcher.h"
#include "bootstrap/launcher_store.h"

/* The n-th context that each process takes from one launch belongs to the n-th job. */
static struct {
    pthread_mutex_t lock;
    uint64_t launch; /* is the launch that the latest context came from */
    int made, open;
} contexts = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int load_peers(struct settings *settings, const char *text, struct pool *pool,
                      convene_error *error) {
    int status = (settings->transport.size ? hostlist_parse : hostlist_parse_addresses)(
        pool, text, CONVENE_MEMBERS_MAX, &settings->peers, error);
    if (status != CONVENE_OK) return setting_blame(SETTING_PEERS, status, error);
    int count = hostlist_count(settings->peers);
    if (settings->size != SETTING_UNSET && settings->size != count)
        return error_set(error, CONVENE_EINVAL, "size is %d, but peers names %d members",
                         settings->size, count);
    settings->size = count;
    return CONVENE_OK;
}

/* The transport parses the address later, but its error could not name the setting. */
static int check_root(const char *root, convene_error *error) {
    const char *colon = strrchr(root, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (digits && colon > root && !colon[1 + digits] && strtol(colon + 1, NULL, 10) <= UINT16_MAX)
        return CONVENE_OK;
    return error_set(error, CONVENE_EINVAL, "root: expected host:port, not \"%s\"", root);
}

static void use_source(struct settings *settings, enum source_kind kind) {
    settings->source = WIREUP_SOURCE;
    settings->origin.kind = kind;
}

/* Leaves WIREUP_ALONE if the config names no way to find the others. */
static int choose_source(struct settings *settings, const convene_config *config, struct pool *pool,
                         convene_error *error) {
    const char *root = config->texts[SETTING_ROOT], *peers = config->texts[SETTING_PEERS];
    if (config->transport.flags & CONVENE_TRANSPORT_BY_RANK) {
        settings->source = WIREUP_BY_RANK;
    } else if (config->resolve) {
        settings->source = WIREUP_RESOLVER;
    } else if (config->texts[SETTING_ID]) {
        use_source(settings, SOURCE_ID);
    } else if (root && peers) {
        return error_set(error, CONVENE_EINVAL, "root and peers are both set; choose one");
    } else if (root) {
        settings->source = WIREUP_ROOT;
        if (!config->transport.size) return check_root(root, error);
    } else if (peers) {
        settings->source = WIREUP_PEERS;
        return load_peers(settings, peers, pool, error);
    }
    return CONVENE_OK;
}

static bool lacks_source(const struct settings *settings) {
    return settings->source == WIREUP_ALONE && settings->size != 1;
}

static bool is_placed(const struct settings *settings) {
    return settings->rank != SETTING_UNSET && settings->size != SETTING_UNSET &&
           !lacks_source(settings);
}

static int name_the_missing(const struct settings *settings, const convene_config *config,
                            const struct launcher *launcher, convene_error *error) {
    char missing[200];
    struct text text = text_in(missing, sizeof missing);
    if (settings->rank == SETTING_UNSET) text_add(&text, ", rank (CONVENE_RANK)");
    if (settings->size == SETTING_UNSET) text_add(&text, ", size (CONVENE_SIZE)");
    if (lacks_source(settings)) text_add(&text, ", root or peers (CONVENE_ROOT, CONVENE_PEERS)");
    if (lacks_source(settings) && config->key_state == KEY_UNSET &&
        !config->texts[SETTING_KEY_FILE])
        text_add(&text, ", and between hosts key or key_file (CONVENE_KEY_FILE)");
    return error_set(error, CONVENE_EINVAL, "missing settings: %s; %s", missing + 2,
                     launcher->advice);
}

static int find_launcher(struct launcher *launcher, convene_error *error) {
    enum launcher_kind kind;
    int status = launcher_choose(&kind, error);
    return status == CONVENE_OK ? launcher_read(kind, launcher, error) : status;
}

/* The launcher's store is preferred, since it needs no file that the hosts share. */
static void use_launcher(struct settings *settings, const struct launcher *launcher) {
    const struct launcher_store *store;
    bool can_use_store = source_can_use_store();
    if (can_use_store && launcher->has_pmix &&
        (!*launcher->root || pmix_store_load(&store, NULL) == CONVENE_OK)) {
        use_source(settings, SOURCE_PMIX);
        settings->origin.store_reconnects = launcher->store_reconnects;
    } else if (can_use_store && launcher->has_pmi) {
        use_source(settings, SOURCE_PMI);
    } else if (*launcher->root) {
        use_source(settings, SOURCE_DISCOVERY);
        memcpy(settings->origin.root, launcher->root, sizeof launcher->root);
        settings->origin.is_local = launcher->is_local;
    }
}

/* The launcher fills in what the config leaves open. */
static int ask_launcher(struct settings *settings, const convene_config *config,
                        struct launcher *launcher, convene_error *error) {
    int status = find_launcher(launcher, error);
    if (status != CONVENE_OK) return status;
    if (launcher->size) {
        if (settings->rank == SETTING_UNSET) settings->rank = launcher->rank;
        if (settings->size == SETTING_UNSET) settings->size = launcher->size;
    }
    if (lacks_source(settings) && launcher->size) {
        if (settings->rank != launcher->rank || settings->size != launcher->size)
            return error_set(error, CONVENE_EINVAL,
                             "the settings say rank %d of size %d, but the launcher says %d of %d: "
                             "unset rank and size, or set root or peers",
                             settings->rank, settings->size, launcher->rank, launcher->size);
        use_launcher(settings, launcher);
    }
    return is_placed(settings) ? CONVENE_OK : name_the_missing(settings, config, launcher, error);
}

static bool has_given_address(const struct settings *settings) {
    return !settings->transport.size &&
           (settings->source == WIREUP_ROOT || settings->source == WIREUP_PEERS);
}

/* Even complete settings take the launcher's job name, which keeps out members of an earlier job.
 * With `rejoin` they do not, since a member may be restarted outside the launcher. */
static int place(struct settings *settings, const convene_config *config, struct pool *pool,
                 struct launcher *launcher, convene_error *error) {
    int status = choose_source(settings, config, pool, error);
    if (status != CONVENE_OK) return status;
    if (settings->size == 1 && settings->rank == SETTING_UNSET) settings->rank = 0;
    if (!is_placed(settings))
        status = ask_launcher(settings, config, launcher, error);
    else if (has_given_address(settings) && !settings->rejoin &&
             find_launcher(launcher, NULL) != CONVENE_OK)
        launcher->size = 0;
    if (launcher->size != settings->size) *launcher = (struct launcher){.kind = LAUNCHER_NONE};
    if (status != CONVENE_OK || settings->rank < settings->size) return status;
    return error_set(error, CONVENE_EINVAL, "rank is %d, but size is %d; ranks count from 0",
                     settings->rank, settings->size);
}

static int load_key(struct settings *settings, const convene_config *config, struct pool *pool,
                    convene_error *error) {
    const char *path = config->texts[SETTING_KEY_FILE];
    bool has_key = path || config->key_state == KEY_GIVEN;
    bool will_have_key = has_key || settings->source == WIREUP_SOURCE;
    settings->loopback_only = !will_have_key && config->key_state != KEY_NONE;
    if (settings->encrypt == ENCRYPT_ON && !will_have_key && settings->source != WIREUP_ALONE)
        return error_set(error, CONVENE_EINVAL, "encrypt is on, which needs key or key_file");
    settings->keys.count = has_key;
    memcpy(settings->keys.keys[0], config->key, KEY_SIZE);
    int status = path ? keys_from_file(pool, path, &settings->keys, error) : CONVENE_OK;
    if (status != CONVENE_OK) return setting_blame(SETTING_KEY_FILE, status, error);

    struct source_options *origin = &settings->origin;
    memcpy(origin->secret, settings->keys.keys[0], KEY_SIZE);
    if (settings->source != WIREUP_SOURCE || origin->kind != SOURCE_DISCOVERY || has_key ||
        config->key_state == KEY_NONE)
        return CONVENE_OK;
    origin->secret_advice =
        ", whose host has another ~/" USER_SECRET ": copy that file to every host, or set key_file";
    return user_secret_load(pool, origin->is_local, origin->secret, error);
}

static bool is_from_environment(const convene_config *config, enum setting setting) {
    return !config->texts[setting] || config->is_from_environment[setting];
}

/* Tells whether this context is one of several from the same launch. It is not if the program set a
 * rank or an address itself. */
static bool shares_launch(const struct settings *settings, const convene_config *config) {
    if (settings->source == WIREUP_SOURCE) return true;
    return has_given_address(settings) && !settings->rejoin &&
           is_from_environment(config, SETTING_RANK) && is_from_environment(config, SETTING_ROOT) &&
           is_from_environment(config, SETTING_PEERS);
}

/* Numbers this process's contexts. A process without a launcher may be restarted alone and count
 * from 0 again, so every such process starts over when all its contexts are closed. */
static int take_ordinal(uint64_t launch, bool has_launcher) {
    pthread_mutex_lock(&contexts.lock);
    if (launch != contexts.launch || (!has_launcher && !contexts.open)) contexts.made = 0;
    contexts.launch = launch;
    contexts.open++;
    int ordinal = contexts.made++;
    pthread_mutex_unlock(&contexts.lock);
    return ordinal;
}

void placement_end(struct settings *settings) {
    if (!settings->is_counted) return;
    settings->is_counted = false;
    pthread_mutex_lock(&contexts.lock);
    contexts.open--;
    pthread_mutex_unlock(&contexts.lock);
}

/* The given addresses serve the first context. A later one finds rank 0 on the same host. */
static void count_context(struct settings *settings, const convene_config *config,
                          const struct launcher *launcher, char *job) {
    struct source_options *origin = &settings->origin;
    struct text root =
        text_in(origin->root + strlen(origin->root), sizeof origin->root - strlen(origin->root));
    if (settings->source == WIREUP_ROOT) text_add(&root, "%s", config->texts[SETTING_ROOT]);
    if (settings->source == WIREUP_PEERS) hostlist_nth(settings->peers, 0, &root);
    const char *port = strrchr(origin->root, ':');
    /* A process has only one store. The launcher's job name cannot identify it, since MPI_Finalize
     * may remove that name. */
    bool has_store = settings->source == WIREUP_SOURCE && origin->kind != SOURCE_DISCOVERY;
    uint64_t launch =
        has_store ? 0 : hash_mix(hash_text(launcher->job), hash_text(port ? port : ""));
    origin->ordinal = take_ordinal(hash_mix(launch, (uint64_t)settings->rank), launcher->size);
    settings->is_counted = true;
    if (origin->ordinal) {
        snprintf(job + strlen(job), JOB_CAPACITY - strlen(job), "#%d", origin->ordinal + 1);
        if (settings->source != WIREUP_SOURCE) use_source(settings, SOURCE_DISCOVERY);
    }
    origin->name = hash_mix(launch, hash_text(job));
}

int placement_begin(struct settings *settings, const convene_config *config, struct pool *pool,
                    char job[JOB_CAPACITY], convene_error *error) {
    struct launcher launcher = {.kind = LAUNCHER_NONE};
    struct source_options *origin = &settings->origin;
    int status = place(settings, config, pool, &launcher, error);
    if (status != CONVENE_OK) return status;
    origin->rank = settings->rank;
    origin->size = settings->size;
    if (settings->source == WIREUP_SOURCE && origin->kind == SOURCE_ID)
        return id_apply(settings, config->texts[SETTING_ID], job, JOB_CAPACITY, error);
    const char *name = config->texts[SETTING_JOB];
    snprintf(job, JOB_CAPACITY, "%s", name ? name : launcher.job);
    status = load_key(settings, config, pool, error);
    if (status != CONVENE_OK) return status;
    origin->loopback_only = settings->loopback_only;
    origin->is_local |= settings->loopback_only;
    if (config->texts[SETTING_PORTS])
        port_range_parse(config->texts[SETTING_PORTS], &origin->ports);
    if (shares_launch(settings, config)) count_context(settings, config, &launcher, job);
    return CONVENE_OK;
}
