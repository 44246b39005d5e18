/* A source has up to two stages: the exchange through the launcher's store, and discovery.
 *
 * A process has one connection to its launcher, so the exchange belongs to the process and runs
 * once. Every context that needs its result advances it from a timer. */
#include "bootstrap/source.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/codec.h"
#include "base/util.h"
#include "bootstrap/discovery.h"
#include "bootstrap/exchange.h"
#include "bootstrap/host_mpi.h"
#include "bootstrap/pmi_client.h"

#define BARRIER_OBSTACLE "not every task has reached the launcher's barrier"

struct source {
    struct loop *loop;
    struct source_options options;
    source_fn *done; /* is NULL once it has been called */
    void *arg;
    struct timer timer;
    int64_t started_at;
    struct discovery *discovery;
    char own_address[CONVENE_ADDRESS_MAX];
};

static struct {
    pthread_mutex_t lock;
    pid_t owner; /* is 0 until the exchange has begun; a forked child does not own it */
    bool is_released;
    struct exchange exchange;
    struct pmi_client pmi;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void finalize_store(void) {
    if (process.owner == getpid()) process.exchange.store->finalize(process.exchange.self);
}

/* Finalizes early, since a launcher then does not end the job when this task dies. But most
 * launchers serve no MPI_Init after that, so where one may follow, the finalize waits for the exit.
 * After a failure nothing is finalized, so that the launcher does not leave the other tasks
 * waiting. */
static void release_store(const struct source_options *options) {
    process.is_released = true;
    if (options->store_reconnects || !host_mpi_is_possible() || host_mpi_is_initialized() ||
        atexit(finalize_store) != 0)
        finalize_store();
}

static int begin_exchange(struct source *source, convene_error *error) {
    const struct source_options *options = &source->options;
    const struct launcher_store *store = &pmi_store;
    if (options->kind == SOURCE_PMIX) {
        int status = pmix_store_load(&store, error);
        if (status != CONVENE_OK) return status;
    }
    unsigned char random[EXCHANGE_RANDOM_SIZE];
    loop_random(source->loop, random, sizeof random);
    process.owner = getpid();
    exchange_begin(&process.exchange, store, &process.pmi, options->rank, options->size,
                   source->own_address, random);
    explicit_bzero(random, sizeof random);
    return CONVENE_OK;
}

/* On success the options hold rank 0's address and the secret. */
static int advance_exchange(struct source *source, convene_error *error) {
    pthread_mutex_lock(&process.lock);
    int status = process.owner ? CONVENE_OK : begin_exchange(source, error);
    if (status == CONVENE_OK) status = exchange_advance(&process.exchange, error);
    if (status == CONVENE_OK) {
        memcpy(source->options.root, process.exchange.root, sizeof source->options.root);
        memcpy(source->options.secret, process.exchange.secret, KEY_SIZE);
        if (!process.is_released) release_store(&source->options);
    }
    pthread_mutex_unlock(&process.lock);
    return status;
}

bool source_can_use_store(void) {
    pthread_mutex_lock(&process.lock);
    bool is_done = process.is_released;
    pthread_mutex_unlock(&process.lock);
    return is_done || !host_mpi_is_finalized();
}

/* Polling adds at most an eighth to the wait. */
static int64_t pause_after(int64_t waited) {
    return MIN(MAX(waited / 8, 200 * MICROSECOND), 20 * MILLISECOND);
}

/* Blocks until the exchange is over. Otherwise MPI could read its replies, or enter its barrier. */
static int complete_exchange(struct source *source, convene_error *error) {
    for (int64_t waited = 0; waited < source->options.timeout; waited += pause_after(waited)) {
        int status = advance_exchange(source, error);
        if (status != CONVENE_EPENDING) return status;
        nanosleep(&(struct timespec){.tv_nsec = pause_after(waited)}, NULL);
    }
    return error_set(error, CONVENE_ETIMEDOUT,
                     BARRIER_OBSTACLE "; each must call convene_open, and MPI_Init if at all, in "
                                      "the same order");
}

/* The callback gets copies, since it may close the source. */
static void deliver(void *arg, const char *root, const unsigned char *key,
                    const convene_error *error) {
    struct source *source = arg;
    source_fn *done = source->done;
    char own_root[CONVENE_ADDRESS_MAX];
    unsigned char own_key[KEY_SIZE];
    source->done = NULL;
    if (error) {
        done(source->arg, NULL, NULL, error);
        return;
    }
    snprintf(own_root, sizeof own_root, "%s", root);
    memcpy(own_key, key, KEY_SIZE);
    done(source->arg, own_root, own_key, NULL);
    explicit_bzero(own_key, sizeof own_key);
}

static int discover(struct source *source, convene_error *error) {
    return discovery_start(source->loop, &source->options, source->own_address, deliver, source,
                           &source->discovery, error);
}

/* A launcher may give no job name, so the secret also goes into the choice of ports. */
static int discover_after_exchange(struct source *source, convene_error *error) {
    unsigned char digest[KEY_SIZE];
    if (!hmac_sha256(digest, source->options.secret, "name", 4)) return error_no_memory(error);
    source->options.name = hash_mix(source->options.name, load64(digest));
    return discover(source, error);
}

static void on_timer(struct timer *timer) {
    struct source *source = CONTAINER_OF(timer, struct source, timer);
    const struct source_options *options = &source->options;
    convene_error error;
    int status = options->kind == SOURCE_ID ? CONVENE_OK : advance_exchange(source, &error);
    if (status == CONVENE_EPENDING) {
        loop_after(source->loop, timer, pause_after(source->loop->now - source->started_at));
    } else if (status == CONVENE_OK && options->ordinal == 0) {
        deliver(source, options->rank ? options->root : source->own_address, options->secret, NULL);
    } else if (status != CONVENE_OK || discover_after_exchange(source, &error) != CONVENE_OK) {
        deliver(source, NULL, NULL, &error);
    }
}

static int begin(struct source *source, convene_error *error) {
    enum source_kind kind = source->options.kind;
    if (kind == SOURCE_DISCOVERY) return discover(source, error);
    loop_after(source->loop, &source->timer, 0);
    if (kind == SOURCE_ID) return CONVENE_OK;
    int status = (host_mpi_is_possible() ? complete_exchange : advance_exchange)(source, error);
    return status == CONVENE_EPENDING ? CONVENE_OK : status;
}

int source_start(struct loop *loop, const struct source_options *options, const char *own_address,
                 source_fn *done, void *arg, struct source **source, convene_error *error) {
    *source = NULL;
    if (strlen(own_address) >= CONVENE_ADDRESS_MAX)
        return error_set(error, CONVENE_ELIMIT, "this member's address is too long");
    struct source *made = pool_alloc(loop->pool, sizeof *made);
    if (!made) return error_no_memory(error);
    *made = (struct source){loop, *options, done, arg, {.fire = on_timer}, .started_at = loop->now};
    memcpy(made->own_address, own_address, strlen(own_address));
    int status = begin(made, error);
    loop_tick(loop);
    if (status == CONVENE_OK)
        *source = made;
    else
        source_close(made);
    return status;
}

const char *source_obstacle(const struct source *source) {
    if (!source || !source->done || source->options.kind == SOURCE_ID) return NULL;
    return source->discovery ? discovery_obstacle(source->discovery) : BARRIER_OBSTACLE;
}

bool source_is_needed(const struct source *source) {
    return source_obstacle(source) && !source->discovery;
}

void source_close(struct source *source) {
    if (!source) return;
    timer_stop(&source->timer);
    discovery_close(source->discovery);
    explicit_bzero(source->options.secret, KEY_SIZE);
    pool_free(source);
}
