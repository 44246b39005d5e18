#include "engine/settings.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/placement.h"
#include "base/util.h"

enum { CONNECTIONS_LEAST = 24, CONNECTIONS_MOST = 512, SMALL_JOB = 256 };

/* `texts` is a row of entries, each a tag and a string, and then a zero. A setting's tag is its
 * number plus one. */
enum { TAG_HOST = SETTING_COUNT + 1, TAG_JOB, TAG_TRANSPORT_NAME, TAGS };

static const char *find_text(const char *texts, int tag) {
    for (; texts && *texts; texts += strlen(texts) + 1)
        if (*texts == tag) return texts + 1;
    return NULL;
}

static const char *text_of(const struct settings *settings, const char *key) {
    int setting = setting_find(key, NULL);
    return setting < 0 ? NULL : find_text(settings->texts, setting + 1);
}

/* Cuts the host name at its first dot, unless it is an IP address. */
static void find_host_name(char *name, size_t capacity) {
    if (gethostname(name, capacity) != 0 || !*name) error_printable(name, capacity, "localhost", 9);
    name[capacity - 1] = '\0';
    if (name[strspn(name, "0123456789.")]) name[strcspn(name, ".")] = '\0';
}

static int keep_texts(struct settings *settings, const convene_config *config, struct pool *pool,
                      const char *job, convene_error *error) {
    char host[HOST_NAME_MAX + 1];
    const char *texts[TAGS] = {[TAG_HOST] = config->texts[SETTING_HOST],
                               [TAG_JOB] = job,
                               [TAG_TRANSPORT_NAME] = config->transport.name};
    for (int i = 0; i < SETTING_COUNT; i++) texts[i + 1] = config->texts[i];
    texts[SETTING_ID + 1] = NULL; /* it is secret */
    if (!texts[TAG_HOST]) {
        find_host_name(host, sizeof host);
        texts[TAG_HOST] = host;
    }
    size_t size = 1;
    for (int tag = 1; tag < TAGS; tag++) size += texts[tag] ? strlen(texts[tag]) + 2 : 0;
    char *at = pool_alloc(pool, size);
    if (!at) return error_no_memory(error);
    settings->texts = at;
    for (int tag = 1; tag < TAGS; tag++) {
        if (!texts[tag]) continue;
        *at = (char)tag;
        at = stpcpy(at + 1, texts[tag]) + 1;
    }
    *at = '\0';
    if (settings->source == WIREUP_ROOT)
        settings->root = find_text(settings->texts, SETTING_ROOT + 1);
    settings->host = find_text(settings->texts, TAG_HOST);
    settings->job = find_text(settings->texts, TAG_JOB);
    settings->transport.name = find_text(settings->texts, TAG_TRANSPORT_NAME);
    return CONVENE_OK;
}

static int64_t number_of(const convene_config *config, enum setting setting) {
    return config->texts[setting] ? config->numbers[setting] : setting_default(setting);
}

static int default_connections(const struct platform *platform) {
    struct rlimit limit;
    if (platform->poller.size || getrlimit(RLIMIT_NOFILE, &limit) != 0) return CONNECTIONS_MOST;
    return (int)MAX(MIN(limit.rlim_cur / 2, CONNECTIONS_MOST), CONNECTIONS_LEAST);
}

static int64_t default_timeout(int size) {
    int64_t timeout = 30 * SECOND;
    for (int covered = SMALL_JOB; covered < size; covered *= 2) timeout += 10 * SECOND;
    return timeout;
}

static void set_for_group(struct group_settings *group, enum setting setting, int64_t number) {
    bool is_auto = number == SETTING_AUTO;
    if (setting == SETTING_ALGORITHM)
        group->algorithm = is_auto ? COLL_AUTO : (enum coll_algorithm)number;
    if (setting == SETTING_FANOUT) group->fanout = is_auto ? 0 : (int)number;
    if (setting == SETTING_TIMEOUT) group->timeout = is_auto ? group->auto_timeout : number;
}

int group_settings_set(struct group_settings *settings, const char *key, const char *value,
                       convene_error *error) {
    int found = setting_find(key, error);
    if (found < 0) return found;
    enum setting setting = (enum setting)found;
    if (setting != SETTING_ALGORITHM && setting != SETTING_FANOUT && setting != SETTING_TIMEOUT)
        return error_set(error, CONVENE_EINVAL,
                         "%s cannot be set for a group; algorithm, fanout and timeout can",
                         convene_setting_name(found));
    int64_t number = SETTING_AUTO;
    int status = value ? setting_parse(setting, value_of(value), &number, error) : CONVENE_OK;
    if (status == CONVENE_OK) set_for_group(settings, setting, number);
    return status;
}

static enum encryption encryption_of(int64_t number) {
    return number == SETTING_AUTO ? ENCRYPT_AUTO : number ? ENCRYPT_ON : ENCRYPT_OFF;
}

static bool shares_memory(const convene_config *config) {
    int64_t wish = number_of(config, SETTING_SHARED_MEMORY);
    if (wish != SETTING_AUTO) return wish;
    return !config->texts[SETTING_TRANSPORT] && !config->transport.size;
}

static void take_plain_values(struct settings *settings, const convene_config *config) {
    *settings = (struct settings){
        .rank = (int)number_of(config, SETTING_RANK),
        .size = (int)number_of(config, SETTING_SIZE),
        .encrypt = encryption_of(number_of(config, SETTING_ENCRYPT)),
        .tcp = number_of(config, SETTING_TRANSPORT) == TRANSPORT_TCP,
        .ofi = number_of(config, SETTING_TRANSPORT) == TRANSPORT_OFI,
        .has_thread = number_of(config, SETTING_PROGRESS),
        .shared_memory = shares_memory(config),
        .preconnect = number_of(config, SETTING_PRECONNECT),
        .rejoin = number_of(config, SETTING_REJOIN) || number_of(config, SETTING_ELASTIC),
        .elastic = number_of(config, SETTING_ELASTIC),
        .heartbeat = number_of(config, SETTING_HEARTBEAT),
        .connections = (int)number_of(config, SETTING_CONNECTIONS),
        .grace = number_of(config, SETTING_GRACE),
        .dead_after = number_of(config, SETTING_DEAD_AFTER),
        .quorum = number_of(config, SETTING_QUORUM),
        .text_of = text_of,
        .linger = number_of(config, SETTING_LINGER),
        .spin = number_of(config, SETTING_SPIN),
        .memory_limit = (size_t)number_of(config, SETTING_MEMORY_LIMIT),
        .batch_window = number_of(config, SETTING_BATCH_WINDOW),
        .batch_count = (int)number_of(config, SETTING_BATCH_COUNT),
        .batch_size = (size_t)number_of(config, SETTING_BATCH_SIZE),
        .platform = config->platform,
        .transport = config->transport,
        .transport_arg = config->transport_arg,
        .resolve = config->resolve,
        .resolve_arg = config->resolve_arg,
    };
    if (settings->heartbeat == SETTING_AUTO)
        settings->heartbeat = settings->rejoin ? 5 * SECOND : 0;
    if (settings->connections == SETTING_AUTO)
        settings->connections = default_connections(&config->platform);
}

static int complete(struct settings *settings, const convene_config *config, struct pool *pool,
                    convene_error *error) {
    char job[JOB_CAPACITY];
    if (settings->has_thread && (config->platform.poller.size || config->transport.size))
        return error_set(error, CONVENE_EINVAL,
                         "progress=thread cannot drive the host's own poller or transport");
    int status = placement_begin(settings, config, pool, job, error);
    if (status != CONVENE_OK) return status;
    settings->group.auto_timeout = default_timeout(settings->size);
    set_for_group(&settings->group, SETTING_ALGORITHM, number_of(config, SETTING_ALGORITHM));
    set_for_group(&settings->group, SETTING_FANOUT, number_of(config, SETTING_FANOUT));
    set_for_group(&settings->group, SETTING_TIMEOUT, number_of(config, SETTING_TIMEOUT));
    settings->origin.timeout = settings->group.timeout;
    return keep_texts(settings, config, pool, job, error);
}

static int load(struct settings *settings, const convene_config *config, struct pool **pool,
                convene_error *error) {
    take_plain_values(settings, config);
    *pool = pool_new(&config->platform.allocator, settings->memory_limit);
    if (!*pool) return error_no_memory(error);
    int status = complete(settings, config, *pool, error);
    if (status == CONVENE_OK) return status;
    settings_free(settings);
    pool_close(*pool);
    *pool = NULL;
    return status;
}

int settings_load(struct settings *settings, const convene_config *config, struct pool **pool,
                  convene_error *error) {
    if (config) return load(settings, config, pool, error);
    *pool = NULL;
    convene_config *own = convene_config_new();
    int status = own ? convene_config_from_env(own, error) : error_no_memory(error);
    if (status == CONVENE_OK) status = load(settings, own, pool, error);
    convene_config_free(own);
    return status;
}

void settings_free(struct settings *settings) {
    explicit_bzero(&settings->keys, sizeof settings->keys);
    explicit_bzero(settings->id_secret, sizeof settings->id_secret);
    explicit_bzero(settings->origin.secret, sizeof settings->origin.secret);
    placement_end(settings);
    hostlist_free(settings->peers);
    pool_free((char *)settings->texts);
    settings->peers = NULL;
    settings->texts = settings->root = settings->host = settings->job = NULL;
}
