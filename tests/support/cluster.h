/* A simulated cluster that a test drives from outside, one member's call at a time. */
#ifndef SUPPORT_CLUSTER_H
#define SUPPORT_CLUSTER_H

#include <convene/sim.h>

#include "support/services.h"

extern convene_sim *cluster;

/* `settings` is such as "timeout=2 rejoin=on". The second also starts all, and lets them join. */
void cluster_new(int members, uint64_t seed, const char *settings);
void cluster_start(int members, const char *settings);
/* Crashes all, and fails if memory is left: every handle must have been freed. */
void cluster_end(void);
convene_group *world_of(int rank);
void cluster_run(int64_t duration);
int64_t cluster_now(void);
uint64_t count_of(int rank, convene_counter counter);
/* Starts a member again, and waits for the news to spread. */
void cluster_restart(int rank);

/* Waits for that status, checks that the message has that part, and frees it. */
void expect_end(convene_op *op, int status, const char *part);
/* Fails unless exactly that rank is blamed, with that fate. */
void assert_blames(const convene_op *op, int members, int rank, convene_fate fate);

/* Requests that a handler has put aside. `arg` of the handler is one of these. */
struct tray {
    int count;
    convene_request *requests[1024];
};
void serve_later(convene_request *request, void *arg);
void tray_reply(struct tray *tray, const char *text);

#endif
