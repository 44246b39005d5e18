/* The controller and the daemons exchange these messages. All nodes have one byte order. */
#ifndef MINIRM_PROTOCOL_H
#define MINIRM_PROTOCOL_H

#include <convene.h>
#include <err.h>
#include <stdint.h>

/* The controller calls these topics. A reply with a code other than 0 holds the reason. */
#define TOPIC_LAUNCH "launch"   /* takes a struct launch */
#define TOPIC_KILL "kill"       /* takes a job's number */
#define TOPIC_RELEASE "release" /* takes the number of a job that is over on all nodes */
#define TOPIC_JOBS "jobs"       /* replies with the numbers of the unreleased jobs */
#define TOPIC_FILE "file"       /* takes a name, a NUL, and the contents */
#define TOPIC_QUIT "quit"

/* The daemons submit a struct report under this topic. */
#define TOPIC_REPORT "report"

enum { NODES_MAX = 4096, TASKS_MAX = 256, TEXT_MAX = 4096 };

/* The unused end of `nodes` is not sent. */
struct launch {
    int job;
    int tasks; /* on each node */
    uint32_t uid, gid;
    char command[TEXT_MAX];
    int node_count;
    int nodes[NODES_MAX]; /* their ranks */
};

/* The unused end of `text` is not sent. */
struct report {
    int job;
    int status; /* is -1 if this reports a failure before all of the node's tasks have exited */
    char text[256];
};

static inline void *must(void *memory) {
    if (!memory) errx(1, "out of memory");
    return memory;
}

/* The rank, the size, the controller's address and the key come from the environment. */
static inline convene_context *open_cluster(void) {
    convene_config *config = must(convene_config_new());
    convene_context *context;
    convene_error error;
    if (convene_config_from_env(config, &error) ||
        convene_config_set(config, "elastic", "on", &error) ||
        convene_open(config, &context, &error))
        errx(1, "%s", error.text);
    convene_config_free(config);
    return context;
}

#endif
