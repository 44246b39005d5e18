/* The files of the PMI server share this. server.c has the public calls, world.c the jobs, task.c a
 * task's connection, and pmi1.c and pmi2.c the commands. exchange.c has the store, the fence and
 * the ring, and absence.c finds the tasks that those lack. request.c serves what needs another
 * member or the host. */
#ifndef PMI_SERVER_H
#define PMI_SERVER_H

#include <convene/pmi.h>

#include "base/error.h"
#include "pmi/dictionary.h"
#include "pmi/layout.h"
#include "pmi/mapping.h"
#include "pmi/names.h"
#include "pmi/spawn.h"
#include "pmi/wire.h"

enum { PMI_KEY_MAX = 64, PMI_VALUE_MAX = 1024, PMI_THREAD_MAX = 32 };

#define PMI_MAPPING_KEY "PMI_process_mapping"

enum pmi_collective { PMI_NO_COLLECTIVE, PMI_FENCE, PMI_RING };

enum pmi_pending {
    PMI_NO_REQUEST,
    PMI_PUBLISH,
    PMI_UNPUBLISH,
    PMI_LOOKUP,
    PMI_FOREIGN_GET,
    PMI_SPAWN
};

struct pmi_task {
    convene_pmi *server;
    struct pmi_world *world;
    int number; /* is what the host calls it: its world's `first` plus its rank */
    int program;
    int fd;      /* is -1 before the attach, and once the task is gone */
    int version; /* is 0 before init and after finalize */

    char *input;
    size_t input_size;
    struct writer output; /* while it holds a backlog, nothing is read */
    size_t written;

    struct pmi_spawn_draft draft;
    long spawns, spawns_so_far;

    /* The replies to these requests are held. Each keeps the "thrid" that PMI-2 echoes. */
    convene_op *op; /* runs `pending`, unless that is a spawn */
    int asked;      /* the member that `op` calls */
    enum pmi_pending pending;
    char *left, *right; /* its values for the ring */
    char pending_thread[PMI_THREAD_MAX + 1];
    bool entered; /* it has entered its world's fence or ring */
    char entered_thread[PMI_THREAD_MAX + 1];
    bool wants_attribute;
    char attribute[PMI_KEY_MAX + 1], attribute_thread[PMI_THREAD_MAX + 1];

    bool gone;     /* it cannot come back */
    bool reported; /* the host knows that it failed or aborted */
    bool backlogged;
    bool in_spawn; /* it is sending a PMI-1 spawn, which takes many lines */
};

/* A world is the first job, or one that was spawned. */
struct pmi_world {
    convene_pmi *server;
    const struct pmi_world *parent; /* is NULL unless it was spawned */
    char name[PMI_NAME_MAX + 1];
    char mapping[PMI_MAPPING_MAX]; /* is "" if it does not fit */
    int first, size;
    int keeper; /* the member of the server's group that serves rank 0 */
    /* This has the members that serve its tasks; is NULL unless this member does. */
    convene_group *group;
    const int *members; /* gives each rank's member in `group` */

    struct dictionary *store, *attributes;
    struct writer fresh; /* this node's puts since its latest fence began */

    /* The local wait runs from the first local task's entry to the last one's. Then `op` runs, and
     * lets all tasks go. If it fails, `question` finds the missing tasks. The others then stay in,
     * so that the host's message is the only one. */
    enum pmi_collective collective;
    int entered;
    convene_op *local_wait, *op, *question;
    convene_request *local_wait_request;
    uint64_t local_waits;
    bool has_failed;

    int count;
    struct pmi_task tasks[]; /* this node's, by rank */
};

struct convene_pmi {
    struct pool *pool;
    convene_group *group;
    convene_pmi_job job; /* of its pointers, only the callbacks and `arg` are still valid */
    bool has_user;
    uid_t user;
    int epoll;
    int depth;   /* counts the calls that may notify; a close waits for it to be 0 */
    bool closed; /* nobody is notified any more */
    struct pmi_names names;
    struct pmi_world **worlds; /* by their `first` */
    int world_count;
};

typedef void pmi_command_fn(struct pmi_task *task, const struct pmi_request *request);

struct pmi_command {
    const char *name;
    pmi_command_fn *serve;
};

/* The table ends with a row of NULL. */
static inline pmi_command_fn *pmi_command_find(const struct pmi_command *table, const char *name) {
    while (table->name && strcmp(table->name, name) != 0) table++;
    return table->serve;
}

/* These are in server.c. Code that may notify runs between a hold and a release. */
void pmi_hold(convene_pmi *server);
void pmi_release(convene_pmi *server);
void pmi_notify(convene_pmi *server, convene_pmi_event event, int rank, int code,
                const char *message);

static inline void pmi_fail(struct pmi_world *world, int status, const char *message) {
    world->has_failed = true;
    pmi_notify(world->server, CONVENE_PMI_FAILED, -1, status, message);
}

/* world.c */
/* Appends a world to the server's. `spawn` is NULL for the first. */
int pmi_world_open(convene_pmi *server, const char *name, const struct pmi_layout *layout,
                   const convene_pmi_spawn *spawn, convene_error *error);
void pmi_world_close(struct pmi_world *world);
/* Each returns NULL if there is none. */
struct pmi_world *pmi_world_of(const convene_pmi *server, int number);
struct pmi_world *pmi_world_named(const convene_pmi *server, const char *name);
struct pmi_task *pmi_task_find(const convene_pmi *server, int number);

static inline bool pmi_task_is_awaited(const struct pmi_task *task) {
    return task->world->entered > 0 && !task->entered;
}

/* task.c */
/* Reads once and serves. Returns whether there was something to read. */
bool pmi_task_read(struct pmi_task *task);
void pmi_task_flush(struct pmi_task *task);
/* Keeps the task's buffers, since a request may point into them. */
void pmi_task_hang_up(struct pmi_task *task);
/* Hangs up, and tells the host if the task was still needed. */
void pmi_task_lose(struct pmi_task *task);
/* Tells the host if the task is gone while a collective waits for it. */
void pmi_report_if_missed(struct pmi_task *task);
void pmi_task_reject(struct pmi_task *task, const char *format, ...) PRINTF_LIKE(2);
void pmi_task_abort(struct pmi_task *task, int code, const char *message);
void pmi_task_finalize(struct pmi_task *task);

/* These are in pmi1.c and pmi2.c. The first also serves the init line of both versions. */
bool pmi1_serve_spawn(struct pmi_task *task, char *line, size_t length);
void pmi1_serve(struct pmi_task *task, const char *command, const struct pmi_request *request);
void pmi1_end_fence(struct pmi_task *task);
/* Each ends `pending`. `value` is what a lookup or a get found, or the name of a spawned job. */
void pmi1_end_request(struct pmi_task *task, const char *refusal, const char *value);
void pmi2_end_request(struct pmi_task *task, const char *refusal, const char *value);
bool pmi2_serve_spawn(struct pmi_task *task, char *frame, size_t length);
void pmi2_serve(struct pmi_task *task, const char *command, const struct pmi_request *request);
void pmi2_end_fence(struct pmi_task *task);
void pmi2_end_ring(struct pmi_task *task, int64_t position, const char *left, const char *right);

/* These are in exchange.c. The two puts return NULL, or why they refuse. */
const char *pmi_put(struct pmi_world *world, const char *key, const char *value);
const char *pmi_put_attribute(struct pmi_world *world, const char *key, const char *value);
const char *pmi_get(const struct pmi_world *world, const char *key);
void pmi_enter(struct pmi_task *task, enum pmi_collective collective);

/* These are in request.c. Each of the first three sets `pending`, or rejects the task. */
void pmi_request_name(struct pmi_task *task, enum pmi_pending verb, const char *name,
                      const char *port);
void pmi_request_get(struct pmi_task *task, const struct pmi_world *world, const char *key);
/* Sends the task's draft to the host. */
void pmi_request_spawn(struct pmi_task *task);
int pmi_requests_open(convene_pmi *server);
void pmi_requests_close(convene_pmi *server);

/* absence.c */
int absence_open(struct pmi_world *world);
void absence_close(struct pmi_world *world);
int absence_begin_local_wait(struct pmi_world *world);
void absence_end_local_wait(struct pmi_world *world);
/* Tells the host, now or soon, that `op` has failed and which tasks were missing. */
void absence_explain(struct pmi_world *world);
/* Tells the host of a failure with no task to blame. */
void absence_fail(struct pmi_world *world, int status, const char *cause);

#endif
