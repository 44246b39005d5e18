/* Learns rank 0's address and a key for the job, where the settings do not give them. */
#ifndef BOOTSTRAP_SOURCE_H
#define BOOTSTRAP_SOURCE_H

#include "base/crypto.h"
#include "base/loop.h"
#include "base/port_range.h"

enum source_kind {
    SOURCE_ID,        /* `root` is the address, from the setting id */
    SOURCE_DISCOVERY, /* `root` names rank 0's host, and `name` gives its port */
    SOURCE_PMI,       /* the launcher's store has the address */
    SOURCE_PMIX
};

struct source_options {
    enum source_kind kind;
    int rank, size;
    /* This many contexts of this process came from the same launch before this one. The launcher's
     * store serves the first, and the others find rank 0 by discovery on the same host. */
    int ordinal;
    char root[CONVENE_ADDRESS_MAX]; /* a list of host:port; discovery ignores the ports */
    uint64_t name;                  /* is the same on all members of this context's job */
    unsigned char secret[KEY_SIZE]; /* is the same on all members, and authenticates discovery */
    const char *secret_advice;      /* is shown to a member whose secret differs from rank 0's */
    bool store_reconnects;   /* MPI_Init can still connect to the launcher after a finalize */
    bool is_local;           /* all members reach rank 0 by loopback */
    bool loopback_only;      /* the job has no key */
    struct port_range ports; /* is zeros unless the setting limits the ports */
    int64_t timeout;         /* bounds an exchange that source_start has to complete */
};

struct source;

/* The loop calls this once, with either an error or the address and the key. A job that has a key
 * of its own ignores this one. The callback may close the source. */
typedef void source_fn(void *arg, const char *root, const unsigned char *key,
                       const convene_error *error);

/* Waits for the other members only if an MPI library may need the launcher's connection next.
 * The options are copied. */
int source_start(struct loop *loop, const struct source_options *options, const char *own_address,
                 source_fn *done, void *arg, struct source **source, convene_error *error);
/* Returns false if MPI_Finalize has closed the connection to the launcher before a source used
 * it. */
bool source_can_use_store(void);
/* Returns what the source waits for, as a sentence for a failure report, or NULL once it is
 * done. */
const char *source_obstacle(const struct source *source);
/* Tells whether the other tasks still need this one in the launcher's barrier. The launcher would
 * take its exit for a failure. It accepts NULL. */
bool source_is_needed(const struct source *source);
/* Rank 0 may have to answer others after its callback, so close the source only once all have
 * joined. It accepts NULL. */
void source_close(struct source *source);

#endif
