/* A context's settings are its config, checked as a whole and with the defaults filled in. */
#ifndef ENGINE_SETTINGS_H
#define ENGINE_SETTINGS_H

#include "base/hostlist.h"
#include "base/loop.h"
#include "bootstrap/source.h"
#include "coll/coll.h"
#include "link/keyring.h"
#include "wire/frame.h"

enum { ID_SECRET_SIZE = 16 };

enum wireup_source {
    WIREUP_ALONE,    /* there is one member, and no address is set */
    WIREUP_ROOT,     /* `root` */
    WIREUP_PEERS,    /* `peers` */
    WIREUP_RESOLVER, /* the host's function */
    WIREUP_SOURCE,   /* like `root`, once the source that `origin` describes has told it */
    WIREUP_BY_RANK   /* the host's transport needs no address */
};

/* convene_group_set can change these. */
struct group_settings {
    enum coll_algorithm algorithm;
    int fanout; /* 0 is auto */
    int64_t timeout;
    int64_t auto_timeout; /* what "auto" means at this size of the job */
};

struct settings {
    int rank, size;
    enum wireup_source source;
    struct source_options origin;
    bool is_counted; /* it counts among the contexts that this process took from its launch */
    const char *root;
    struct hostlist *peers;
    const char *host; /* this member's host name */
    const char *job;  /* "" if unset */

    struct keyring keys; /* come from `key` or `key_file`; "none" is no key */
    unsigned char id_secret[ID_SECRET_SIZE];
    bool loopback_only; /* there is no key, none will come, and it is not "none" */
    enum encryption encrypt;

    bool tcp, ofi; /* which one `transport` names; neither if it is unset */
    bool shared_memory;
    bool preconnect;
    bool has_thread; /* progress is `thread` */
    bool rejoin, elastic, quorum;
    int64_t heartbeat;
    int connections; /* how many stay open while idle */

    struct group_settings group;
    int64_t grace, dead_after; /* see base/timing.h */
    int64_t linger;            /* the longest that a close waits to deliver; -1 is auto */
    int64_t spin;              /* how long convene_wait polls before it sleeps; -1 is auto */
    size_t memory_limit;

    int64_t batch_window; /* a collector sends its submissions after this long */
    int batch_count;      /* it sends them sooner once it has this many */
    size_t batch_size;    /* it also does once it has this many bytes */

    struct platform platform;
    convene_transport transport; /* is the host's own, or has size 0 */
    void *transport_arg;
    convene_resolve_fn resolve;
    void *resolve_arg;

    const char *texts;
    /* Returns a setting as it was given, or NULL if it is unset, unknown or secret. */
    const char *(*text_of)(const struct settings *settings, const char *key);
};

/* Makes the context's pool too, as the allocator and the limit are among the settings.
 * A NULL config reads the environment. On failure nothing is left to free. */
int settings_load(struct settings *settings, const convene_config *config, struct pool **pool,
                  convene_error *error);
/* Wipes the key. The pool is the caller's to close. */
void settings_free(struct settings *settings);
int group_settings_set(struct group_settings *settings, const char *key, const char *value,
                       convene_error *error);

#endif
