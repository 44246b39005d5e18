/* Declares what the manual's fragments of code take for granted. */
#include <assert.h>
#include <convene.h>
#include <convene/carrier.h>
#include <convene/platform.h>
#include <convene/pmi.h>
#include <convene/pmix.h>
#include <convene/service.h>
#include <convene/sim.h>
#include <convene/transport.h>
#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

extern convene_carrier *carrier;
extern convene_config *config;
extern convene_context *context;
extern convene_error error;
extern convene_group *group, *world;
extern convene_op *op;
extern convene_pmi *server;
extern convene_sim *sim;

extern bool running, scratch_is_full;
extern int exit_status, left, right, node, sender, report;
extern uint32_t step_id;
extern size_t count, job_size, length, size;
extern double load;
extern float *gradients;
extern const char *address, *folder, *name;
extern const void *message;
extern void *data, *job, *state;
extern FILE *file;
extern struct node { const char *ip; } nodes[];
extern struct { int number; } * task;
#define daemon example_daemon /* the C library has that name too */
extern struct { bool running; } * daemon;

void add_peer(int rank, const void *address, size_t size);
void answer_task(convene_op *op, void *arg);
void connect_to(const void *address);
bool daemon_send(void *daemon, int rank, const void *data, size_t size);
void drain_node(int rank, const char *why);
void on_acknowledged(convene_op *op, void *arg);
void start_task(int rank, ...);
extern convene_pmi_notify_fn on_event;

#define OWN(field) extern __typeof__(*(convene_transport){0}.field) own_##field
OWN(open);
OWN(close);
OWN(connect);
OWN(send);
OWN(disconnect);
OWN(progress);
