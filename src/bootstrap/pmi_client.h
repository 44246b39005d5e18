/* The launcher's store by PMI-1. */
#ifndef BOOTSTRAP_PMI_CLIENT_H
#define BOOTSTRAP_PMI_CLIENT_H

#include "bootstrap/launcher_store.h"
#include "bootstrap/pmi_connection.h"

enum { PMI_KVSNAME_MAX = 256 };

struct pmi_client {
    struct pmi_connection connection;
    size_t piece_size; /* how many bytes fit in one of the launcher's values */
    char kvsname[PMI_KVSNAME_MAX + 1];
};

/* Its `self` is a struct pmi_client. */
extern const struct launcher_store pmi_store;

#endif
