/* convene: collective communication from inside someone else's program. See convene(7).
 *
 * An int result is CONVENE_OK or a negative CONVENE_E..., unless it is plainly a number.
 * One thread at a time owns a context, with its groups and operations, unless its setting
 * `progress` is `thread`. */
#ifndef CONVENE_H
#define CONVENE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONVENE_VERSION_MAJOR 2
#define CONVENE_VERSION_MINOR 0
#define CONVENE_VERSION_PATCH 0
#define CONVENE_VERSION "2.0.0"

#define CONVENE_MEMBERS_MAX 16777216
#define CONVENE_ID_SIZE 128

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convene_config convene_config;
typedef struct convene_context convene_context;
typedef struct convene_group convene_group;
typedef struct convene_op convene_op;

/* The numbers of every enumeration in these headers are fixed. Later releases may add more. */
enum {
    CONVENE_OK = 0,
    CONVENE_EPENDING = -1,      /* the operation has not ended */
    CONVENE_EINVAL = -2,        /* a wrong argument or setting */
    CONVENE_ENOMEM = -3,        /* an allocation failed */
    CONVENE_ESYSTEM = -4,       /* a system call or a transport failed here */
    CONVENE_ETIMEDOUT = -5,     /* the deadline passed; the fates say who was absent */
    CONVENE_EPEER = -6,         /* a member that was needed died or left */
    CONVENE_EMISMATCH = -7,     /* members made different calls, or have different settings */
    CONVENE_ECANCELED = -8,     /* some member gave the operation up */
    CONVENE_EABORTED = -9,      /* some member aborted the group */
    CONVENE_ECLOSED = -10,      /* the context is shut down */
    CONVENE_EREFUSED = -11,     /* the job does not admit this member */
    CONVENE_EPROTOCOL = -12,    /* a peer sent something malformed */
    CONVENE_ECALLBACK = -13,    /* a callback waited or made progress */
    CONVENE_ELIMIT = -14,       /* a limit in the manual was exceeded */
    CONVENE_ENOTFOUND = -15,    /* no such key, reply or address */
    CONVENE_EUNSUPPORTED = -16, /* left out of this build, or not offered */
    CONVENE_EQUORUM = -17       /* too few members took part in a shrink */
};

typedef enum {
    CONVENE_PRESENT = 0,     /* not to blame */
    CONVENE_UNSEEN = 1,      /* never joined */
    CONVENE_LATE = 2,        /* can be reached, but has not made the call */
    CONVENE_UNREACHABLE = 3, /* gives no answer */
    CONVENE_DEAD = 4,        /* joined, and ended without a close */
    CONVENE_LEFT = 5,        /* closed while it was still needed */
    CONVENE_MISMATCHED = 6,  /* made another call than most did, or has other settings */
    CONVENE_UNKNOWN = 7      /* is silent, and the transport cannot tell why */
} convene_fate;

/* Every call that takes a convene_error also accepts NULL. */
typedef struct {
    int status;
    char text[1020];
} convene_error;

const char *convene_version(void);
const char *convene_strerror(int status);
const char *convene_fate_name(convene_fate fate);

/* Settings: convene-settings(7). */
convene_config *convene_config_new(void);
int convene_config_set(convene_config *config, const char *key, const char *value,
                       convene_error *error);
int convene_config_from_env(convene_config *config, convene_error *error);
void convene_config_free(convene_config *config);
/* These return the key and a line of help for the index-th setting, or NULL past the last. */
const char *convene_setting_name(int index);
const char *convene_setting_help(int index);

/* Contexts. Open starts wire-up and returns; a NULL config reads the environment. */
int convene_open(const convene_config *config, convene_context **context, convene_error *error);
int convene_shutdown(convene_context *context, convene_op **op);
void convene_close(convene_context *context);
/* Returns where this member listens, with the port that was really bound. */
const char *convene_address(const convene_context *context);
/* Gives the text that the other members need for their setting `id`. It holds the job's key. */
int convene_id(const convene_context *context, char id[CONVENE_ID_SIZE]);
/* Returns why the latest call on this context, its groups or its operations was refused. */
const char *convene_last_error(const convene_context *context);

/* A host polls the descriptor for reading, for at most the timeout in ms (-1 is no limit), and then
 * makes progress. */
int convene_fd(const convene_context *context);
int convene_poll_timeout(const convene_context *context);
int convene_progress(convene_context *context);
/* Runs `work` inside a later convene_progress. Any thread may call this. */
int convene_post(convene_context *context, void (*work)(void *arg), void *arg);

/* Groups. Making a group is local. Its parent, its members and its tag identify it. */
convene_group *convene_world(convene_context *context);
int convene_subgroup(convene_group *parent, const char *ranks, uint32_t tag, convene_group **group);
int convene_subgroup_of(convene_group *parent, const int *ranks, int count, uint32_t tag,
                        convene_group **group);
/* This takes a name such as "job.1234.0" in place of the tag. */
int convene_subgroup_named(convene_group *parent, const char *name, const int *ranks, int count,
                           convene_group **group);
/* Sets `algorithm`, `fanout` or `timeout` for the operations that start from now on. */
int convene_group_set(convene_group *group, const char *key, const char *value,
                      convene_error *error);
void convene_group_free(convene_group *group);
convene_context *convene_group_context(const convene_group *group);
int convene_world_rank(const convene_group *group, int rank);
int convene_group_rank(const convene_group *group, int world_rank);
int convene_rank(const convene_group *group);
int convene_size(const convene_group *group);

typedef enum {
    CONVENE_INT8 = 0,
    CONVENE_UINT8 = 1,
    CONVENE_INT16 = 2,
    CONVENE_UINT16 = 3,
    CONVENE_INT32 = 4,
    CONVENE_UINT32 = 5,
    CONVENE_INT64 = 6,
    CONVENE_UINT64 = 7,
    CONVENE_FLOAT = 8,
    CONVENE_DOUBLE = 9
} convene_type;

typedef enum {
    CONVENE_SUM = 0,
    CONVENE_PRODUCT = 1,
    CONVENE_MIN = 2,
    CONVENE_MAX = 3,
    CONVENE_BIT_AND = 4, /* this one and the rest are for integers */
    CONVENE_BIT_OR = 5,
    CONVENE_BIT_XOR = 6,
    CONVENE_LOGICAL_AND = 7,
    CONVENE_LOGICAL_OR = 8
} convene_reduction;

/* Sets `left` to left combined with right. It must be associative. `left` is from the lower
 * ranks. */
typedef void (*convene_combine_fn)(void *left, const void *right, size_t size, void *arg);

/* Collectives. Each starts an operation and returns. The caller may then reuse its input. */
int convene_barrier(convene_group *group, convene_op **op);
int convene_bcast(convene_group *group, int root, const void *data, size_t size, convene_op **op);
int convene_gather(convene_group *group, int root, const void *data, size_t size, convene_op **op);
/* The root gives a block and a size for each rank; the others' arrays are not read. */
int convene_scatter(convene_group *group, int root, const void *const *blocks, const size_t *sizes,
                    convene_op **op);
int convene_allgather(convene_group *group, const void *data, size_t size, convene_op **op);
int convene_allreduce(convene_group *group, const void *data, size_t count, convene_type type,
                      convene_reduction reduction, convene_op **op);
int convene_allreduce_with(convene_group *group, const void *data, size_t size,
                           convene_combine_fn combine, void *arg, convene_op **op);
/* Every member gives a block and a size for each rank. convene_result gives the block from each. */
int convene_alltoall(convene_group *group, const void *const *blocks, const size_t *sizes,
                     convene_op **op);

/* These take equal sizes and the caller's buffers, which are lent until the operation ends or is
 * freed. `data` may lie in its place in the result. */
int convene_bcast_into(convene_group *group, int root, void *data, size_t size, convene_op **op);
int convene_allgather_into(convene_group *group, const void *data, void *all, size_t size,
                           convene_op **op);
int convene_allreduce_into(convene_group *group, const void *data, void *result, size_t count,
                           convene_type type, convene_reduction reduction, convene_op **op);

/* The members of one color or host form a group, ordered by key and then by rank, which
 * convene_op_group hands over. A negative color joins none. */
int convene_split(convene_group *group, int color, int key, convene_op **op);
int convene_split_by_host(convene_group *group, convene_op **op);
/* The survivors agree on a new group, which convene_op_group hands over. */
int convene_shrink(convene_group *group, convene_op **op);

/* Operations. */
int convene_wait(convene_op *op);
int convene_then(convene_op *op, void (*done)(convene_op *op, void *arg), void *arg);
int convene_op_set_timeout(convene_op *op, int64_t milliseconds);
int convene_cancel(convene_op *op);
int convene_op_status(const convene_op *op);
const char *convene_op_message(const convene_op *op);
convene_fate convene_op_fate(const convene_op *op, int rank);
convene_group *convene_op_group(convene_op *op);
void convene_op_free(convene_op *op);
/* Returns that rank's block, or NULL. It is aligned to 8 bytes and valid until convene_op_free. */
const void *convene_result(const convene_op *op, int rank, size_t *size);
/* Copies all blocks, in rank order without padding. Sets `total` also when they do not fit. */
int convene_result_copy(const convene_op *op, void *into, size_t capacity, size_t *total);
/* Writes a line on its state and whom it waits for. Returns the length, as snprintf does. */
int convene_op_dump(const convene_op *op, char *text, size_t capacity);
/* This is not a collective. The result for the caller's own rank is the job's state, as JSON. */
int convene_inspect(convene_context *context, convene_op **op);

/* Fails the group's pending and future operations on every member. On the world, it fails all
 * groups. */
int convene_abort(convene_group *group, int code, const char *reason);
/* Tells whether the group was aborted, and if so by which world rank, with what code and reason. */
bool convene_aborted(const convene_group *group, int *rank, int *code, const char **reason);
/* Returns what this member now knows of that world rank. */
convene_fate convene_member_fate(const convene_context *context, int world_rank);
/* Declares that world rank dead. It is for a host that is sure, such as a resource manager. */
int convene_declare_dead(convene_context *context, int rank);

typedef enum {
    CONVENE_EVENT_JOINED = 0,    /* every member has joined; no rank */
    CONVENE_EVENT_DEAD = 1,      /* that world rank died */
    CONVENE_EVENT_LEFT = 2,      /* that world rank closed */
    CONVENE_EVENT_REJOINED = 3,  /* that world rank is back, or has joined an elastic job */
    CONVENE_EVENT_ABORTED = 4,   /* that world rank aborted a group; ask convene_aborted of each */
    CONVENE_EVENT_FAILED = 5,    /* this member cannot go on; convene_last_error says why */
    CONVENE_EVENT_SUSPECTED = 6, /* that world rank misses its heartbeats */
    CONVENE_EVENT_RECOVERED = 7  /* that world rank answers again */
} convene_event;

/* Tells the host of such events, also while no operation is pending. NULL stops it. */
int convene_on_event(convene_context *context,
                     void (*notify)(convene_event event, int rank, void *arg), void *arg);

typedef enum {
    CONVENE_LOG_ERROR = 0,
    CONVENE_LOG_WARNING = 1,
    CONVENE_LOG_INFO = 2,
    CONVENE_LOG_DEBUG = 3
} convene_log_level;

/* May run inside any call, and must not call convene. */
typedef void (*convene_log_fn)(convene_log_level level, const char *line, void *arg);
int convene_config_set_log(convene_config *config, convene_log_level most, convene_log_fn log,
                           void *arg);

typedef enum {
    CONVENE_COUNT_OPS_STARTED = 0,
    CONVENE_COUNT_OPS_FAILED = 1,
    CONVENE_COUNT_MESSAGES_SENT = 2, /* data and control, without acknowledgements or resends */
    CONVENE_COUNT_MESSAGES_RECEIVED = 3,
    CONVENE_COUNT_BYTES_SENT = 4,
    CONVENE_COUNT_BYTES_RECEIVED = 5,
    CONVENE_COUNT_FRAMES_SENT = 6, /* everything handed to a transport */
    CONVENE_COUNT_FRAMES_RESENT = 7,
    CONVENE_COUNT_CONNECTIONS = 8, /* handshakes completed */
    CONVENE_COUNT_RECONNECTIONS = 9,
    CONVENE_COUNT_STRANGERS = 10, /* connections dropped before they authenticated */
    CONVENE_COUNT_ROLL_CALLS = 11,
    CONVENE_COUNT_DIRECT_FRAMES = 12, /* frames sent by the second, direct transport */
    CONVENE_COUNT_FALLBACKS = 13,
    CONVENE_COUNT_RDMA_READS = 14,
    CONVENE_COUNT_RDMA_BYTES = 15,
    CONVENE_COUNT_REGISTRATIONS = 16,
    CONVENE_COUNT_ALLOCATIONS = 17, /* calls to the allocator */
    CONVENE_COUNT_BYTES_COPIED = 18,
    CONVENE_COUNT_EARLY_BYTES = 19,   /* are now held as unexpected messages */
    CONVENE_COUNT_USED_BYTES = 20,    /* are now in use from the buffer pool */
    CONVENE_COUNT_IDLE_BYTES = 21,    /* are now idle in the buffer pool */
    CONVENE_COUNT_CHANNELS = 22,      /* the channels that are open now */
    CONVENE_COUNT_SHARED_FRAMES = 23, /* frames sent through shared memory */
    CONVENE_COUNT_SHARED_OPS = 24     /* collectives that ran directly in shared memory */
} convene_counter;

uint64_t convene_count(const convene_context *context, convene_counter counter);
/* Returns NULL past the last counter. */
const char *convene_counter_name(convene_counter counter);

#ifdef __cplusplus
}
#endif

#include <convene/service.h>

#endif
