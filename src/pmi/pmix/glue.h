/* The parts of the PMIx host glue. Only upcall.c runs on libpmix's thread. Memory comes from
 * malloc, since it passes between that thread and the context's. */
#ifndef PMI_PMIX_GLUE_H
#define PMI_PMIX_GLUE_H

#include <convene/pmix.h>
#include <pmix_server.h>

#include "base/rankset.h"

/* A task's process may run one client after another. */
struct task {
    enum { TASK_ELSEWHERE, TASK_NEW, TASK_ATTACHED, TASK_DETACHED } process;
    enum { CLIENT_NONE, CLIENT_CONNECTED, CLIENT_LOST } client;
    int member;
};

struct convene_pmix {
    convene_group *group;
    pmix_nspace_t name;
    int task_count;
    struct task *tasks; /* by rank */
    int tasks_left;     /* of this member, those that were not detached */
    bool was_used;
    char *folder;
    char **variables; /* of the latest attach */
    convene_pmi_notify_fn notify;
    void *arg;

    struct party *parties;
    struct upcall *pending; /* those that wait for an operation */
    struct lookup *lookups; /* other members' requests that libpmix has yet to answer */
};

enum upcall_kind {
    UPCALL_CONNECTED,
    UPCALL_FINALIZED,
    UPCALL_ABORT,
    UPCALL_LOST,
    UPCALL_REFUSAL, /* to be answered with its status */
    UPCALL_FENCE,
    UPCALL_MODEX, /* a client wants a remote task's data */
    UPCALL_ANSWER /* libpmix has a local task's data for a lookup */
};

/* A copy of what libpmix asked for. It owns `ranks` and `data`. */
struct upcall {
    enum upcall_kind kind;
    int rank;
    int status;
    int *ranks; /* of a fence, sorted; none means the whole job */
    int count;
    int timeout; /* seconds; 0 unless the client gave one */
    char *data;
    size_t size;
    pmix_modex_cbfunc_t done; /* libpmix waits for one of these two, or for nothing */
    pmix_op_cbfunc_t done_plain;
    void *done_arg;

    struct lookup *lookup;
    struct party *party;
    convene_op *op;
    convene_pmix *server;
    struct upcall *prev, *next;
};

/* upcall.c */
extern pmix_server_module_t upcall_module;
/* False if this process has a server already. */
bool upcalls_open(convene_pmix *server);
void upcalls_listen_for_losses(void);
/* Serves those that have come. Returns false if the host closed the server meanwhile. */
bool upcalls_serve(void);
/* From now on upcalls are refused, and those queued are failed. */
void upcalls_close(void);
/* For PMIx_server_dmodex_request, with a lookup as its argument. */
void upcall_answer(pmix_status_t status, char *data, size_t size, void *lookup);
/* Answers libpmix if it waits, handing it `data`, and frees the upcall. */
void upcall_finish(struct upcall *upcall, pmix_status_t status, char *data, size_t size);

/* server.c. Takes over the upcall. */
void server_serve(convene_pmix *server, struct upcall *upcall);
/* Waits for the upcall's operation, which was started with that result. */
void server_await(convene_pmix *server, struct upcall *upcall, int status,
                  void (*done)(convene_op *op, void *upcall));
/* Fails the upcall, as its operation did. The server may be closed when it returns. */
void server_fail(struct upcall *upcall);

/* namespace.c */
pmix_status_t namespace_start_server(const convene_pmix_job *job, int member);
pmix_status_t namespace_register(const convene_pmix *server, const convene_pmix_job *job);

/* fence.c */
void fence_start(convene_pmix *server, struct upcall *upcall);
/* Adds those of a failed fence's tasks whose members are to blame. */
void fence_add_blamed(const struct upcall *upcall, struct rankset *tasks);
/* This member has no task left, so it fails the fences that others still start. */
void fence_desert(convene_pmix *server);
void fence_close(convene_pmix *server);

/* modex.c */
int modex_open(convene_pmix *server);
void modex_ask(convene_pmix *server, struct upcall *upcall);
void modex_answer(convene_pmix *server, struct upcall *upcall);
void modex_close(convene_pmix *server);

#endif
