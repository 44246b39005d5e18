/* What the controller and the daemons say to each other. All nodes have one byte order. */
#ifndef MINIRM_PROTOCOL_H
#define MINIRM_PROTOCOL_H

#include <convene.h>
#include <err.h>
#include <stdint.h>

/* Calls from the controller. A code other than 0 comes with the reason. */
#define TOPIC_LAUNCH "launch"   /* a struct launch */
#define TOPIC_KILL "kill"       /* a job's number */
#define TOPIC_RELEASE "release" /* the same: it is over on all nodes, so forget it */
#define TOPIC_JOBS "jobs"       /* the reply has the numbers of those that are not released */
#define TOPIC_FILE "file"       /* a name, a NUL, and the contents */
#define TOPIC_QUIT "quit"

/* The daemons' submission: a struct report. */
#define TOPIC_REPORT "report"

enum { NODES_MAX = 4096, TASKS_MAX = 256, TEXT_MAX = 4096 };

/* Sent up to the last node. */
struct launch {
    int job;
    int tasks; /* on each node */
    uint32_t uid, gid;
    char command[TEXT_MAX];
    int node_count;
    int nodes[NODES_MAX]; /* their ranks */
};

/* Sent up to the text's NUL. */
struct report {
    int job;
    int status; /* once all tasks of the node have exited; before that, -1 and a failure's text */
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
