/* A job, as the launcher describes it to every daemon. */
#ifndef RUN_JOB_H
#define RUN_JOB_H

#include "base/codec.h"
#include "run/binding.h"
#include "run/protocol.h"
#include "run/secret.h"

enum job_mpi {
    MPI_PMI = 1,
    MPI_PMIX = 2,
    MPI_BOTH = MPI_PMI | MPI_PMIX /* nothing was asked for */
};

/* The tasks of one MPI_COMM_WORLD: the job's own, with index 0, or a spawned job's. A spawned
 * task's number stands wherever a rank does, and its own rank counts from `first`. */
struct world {
    int index, first, tasks;
};

/* One of the job's programs. Its index is its tasks' MPI_APPNUM. */
struct app {
    int first, tasks;           /* its ranks, which follow those of the one before */
    struct strings command;     /* the program and its arguments */
    struct strings environment; /* laid over the job's */
    char *directory;            /* absolute, or "" for the job's */
    char *set;                  /* a process set of its tasks, or "" */
    struct world world;         /* zeroed unless it was spawned */
};

enum { NO_COMPONENT = -1, TASK_NAME_SIZE = 320 };

/* How a node is reached. */
struct route {
    char *login;   /* the name that ssh or srun is given; "" on the launcher's machine */
    int port;      /* for ssh; 0 unless given */
    int component; /* of a heterogeneous Slurm allocation */
};

struct job {
    int tasks;
    int spawned;          /* more tasks, which follow in `node_of` and `apps` */
    int universe;         /* MPI_UNIVERSE_SIZE */
    struct strings hosts; /* a different name for each node */
    int spare_nodes;      /* the last ones, which have only spawned tasks */
    struct route *routes; /* by node */
    int *slots;           /* by node; only the launcher has them */
    int *node_of;         /* by rank; rank 0 is on node 0 */
    struct app *apps;
    int app_count;
    struct strings environment; /* laid over the daemon's own */
    char *name;
    char *directory;       /* "" leaves the tasks where the daemon is */
    char *root_host;       /* how the others reach node 0; "" means by any of its addresses */
    int64_t start_timeout; /* for the daemons to answer, and then to meet */
    unsigned mpi;
    struct binding binding;
    bool one_machine;
    bool terminal; /* the launcher's standard output is one */

    bool by_slurm;
    struct strings ssh;
    int ssh_fanout;
    char *remote_program;

    /* A description that leaves the machine has the launcher's public key in place of the keys. */
    char *key;      /* the daemons' own secret */
    char *task_key; /* "" where the tasks have a key file */
    unsigned char public_key[KEY_SIZE];
};

/* Where the daemons' rank 0 listens, the tasks', and the store of torch.distributed. */
struct roots {
    char daemons[CONVENE_ADDRESS_MAX];
    char tasks[CONVENE_ADDRESS_MAX];
    char torch[CONVENE_ADDRESS_MAX];
};

void job_encode(const struct job *job, struct writer *writer);
/* Waits for the frame DOWN_JOB on `fd`, decodes it and returns it. Exits if there is none. */
struct frame job_receive(struct job *job, struct queue *inbox, int fd);
/* The two keys alone. */
void job_encode_keys(const struct job *job, struct writer *writer);
bool job_decode_keys(struct job *job, struct reader *reader);
/* The index of the program that a rank runs. */
int job_app_of(const struct job *job, int rank);
struct world job_world_of(const struct job *job, int rank);
int job_count_on(const struct job *job, struct world world, int node);
/* As in "rank 2 on node7" or "rank 0 of spawned job 1 on node7". Returns `name`. */
const char *job_name_task(const struct job *job, int rank, char name[TASK_NAME_SIZE]);

#endif
