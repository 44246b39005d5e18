#include "api/config.h"

#include <convene/carrier.h>
#include <stdlib.h>

#include "api/id.h"
#include "api/key.h"
#include "base/util.h"
#include "bootstrap/launcher.h"
#include "transport/builtin.h"

convene_config *convene_config_new(void) { return calloc(1, sizeof(convene_config)); }

/* Wipes the text, since an id holds a key. */
static void free_text(char *text) {
    if (text) explicit_bzero(text, strlen(text));
    free(text);
}

void convene_config_free(convene_config *config) {
    if (!config) return;
    for (int i = 0; i < SETTING_COUNT; i++) free_text(config->texts[i]);
    explicit_bzero(config, sizeof *config);
    free(config);
}

static int set_key(convene_config *config, struct value value, convene_error *error) {
    enum key_state state = !value.text ? KEY_UNSET : value_is(value, "none") ? KEY_NONE : KEY_GIVEN;
    int status = CONVENE_OK;
    if (state == KEY_GIVEN)
        status = key_from_text(value.text, value.size, config->key, error);
    else
        explicit_bzero(config->key, sizeof config->key);
    if (status == CONVENE_OK) config->key_state = state;
    return status;
}

/* Only convene_open reads a file, and checks the form of an address, which depends on the
 * transport. */
static int check_peers(const char *text, convene_error *error) {
    if (*text == '@') return CONVENE_OK;
    struct pool *pool = pool_new(NULL, 0);
    if (!pool) return error_no_memory(error);
    struct hostlist *list;
    int status = hostlist_parse(pool, text, CONVENE_MEMBERS_MAX, &list, error);
    hostlist_free(list);
    pool_close(pool);
    return setting_blame(SETTING_PEERS, status, error);
}

static int check_id(const char *text, convene_error *error) {
    unsigned char secret[ID_SECRET_SIZE];
    int status = value_is(value_of(text), "new") ? CONVENE_OK : id_parse(text, secret, NULL, error);
    explicit_bzero(secret, sizeof secret);
    return status;
}

static int set(convene_config *config, enum setting setting, const char *given,
               convene_error *error) {
    struct value value = given ? value_of(given) : (struct value){0};
    int64_t number = 0;
    int status = given ? setting_parse(setting, value, &number, error) : CONVENE_OK;
    if (status != CONVENE_OK) return status;
    if (setting == SETTING_KEY) return set_key(config, value, error);
    char *text = given ? strndup(value.text, value.size) : NULL;
    if (given && !text) return error_no_memory(error);
    if (text && setting == SETTING_PEERS) status = check_peers(text, error);
    if (text && setting == SETTING_ID) status = check_id(text, error);
    if (status != CONVENE_OK) {
        free_text(text);
        return status;
    }
    free_text(config->texts[setting]);
    config->texts[setting] = text;
    config->numbers[setting] = number;
    config->is_from_environment[setting] = false;
    return CONVENE_OK;
}

int convene_config_set(convene_config *config, const char *key, const char *value,
                       convene_error *error) {
    if (!config) return error_set(error, CONVENE_EINVAL, "the config is NULL");
    int setting = setting_find(key, error);
    return setting < 0 ? setting : set(config, (enum setting)setting, value, error);
}

static bool is_told_by_own_launcher(int setting) {
    return setting == SETTING_RANK || setting == SETTING_SIZE || setting == SETTING_ROOT ||
           setting == SETTING_JOB || setting == SETTING_KEY || setting == SETTING_HOST;
}

/* The tasks of a launcher that runs inside convene-run ignore the place that convene-run set. */
int convene_config_from_env(convene_config *config, convene_error *error) {
    if (!config) return error_set(error, CONVENE_EINVAL, "the config is NULL");
    enum launcher_kind innermost = LAUNCHER_OWN;
    if (launcher_own_is_present() && launcher_choose(&innermost, error) != CONVENE_OK)
        return CONVENE_EINVAL;
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (innermost != LAUNCHER_OWN && is_told_by_own_launcher(i)) continue;
        char name[32] = "CONVENE_";
        char *end = name + strlen(name);
        for (const char *at = convene_setting_name(i); *at; at++)
            *end++ = (char)(*at == '_' ? '_' : *at - 'a' + 'A');
        const char *value = getenv(name);
        if (!value || !value_of(value).size) continue;
        convene_error cause;
        int status = set(config, (enum setting)i, value, &cause);
        if (status != CONVENE_OK) return error_set(error, status, "%s (from %s)", cause.text, name);
        config->is_from_environment[i] = true;
    }
    return CONVENE_OK;
}

int convene_config_set_log(convene_config *config, convene_log_level most, convene_log_fn log,
                           void *arg) {
    if (!config || (unsigned)most > CONVENE_LOG_DEBUG) return CONVENE_EINVAL;
    config->platform.log = log;
    config->platform.log_arg = arg;
    config->platform.log_most = most;
    return CONVENE_OK;
}

int convene_config_set_clock(convene_config *config, convene_clock_fn now, void *arg) {
    if (!config) return CONVENE_EINVAL;
    config->platform.clock = now;
    config->platform.clock_arg = arg;
    return CONVENE_OK;
}

int convene_config_set_random(convene_config *config, convene_random_fn fill, void *arg) {
    if (!config) return CONVENE_EINVAL;
    config->platform.random = fill;
    config->platform.random_arg = arg;
    return CONVENE_OK;
}

int convene_config_set_allocator(convene_config *config, convene_allocate_fn allocate,
                                 convene_release_fn release, void *arg) {
    if (!config || !allocate != !release) return CONVENE_EINVAL;
    config->platform.allocator = (struct allocator){allocate, release, arg};
    return CONVENE_OK;
}

int convene_config_set_resolver(convene_config *config, convene_resolve_fn resolve, void *arg) {
    if (!config) return CONVENE_EINVAL;
    config->resolve = resolve;
    config->resolve_arg = arg;
    return CONVENE_OK;
}

/* Copies a table of functions from an older or a newer header. `into` is zeroed already. */
static bool copy_table(void *into, size_t capacity, const void *table, size_t size, size_t least) {
    if (size < least || size % sizeof(void *) || size > 4 * KIB) return false;
    memcpy(into, table, MIN(size, capacity));
    return true;
}

int convene_config_set_poller(convene_config *config, const convene_poller *poller, void *arg) {
    convene_poller copy = {0};
    size_t least = offsetof(convene_poller, wait);
    if (!config || (poller && !copy_table(&copy, sizeof copy, poller, poller->size, least)))
        return CONVENE_EINVAL;
    copy.size = poller ? sizeof copy : 0;
    config->platform.poller = copy;
    config->platform.poller_arg = arg;
    return CONVENE_OK;
}

static bool is_complete(const convene_transport *transport) {
    return transport->open && transport->close && transport->connect && transport->send &&
           transport->disconnect &&
           (transport->address || (transport->flags & CONVENE_TRANSPORT_BY_RANK));
}

int convene_config_set_carrier(convene_config *config, convene_carrier *carrier) {
    return carrier ? convene_config_set_transport(config, &carried_transport, carrier)
                   : CONVENE_EINVAL;
}

int convene_config_set_transport(convene_config *config, const convene_transport *transport,
                                 void *arg) {
    if (!config) return CONVENE_EINVAL;
    convene_transport copy = {0};
    if (transport) {
        size_t least = offsetof(convene_transport, ready);
        if (!copy_table(&copy, sizeof copy, transport, transport->size, least) ||
            !is_complete(&copy))
            return CONVENE_EINVAL;
        const char *name = copy.name ? copy.name : "custom";
        error_printable(config->transport_name, sizeof config->transport_name, name, strlen(name));
        copy.size = sizeof copy;
        copy.name = config->transport_name;
    }
    config->transport = copy;
    config->transport_arg = arg;
    return CONVENE_OK;
}
