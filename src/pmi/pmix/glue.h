/* The files of libconvene-pmix share this. server.c has the public calls, jobs.c has the tasks,
 * child.c starts convene-pmixd, and channel.c carries its messages. collective.c and relay.c run
 * the operations that those messages ask for. */
#ifndef PMI_PMIX_GLUE_H
#define PMI_PMIX_GLUE_H

#include <convene/pmix.h>

#include "pmi/layout.h"
#include "pmi/names.h"
#include "pmi/pmix/channel.h"

/* A server has at most this many parties, and this many actions. */
enum { GLUE_KEPT_MAX = 65536 };

/* A task's process may run one client after another. */
struct task {
    enum { TASK_ELSEWHERE, TASK_NEW, TASK_ATTACHED, TASK_DETACHED } process;
    enum { CLIENT_NONE, CLIENT_CONNECTED, CLIENT_LOST } client;
    int member;
    int job, rank;
    bool has_names; /* it has names that end with it, or a lookup that waits */
};

struct convene_pmix {
    struct pool *pool;
    convene_group *group;
    convene_pmix_job job; /* of its pointers, only the callbacks and `arg` are still valid */
    char name[PMI_NAME_MAX + 1];
    int depth;   /* counts the calls that go on after a callback; a close waits for it to be 0 */
    bool closed; /* nobody is notified any more */

    struct task *tasks; /* by number */
    int task_count, job_count;
    struct rankset gone; /* are this member's tasks that were detached or lost */

    pid_t child;
    struct channel channel;
    struct waker *waker;
    char **variables; /* the first two tell the latest attached task's job and rank */
    char namespace_variable[PMI_NAME_MAX + 32], rank_variable[32];

    struct pmi_names names;
    struct party *parties;
    struct action *actions;
    int action_count;
    struct visit *visits; /* other members' requests that convene-pmixd has yet to answer */
    uint64_t visit_count;
};

/* An action is an operation that convene-pmixd waits for. */
struct action {
    convene_pmix *server;
    uint64_t ticket;
    convene_op *op;
    int seconds;         /* the client's timeout, or 0 */
    struct party *party; /* is set for a collective */
    uint64_t round;      /* numbers the collective within its party */
    int task;            /* a call wants this task's data, or it is -1 */
    int member;          /* this member's reply answers a call */
    struct action *prev, *next;
};

/* action.c */
void glue_tell(convene_pmix *server, convene_pmi_event event, int task, int code, const void *text,
               size_t size);
void glue_answer(convene_pmix *server, uint64_t ticket, enum outcome outcome, int number,
                 const void *data, size_t size);
/* If there is no room, it sends an answer that says so and returns NULL. */
struct action *action_new(convene_pmix *server, uint64_t ticket, int seconds);
/* Waits for the action's operation. */
void action_await(struct action *action, void (*done)(convene_op *op, void *action));
/* Answers, and frees the action and `blamed`. It also tells the host, unless the client's own
 * deadline caused the failure. The server may be closed when it returns. */
void action_fail(struct action *action, int status, const char *what, struct rankset *blamed);
void action_free(struct action *action);

/* jobs.c */
/* Appends the tasks, and tells convene-pmixd. Returns the first one's number. */
int jobs_add(convene_pmix *server, const struct pmi_layout *layout, int parent,
             const convene_pmix_binding *bindings, convene_error *error);
void jobs_set_variables(convene_pmix *server, const struct task *task);

/* child.c */
/* Starts the child and sends it the setup. The caller then adds the first job, and calls
 * child_await. */
int child_start(convene_pmix *server, const convene_pmix_job *job, convene_error *error);
int child_await(convene_pmix *server, const char *folder, convene_error *error);
void child_end(convene_pmix *server);

/* These are in collective.c. Here and below, false means that the message is malformed. */
int collectives_open(convene_pmix *server);
bool collective_start(convene_pmix *server, const struct message *message, struct reader data);
void collective_on_slow(convene_pmix *server, uint64_t ticket);
void collectives_on_gone(convene_pmix *server);
void collectives_close(convene_pmix *server);

/* relay.c */
int relay_open(convene_pmix *server);
bool relay_call(convene_pmix *server, const struct message *message, struct reader data);
bool relay_name(convene_pmix *server, const struct message *message, struct reader data);
void relay_reply(convene_pmix *server, const struct message *message, struct reader data);
void relay_forget_names(convene_pmix *server, int task);
void relay_close(convene_pmix *server);

#endif
