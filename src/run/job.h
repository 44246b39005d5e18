/* The launcher sends this description of a job to every daemon. */
#ifndef RUN_JOB_H
#define RUN_JOB_H

#include "base/codec.h"
#include "run/binding.h"
#include "run/protocol.h"
#include "run/secret.h"

enum job_mpi {
    MPI_PMI = 1,
    MPI_PMIX = 2,
    MPI_BOTH = MPI_PMI | MPI_PMIX /* is the default */
};

/* A world is the tasks of one MPI_COMM_WORLD. The job's own has index 0, and the others were
 * spawned. A spawned task's number is used wherever a rank is, and its own rank counts from
 * `first`. */
struct world {
    int index, first, tasks;
};

/* An app is one of the job's programs. Its index is its tasks' MPI_APPNUM. */
struct app {
    int first, tasks;           /* its ranks follow those of the previous app */
    struct strings command;     /* the program and its arguments */
    struct strings environment; /* overrides the job's */
    char *directory;            /* is absolute, or "" for the job's */
    char *set;                  /* a process set of its tasks, or "" */
    struct world world;         /* is zeroed unless it was spawned */
};

enum { NO_COMPONENT = -1, TASK_NAME_SIZE = 320 };

/* A route says how a node is reached. */
struct route {
    char *login;   /* is the name for ssh or srun, or "" on the launcher's machine */
    int port;      /* for ssh; 0 unless given */
    int component; /* of a heterogeneous Slurm allocation */
};

struct job {
    int tasks;
    int spawned;          /* counts further tasks, which follow in `node_of` and `apps` */
    int universe;         /* MPI_UNIVERSE_SIZE */
    struct strings hosts; /* a different name for each node */
    int spare_nodes;      /* counts the last nodes, which have only spawned tasks */
    struct route *routes; /* by node */
    int *slots;           /* by node; only the launcher has them */
    int *node_of;         /* by rank; rank 0 is on node 0 */
    struct app *apps;
    int app_count;
    struct strings environment; /* overrides the daemon's own */
    char *name;
    char *directory; /* "" leaves the tasks where the daemon is */
    char *root_host; /* how the others reach node 0; "" means by any of its addresses */
    /* This is how long the daemons may take to answer, and then to reach each other. */
    int64_t start_timeout;
    unsigned mpi;
    struct binding binding;
    bool one_machine;
    bool terminal; /* the launcher's standard output is a terminal */

    bool by_slurm;
    struct strings ssh;
    int ssh_fanout;
    char *remote_program;

    /* A description that leaves the machine has the launcher's public key in place of the keys. */
    char *key;      /* the daemons' own secret */
    char *task_key; /* is "" if the tasks have a key file */
    unsigned char public_key[KEY_SIZE];
};

/* These say where the daemons' rank 0, the tasks' rank 0 and the store of torch.distributed
 * listen. */
struct roots {
    char daemons[CONVENE_ADDRESS_MAX];
    char tasks[CONVENE_ADDRESS_MAX];
    char torch[CONVENE_ADDRESS_MAX];
};

void job_encode(const struct job *job, struct writer *writer);
/* Waits for the frame DOWN_JOB on `fd`, decodes it and returns it. Exits if there is none. */
struct frame job_receive(struct job *job, struct queue *inbox, int fd);
/* These encode and decode only the two keys. */
void job_encode_keys(const struct job *job, struct writer *writer);
bool job_decode_keys(struct job *job, struct reader *reader);
/* Returns the index of the program that a rank runs. */
int job_app_of(const struct job *job, int rank);
struct world job_world_of(const struct job *job, int rank);
int job_count_on(const struct job *job, struct world world, int node);
/* Writes a text such as "rank 2 on node7" or "rank 0 of spawned job 1 on node7". Returns `name`. */
const char *job_name_task(const struct job *job, int rank, char name[TASK_NAME_SIZE]);

#endif
