/* A PMI-1 and PMI-2 server for a resource manager to embed: convene_pmi_open(3).
 * One member serves all the tasks of its node. The thread that owns the context owns the server. */
#ifndef CONVENE_PMI_H
#define CONVENE_PMI_H

#include <convene.h>
#include <convene/platform.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convene_pmi convene_pmi;

/* After ABORT and those below it the job cannot go on, and the host ends it. */
typedef enum {
    CONVENE_PMI_INIT = 0,      /* the task began to use PMI */
    CONVENE_PMI_FINALIZE = 1,  /* the task is done with PMI, and may exit */
    CONVENE_PMI_WAITING = 2,   /* the task is the first of this node in a fence or a ring */
    CONVENE_PMI_ABORT = 3,     /* the task asks to end the job; `code` is its exit status */
    CONVENE_PMI_LOST = 4,      /* the task went without finalize, or while others wait for it */
    CONVENE_PMI_MALFORMED = 5, /* the task broke the protocol, and was hung up on */
    CONVENE_PMI_FAILED = 6     /* a fence or the server failed; no rank; `code` is the status */
} convene_pmi_event;

/* Runs inside convene_pmi_progress, convene_pmi_detach or convene_progress. `rank` is a task's, or
 * -1. `message` is one printable line, perhaps empty, that does not repeat the rank. */
typedef void (*convene_pmi_notify_fn)(convene_pmi_event event, int rank, int code,
                                      const char *message, void *arg);

/* Copied by convene_pmi_open. `name`, `tasks` and `members` must be the same on every member. */
typedef struct {
    size_t size;        /* sizeof (convene_pmi_job) */
    const char *name;   /* unique to the job: 1 to 255 printable bytes, without ' ', '=' or ';' */
    int tasks;          /* in the whole job */
    const int *members; /* for each task, the group's rank that serves it; each serves some */
    convene_pmi_notify_fn notify;
    void *arg; /* for notify, allocate and release */

    /* The rest may be 0. */
    size_t memory_limit; /* past it, puts are refused; the default is 1 GiB */
    convene_allocate_fn allocate;
    convene_release_fn release;
} convene_pmi_job;

/* Local. Fences run on `group`, under its timeout; the host starts no collective of its own there,
 * and keeps it and its context until the close. */
int convene_pmi_open(convene_group *group, const convene_pmi_job *job, convene_pmi **server,
                     convene_error *error);
/* Hangs up on the tasks. Takes NULL, and may be called inside notify. */
void convene_pmi_close(convene_pmi *server);

/* On success the server owns `fd`, a stream socket. The task gets the other end, and the variables
 * PMI_FD, PMI_RANK and PMI_SIZE. */
int convene_pmi_attach(convene_pmi *server, int rank, int fd, convene_error *error);
/* The task has exited: serves what it still sent, such as an abort, and hangs up. */
int convene_pmi_detach(convene_pmi *server, int rank);

/* Poll the descriptor for reading, beside the context's; it is level-triggered. Progress never
 * blocks, and may start an operation: read convene_poll_timeout after it. */
int convene_pmi_fd(const convene_pmi *server);
int convene_pmi_progress(convene_pmi *server);

/* Whether other tasks of this node are in a fence or a ring that this one has not entered. */
bool convene_pmi_awaits(const convene_pmi *server, int rank);

#ifdef __cplusplus
}
#endif

#endif
