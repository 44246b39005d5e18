/* Uses of the services that tests run over several transports, and small helpers for them. */
#ifndef SUPPORT_SERVICES_H
#define SUPPORT_SERVICES_H

#include "support/job.h"

/* Replies with the request's data, and with its sender's rank as the code. `arg` is NULL, or an int
 * that counts the requests. */
void serve_echo(convene_request *request, void *arg);
/* Checks that the rank's result is this text, without a NUL. */
void assert_result(const convene_op *op, int rank, const char *text);
void assert_folded(const convene_op *op, const char *lines);
void expect_stored(convene_group *group, int rank, const char *key, const char *text);

/* Every member calls this. It uses each service once, without faults. */
void use_all_services(convene_group *group);

#endif
