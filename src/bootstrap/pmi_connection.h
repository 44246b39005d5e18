/* Talks to the launcher's PMI-1 server, which answers each line with one line. */
#ifndef BOOTSTRAP_PMI_CONNECTION_H
#define BOOTSTRAP_PMI_CONNECTION_H

#include <sys/types.h>

#include "base/error.h"

/* Slurm expects a whole request in one read of this size. */
enum { PMI_REQUEST_MAX = 1024 };

#define PMI_INIT "cmd=init pmi_version=1 pmi_subversion=1"

struct pmi_connection {
    int fd;
    ino_t inode;   /* identifies the socket, since MPI may close the descriptor */
    bool is_own;   /* the socket is neither inherited nor MPI's */
    size_t size;   /* counts the bytes in `input` */
    size_t length; /* is the length of the first line, once pmi_receive has found it */
    char input[2 * PMI_REQUEST_MAX];
};

/* Reads a launcher's variable that must hold a number. */
int launcher_variable(const char *name, int least, int most, int *number, convene_error *error);

/* Tells whether the launcher listens on a port, instead of handing a descriptor down. */
bool pmi_is_by_port(void);
/* Asks such a launcher for the rank and the size, and then disconnects. It asks only once. */
int pmi_ask_place(int *rank, int *size, convene_error *error);
/* Returns the process at the other end of PMI_FD, or 0. */
pid_t pmi_server_process(void);

/* Finds the connection that the process inherited or that MPI made, or else makes one. */
int pmi_connect(struct pmi_connection *connection, convene_error *error);
bool pmi_is_open(const struct pmi_connection *connection);
/* Closes only a connection that pmi_connect made, or PMI_FD could come to mean another socket. */
void pmi_disconnect(struct pmi_connection *connection);
int pmi_send(const struct pmi_connection *connection, const char *request, convene_error *error);
/* Sends a request that the launcher answers without other tasks, and waits for the reply. */
int pmi_ask(struct pmi_connection *connection, const char *reply, convene_error *error,
            const char *format, ...) PRINTF_LIKE(4);
/* Waits at most that long for the next line, which must be that reply and report no failure.
 * Returns CONVENE_EPENDING if there is no line yet. */
int pmi_receive(struct pmi_connection *connection, const char *reply, int milliseconds,
                convene_error *error);
/* Returns a field of the latest line, or NULL if it is absent. The value ends at a blank. */
const char *pmi_field(const struct pmi_connection *connection, const char *key);
/* Returns -1 if the field is absent or not a number. */
int pmi_number(const struct pmi_connection *connection, const char *key);

#endif
