/* The rig, for the cases that are about TCP itself. Each TCP_CASE has a fresh one. */
#ifndef SUPPORT_TCP_RIG_H
#define SUPPORT_TCP_RIG_H

#include "support/rig.h"
#include "support/sockets.h"

extern struct rig *tcp_rig;
extern convene_error tcp_rig_error; /* of the latest open or connect */

#define TCP_CASE(name) cmocka_unit_test_setup_teardown(name, tcp_rig_set_up, tcp_rig_tear_down)
#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define UNTIL(condition) RIG_UNTIL(tcp_rig, condition)

int tcp_rig_set_up(void **state);
int tcp_rig_tear_down(void **state);
int tcp_try_open(int rank, const char *known_as, const char *const *settings);
struct node *tcp_must_open(int rank, const char *known_as, const char *const *settings);
int tcp_try_dial(int rank, const char *address, struct end **end);
/* Returns when it is up or closed. */
struct end *tcp_dial(int rank, const char *address);

#endif
