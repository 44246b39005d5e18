/* A PMI-1 and PMI-2 server for a resource manager to embed: convene_pmi_open(3).
 * One member serves all the tasks of its node. The thread that owns the context owns the server. */
#ifndef CONVENE_PMI_H
#define CONVENE_PMI_H

#include <convene.h>
#include <convene/platform.h>
#include <sys/types.h>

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
    CONVENE_PMI_MALFORMED = 5, /* the task broke the protocol, and its socket was closed */
    CONVENE_PMI_FAILED = 6     /* a fence or the server failed; no rank; `code` is the status */
} convene_pmi_event;

/* Runs inside convene_pmi_progress, convene_pmi_detach or convene_progress. `rank` is a task's, or
 * -1. `message` is one printable line, perhaps empty, that does not repeat the rank. */
typedef void (*convene_pmi_notify_fn)(convene_pmi_event event, int rank, int code,
                                      const char *message, void *arg);

/* A job's programs take consecutive ranks. All but `tasks` may be NULL, and lists end with NULL. */
typedef struct {
    int tasks;
    const char *const *command; /* the program and its arguments */
    const char *directory;      /* where its tasks start */
    const char *set;            /* a process set that its tasks belong to */

    /* Only a spawn uses the rest. */
    const char *hosts;            /* lists the hosts to choose from, with commas */
    const char *path;             /* lists the folders to search for the program, with colons */
    const char *const *variables; /* NAME=VALUE */
} convene_pmi_program;

typedef struct {
    uid_t uid;
    gid_t gid;
} convene_pmi_user;

/* A task asks for a new job: convene_pmi_add(3). The request is bytes, for the host to send to
 * every member, and lives until this returns. It runs where notify does. */
typedef void (*convene_pmi_spawn_fn)(const void *request, size_t size, void *arg);

/* convene_pmi_open copies this. `name`, `tasks`, `members`, `programs` and `universe` must be the
 * same on every member. */
typedef struct {
    size_t size;        /* sizeof (convene_pmi_job) */
    const char *name;   /* unique to the job: 1 to 255 printable bytes, without ' ', '=' or ';' */
    int tasks;          /* counts the tasks of the whole job */
    const int *members; /* for each task, the group's rank that serves it */
    convene_pmi_notify_fn notify;
    void *arg; /* is passed to every callback */

    /* The rest may be 0. */
    size_t memory_limit; /* puts are refused past it; the default is 1 GiB */
    convene_allocate_fn allocate;
    convene_release_fn release;
    const convene_pmi_program *programs; /* the default is one program */
    int program_count;
    int universe;                 /* how many tasks there is room for; the default is `tasks` */
    const convene_pmi_user *user; /* a request that another user wrote is MALFORMED */
    convene_pmi_spawn_fn spawn;   /* spawns are refused without it */
} convene_pmi_job;

/* This call is local. Fences run on `group`, under its timeout. The host starts no collective of
 * its own there, and keeps the group and its context until the close. */
int convene_pmi_open(convene_group *group, const convene_pmi_job *job, convene_pmi **server,
                     convene_error *error);
/* Closes the tasks' sockets. It accepts NULL, and may be called inside notify. */
void convene_pmi_close(convene_pmi *server);

/* On success the server owns `fd`, a stream socket. The task gets the other end, and the variables
 * PMI_FD, PMI_RANK and PMI_SIZE. */
int convene_pmi_attach(convene_pmi *server, int rank, int fd, convene_error *error);
/* Call this when the task has exited. It serves what the task still sent, such as an abort, and
 * closes the socket. */
int convene_pmi_detach(convene_pmi *server, int rank);

/* Poll the descriptor for reading, beside the context's; it is level-triggered. Progress never
 * blocks, and may start an operation: read convene_poll_timeout after it. */
int convene_pmi_fd(const convene_pmi *server);
int convene_pmi_progress(convene_pmi *server);

/* Tells whether other tasks of this node are in a fence or a ring that this one has not entered. */
bool convene_pmi_awaits(const convene_pmi *server, int rank);

/* Tells whether that NAME=VALUE gives a process its place in some job, as PMI_RANK and SLURM_PROCID
 * do. A task must not inherit such a variable from the host. */
bool convene_pmi_withholds(const char *variable);

/* This is a decoded request to spawn. Only convene_pmi_spawn_read makes one. */
typedef struct {
    int parent; /* the task that asked */
    int tasks;  /* counts the tasks of all programs */
    const convene_pmi_program *programs;
    int program_count;
} convene_pmi_spawn;

int convene_pmi_spawn_read(const void *request, size_t size, convene_pmi_spawn **spawn,
                           convene_error *error);
void convene_pmi_spawn_free(convene_pmi_spawn *spawn);
/* This call is local, and every member adds the same jobs in the same order. It returns the number
 * by which calls and events know the new job's rank 0, whose other tasks follow. The host gives
 * them PMI_SPAWNED=1. */
int convene_pmi_add(convene_pmi *server, const convene_pmi_spawn *spawn, const int *members,
                    convene_error *error);
/* Answers the parent: `first` is what convene_pmi_add returned, or negative if the job did not
 * start. It does nothing unless the parent asked this server. */
int convene_pmi_spawned(convene_pmi *server, const convene_pmi_spawn *spawn, int first);

#ifdef __cplusplus
}
#endif

#endif
