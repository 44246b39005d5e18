/* A connection to the launcher's PMI-1 server: one line out, one line back. */
#ifndef BOOTSTRAP_PMI_CONNECTION_H
#define BOOTSTRAP_PMI_CONNECTION_H

#include "base/error.h"

/* Slurm takes a request from one read of this size. */
enum { PMI_REQUEST_MAX = 1024 };

#define PMI_INIT "cmd=init pmi_version=1 pmi_subversion=1"

struct pmi_connection {
    int fd;
    size_t size;   /* of what is in `input` */
    size_t length; /* of its first line, once pmi_receive has found it */
    char input[2 * PMI_REQUEST_MAX];
};

/* A launcher's variable that must hold a number. */
int launcher_variable(const char *name, int least, int most, int *number, convene_error *error);

/* Whether the launcher listens on a port, instead of handing a descriptor down. */
bool pmi_is_by_port(void);
/* Asks such a launcher, and leaves the connection to be made again. */
int pmi_ask_place(int *rank, int *size, convene_error *error);

/* Takes the connection of this process, for good. Its descriptor is never closed: it marks the
 * connection as taken, and its number must not come to mean another socket. */
int pmi_claim(struct pmi_connection *connection, convene_error *error);
int pmi_send(const struct pmi_connection *connection, convene_error *error, const char *format, ...)
    PRINTF_LIKE(3);
/* Waits that long at most for the next line, which must be that reply with no failure in it.
 * CONVENE_EPENDING if there is none yet. */
int pmi_receive(struct pmi_connection *connection, const char *reply, int milliseconds,
                convene_error *error);
/* Of the latest line. The value ends at a blank; NULL if it is absent. */
const char *pmi_field(const struct pmi_connection *connection, const char *key);
/* -1 if it is absent or no number. */
int pmi_number(const struct pmi_connection *connection, const char *key);

#endif
