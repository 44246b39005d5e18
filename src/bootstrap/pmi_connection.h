/* A connection to the launcher's PMI-1 server: one line out, one line back. */
#ifndef BOOTSTRAP_PMI_CONNECTION_H
#define BOOTSTRAP_PMI_CONNECTION_H

#include <sys/types.h>

#include "base/error.h"

/* Slurm takes a request from one read of this size. */
enum { PMI_REQUEST_MAX = 1024 };

#define PMI_INIT "cmd=init pmi_version=1 pmi_subversion=1"

struct pmi_connection {
    int fd;
    ino_t inode;   /* of the socket, since MPI may close the descriptor */
    bool is_own;   /* neither inherited nor MPI's */
    size_t size;   /* of what is in `input` */
    size_t length; /* of its first line, once pmi_receive has found it */
    char input[2 * PMI_REQUEST_MAX];
};

/* A launcher's variable that must hold a number. */
int launcher_variable(const char *name, int least, int most, int *number, convene_error *error);

/* Whether the launcher listens on a port, instead of handing a descriptor down. */
bool pmi_is_by_port(void);
/* Asks such a launcher once, and leaves the connection to be made again. */
int pmi_ask_place(int *rank, int *size, convene_error *error);
/* The process at the other end of PMI_FD, or 0. */
pid_t pmi_server_process(void);

/* Finds the connection that the process inherited or that MPI made, or else makes one. */
int pmi_connect(struct pmi_connection *connection, convene_error *error);
bool pmi_is_open(const struct pmi_connection *connection);
/* Closes only a connection that pmi_connect made: PMI_FD must not come to mean another socket. */
void pmi_disconnect(struct pmi_connection *connection);
int pmi_send(const struct pmi_connection *connection, const char *request, convene_error *error);
/* Sends a request that the launcher answers without other tasks, and waits for the reply. */
int pmi_ask(struct pmi_connection *connection, const char *reply, convene_error *error,
            const char *format, ...) PRINTF_LIKE(4);
/* Waits that long at most for the next line, which must be that reply with no failure in it.
 * CONVENE_EPENDING if there is none yet. */
int pmi_receive(struct pmi_connection *connection, const char *reply, int milliseconds,
                convene_error *error);
/* Of the latest line. The value ends at a blank; NULL if it is absent. */
const char *pmi_field(const struct pmi_connection *connection, const char *key);
/* -1 if it is absent or no number. */
int pmi_number(const struct pmi_connection *connection, const char *key);

#endif
