/* The one table of settings, which drives convene_config_set, the environment and --help. */
#ifndef API_SETTING_TABLE_H
#define API_SETTING_TABLE_H

#include "base/error.h"

enum setting {
    SETTING_RANK,
    SETTING_SIZE,
    SETTING_ROOT,
    SETTING_PEERS,
    SETTING_ID,
    SETTING_LISTEN,
    SETTING_ADVERTISE,
    SETTING_INTERFACE,
    SETTING_PORTS,
    SETTING_HOST,
    SETTING_JOB,
    SETTING_KEY,
    SETTING_KEY_FILE,
    SETTING_ENCRYPT,
    SETTING_TRANSPORT,
    SETTING_PROVIDER,
    SETTING_SHARED_MEMORY,
    SETTING_PRECONNECT,
    SETTING_ALGORITHM,
    SETTING_FANOUT,
    SETTING_TIMEOUT,
    SETTING_GRACE,
    SETTING_DEAD_AFTER,
    SETTING_QUORUM,
    SETTING_LINGER,
    SETTING_SPIN,
    SETTING_PROGRESS,
    SETTING_MEMORY_LIMIT,
    SETTING_BACKLOG,
    SETTING_CONNECTIONS,
    SETTING_REJOIN,
    SETTING_ELASTIC,
    SETTING_HEARTBEAT,
    SETTING_BATCH_WINDOW,
    SETTING_BATCH_COUNT,
    SETTING_BATCH_SIZE,
    SETTING_STATUS_DIR,
    SETTING_COUNT
};

/* A value becomes a count, nanoseconds, bytes, 0 or 1, the index of a choice, or one of these. */
enum { SETTING_AUTO = -1, SETTING_UNSET = -2 };
enum { TRANSPORT_TCP, TRANSPORT_OFI };

/* A value without the blanks around it. */
struct value {
    const char *text;
    size_t size;
};
struct value value_of(const char *text);
/* Compares in any letter case. */
bool value_is(struct value value, const char *word);

/* Returns the setting of that key, in any letter case, or else CONVENE_EINVAL. */
int setting_find(const char *key, convene_error *error);
int setting_parse(enum setting setting, struct value value, int64_t *number, convene_error *error);
int64_t setting_default(enum setting setting);
/* Puts the key before the text in `error`, which may be NULL. Returns `status`. */
int setting_blame(enum setting setting, int status, convene_error *error);

#endif
