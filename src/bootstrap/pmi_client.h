/* Learns rank 0's address and the job's key through the launcher's PMI store. */
#ifndef BOOTSTRAP_PMI_CLIENT_H
#define BOOTSTRAP_PMI_CLIENT_H

#include "base/loop.h"

enum { PMI_CLIENT_KEY_SIZE = 32 };

struct pmi_client;

/* Called once, from the loop. Either `error` is NULL, or the address and the key are. */
typedef void pmi_client_fn(void *arg, const char *root, const unsigned char *key,
                           const convene_error *error);

/* Takes the PMI connection that the environment names. Rank 0 publishes `own_address` and a fresh
 * key. Never waits for other members. */
int pmi_client_start(struct loop *loop, int rank, const char *own_address, pmi_client_fn *done,
                     void *arg, struct pmi_client **client, convene_error *error);
/* Finalizes, within a short bound. Takes NULL. */
void pmi_client_close(struct pmi_client *client);

#endif
