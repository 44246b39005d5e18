/* A SPANK plugin that serves PMI to a step's tasks over convene: convene-spank(7).
 * The nodes share a key file, or else srun makes a key for the step and has MUNGE encrypt it. On
 * each node, slurmstepd becomes one member. */
#include <fcntl.h>
#include <munge.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "step.h"

SPANK_PLUGIN(convene, 1)

/* With --export=NONE, srun passes on only names that begin like this one. */
#define KEY_VARIABLE "SLURM_CONVENE_KEY"
enum { KEY_BYTES = 32, CREDENTIAL_MAX = 1024 };

/* These are global, since Slurm passes nothing from hook to hook. A slurmstepd has one step. */
static struct step step;
static uint32_t forked;
static bool is_serving;

static int fail(const char *why) {
    slurm_error("convene: %s", why);
    return -1;
}

/* Slurm sends the environment in clear, so the key goes as a credential that only root can open. If
 * none can be made, only the steps that use PMI fail. */
static void pass_key(const char *key) {
    munge_ctx_t munge = munge_ctx_create();
    char *credential = NULL;
    if (!munge || munge_ctx_set(munge, MUNGE_OPT_CIPHER_TYPE, MUNGE_CIPHER_AES128) ||
        munge_ctx_set(munge, MUNGE_OPT_UID_RESTRICTION, (uid_t)0) ||
        munge_encode(&credential, munge, key, (int)strlen(key)) ||
        setenv(KEY_VARIABLE, credential, 1) != 0)
        fail("MUNGE cannot encrypt the step's key; set key_file in plugstack.conf");
    free(credential);
    if (munge) munge_ctx_destroy(munge);
}

/* Leaves "" if there is no key. MUNGE also decodes a credential that has expired, as after a long
 * wait in the queue, or that it has seen before. */
static void take_key(spank_t spank, char key[2 * KEY_BYTES + 1]) {
    char credential[CREDENTIAL_MAX];
    void *opened = NULL;
    int size = 0;
    if (!spank_getenv(spank, KEY_VARIABLE, credential, sizeof credential))
        munge_decode(credential, NULL, &opened, &size, NULL, NULL);
    spank_unsetenv(spank, KEY_VARIABLE);
    snprintf(key, 2 * KEY_BYTES + 1, "%.*s", size, opened ? (char *)opened : "");
    if (opened) explicit_bzero(opened, (size_t)size);
    free(opened);
}

static int make_key(int argc, char **argv) {
    for (int i = 0; i < argc; i++)
        if (strncmp(argv[i], "key_file=", strlen("key_file=")) == 0) return 0;
    unsigned char bytes[KEY_BYTES];
    char key[2 * KEY_BYTES + 1];
    if (getentropy(bytes, sizeof bytes) != 0) return fail("cannot get random bytes");
    for (size_t i = 0; i < sizeof bytes; i++) snprintf(key + 2 * i, 3, "%02x", bytes[i]);
    pass_key(key);
    return 0;
}

static int set(const char *key, const char *value) {
    convene_error error;
    return convene_config_set(step.config, key, value, &error) ? fail(error.text) : 0;
}

static int set_number(const char *key, uint32_t value) {
    char text[16];
    snprintf(text, sizeof text, "%u", value);
    return set(key, text);
}

/* Steps that share a first node get different ports, unless their numbers happen to collide. */
static int set_root(spank_t spank, unsigned first_port, unsigned last_port) {
    static char nodes[128 * 1024];
    if (spank_getenv(spank, "SLURM_STEP_NODELIST", nodes, sizeof nodes))
        return fail("the step has no SLURM_STEP_NODELIST");
    void *list = slurm_hostlist_create(nodes);
    char *host = list ? slurm_hostlist_shift(list) : NULL;
    if (list) slurm_hostlist_destroy(list);
    if (!host) return fail("SLURM_STEP_NODELIST names no node");
    char root[CONVENE_ADDRESS_MAX];
    uint64_t spread = step.job * UINT64_C(6181) + step.id;
    snprintf(root, sizeof root, "%s:%u", host,
             first_port + (unsigned)(spread % (last_port - first_port + 1)));
    free(host);
    return set("root", root);
}

/* Settings come from plugstack.conf and never from the user, as slurmstepd runs as root. */
static int read_arguments(spank_t spank, int argc, char **argv) {
    unsigned first = 20000, last = 29999;
    for (int i = 0; i < argc; i++) {
        char key[32];
        int value = 0;
        if (sscanf(argv[i], "%31[^=]=%n", key, &value) != 1 || !value)
            return fail("an argument in plugstack.conf is not KEY=VALUE");
        if (strcmp(key, "ports") != 0) {
            if (set(key, argv[i] + value)) return -1;
        } else if (sscanf(argv[i] + value, "%5u-%5u", &first, &last) != 2 || !first ||
                   first > last || last > UINT16_MAX) {
            return fail("ports must be a range such as 20000-29999");
        }
    }
    /* Rank 0 needs a fixed port, which comes from the lower half. The others use the upper half. */
    unsigned middle = first + (last - first) / 2;
    char rest[16];
    snprintf(rest, sizeof rest, "%u-%u", middle + (middle < last), last);
    return set("ports", rest) ? -1 : set_root(spank, first, middle);
}

static int configure(spank_t spank, const char *key, int argc, char **argv) {
    uint32_t node, nodes;
    if (spank_get_item(spank, S_JOB_ID, &step.job) || spank_get_item(spank, S_JOB_NODEID, &node) ||
        spank_get_item(spank, S_JOB_NNODES, &nodes) ||
        spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &step.tasks))
        return fail("Slurm does not describe the step");
    step.config = convene_config_new();
    if (!step.config) return fail("out of memory");
    if (set_number("rank", node) || set_number("size", nodes) || (*key && set("key", key)) ||
        set("timeout", "5m"))
        return -1;
    return read_arguments(spank, argc, argv);
}

static int make_sockets(spank_t spank) {
    uint32_t count;
    if (spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &count)) return fail("the node has no tasks");
    step.ranks = calloc(count, sizeof *step.ranks);
    step.sockets = calloc(count, sizeof *step.sockets);
    if (!step.ranks || !step.sockets) return fail("out of memory");
    for (; step.local_tasks < count; step.local_tasks++)
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, step.sockets[step.local_tasks]))
            return fail("cannot make a socket for each task");
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv) {
    if (spank_context() == S_CTX_LOCAL) return make_key(argc, argv);
    if (spank_context() != S_CTX_REMOTE) return 0;
    /* A step without a key is served too. It must fail, or each task would run as a job of one. */
    char key[2 * KEY_BYTES + 1];
    take_key(spank, key);
    if (spank_get_item(spank, S_JOB_STEPID, &step.id) || step.id >= SLURM_MAX_NORMAL_STEP_ID)
        return 0;
    int status = configure(spank, key, argc, argv);
    explicit_bzero(key, sizeof key);
    return status ? status : make_sockets(spank);
}

/* Runs in slurmstepd. The thread starts only after the last fork. */
int slurm_spank_task_post_fork(spank_t spank, int argc, char **argv) {
    (void)argc, (void)argv;
    int task;
    if (!step.local_tasks) return 0;
    if (spank_get_item(spank, S_TASK_ID, &task) ||
        spank_get_item(spank, S_TASK_GLOBAL_ID, &step.ranks[task]))
        return fail("Slurm does not describe the task");
    close(step.sockets[task][1]);
    if (++forked < step.local_tasks) return 0;
    is_serving = step_start(&step);
    return is_serving ? 0 : fail("cannot start a thread");
}

static bool has_variable(spank_t spank, const char *name) {
    char value[8];
    return spank_getenv(spank, name, value, sizeof value) != ESPANK_ENV_NOEXIST;
}

static int set_variable(spank_t spank, const char *name, uint32_t value) {
    char text[16];
    snprintf(text, sizeof text, "%u", value);
    return spank_setenv(spank, name, text, 1) ? fail("cannot set the PMI variables") : 0;
}

/* Runs in the task just before exec. It does nothing if one of Slurm's MPI plugins serves the
 * task. */
int slurm_spank_task_init(spank_t spank, int argc, char **argv) {
    (void)argc, (void)argv;
    if (!step.local_tasks || has_variable(spank, "PMI_JOBID") || has_variable(spank, "PMIX_RANK"))
        return 0;
    int task;
    uint32_t rank;
    if (spank_get_item(spank, S_TASK_ID, &task) || spank_get_item(spank, S_TASK_GLOBAL_ID, &rank) ||
        fcntl(step.sockets[task][1], F_SETFD, 0) != 0)
        return fail("cannot hand the task its socket");
    if (set_variable(spank, "PMI_RANK", rank) || set_variable(spank, "PMI_SIZE", step.tasks))
        return -1;
    return set_variable(spank, "PMI_FD", (uint32_t)step.sockets[task][1]);
}

int slurm_spank_exit(spank_t spank, int argc, char **argv) {
    (void)spank, (void)argc, (void)argv;
    if (is_serving) step_stop(&step);
    is_serving = false;
    for (uint32_t i = 0; i < step.local_tasks; i++)
        if (step.sockets[i][0] >= 0) close(step.sockets[i][0]);
    convene_config_free(step.config);
    free(step.ranks);
    free(step.sockets);
    step = (struct step){0};
    return 0;
}
