/* This is a launcher's key-value store, by PMI or by PMIx. Only the barrier involves other tasks.
 * The other calls wait just for the launcher's process on this host. */
#ifndef BOOTSTRAP_LAUNCHER_STORE_H
#define BOOTSTRAP_LAUNCHER_STORE_H

#include "base/error.h"

struct launcher_store {
    int (*open)(void *self, convene_error *error);
    /* Others can get the value after the next barrier. They must know its size. */
    int (*put)(void *self, const char *key, const void *value, size_t size, convene_error *error);
    int (*enter_barrier)(void *self, convene_error *error);
    /* Returns CONVENE_EPENDING until every task has entered. */
    int (*test_barrier)(void *self, convene_error *error);
    /* `rank` is the task that put it. */
    int (*get)(void *self, int rank, const char *key, void *value, size_t size,
               convene_error *error);
    /* Leaves the connection alone if MPI uses it. */
    void (*finalize)(void *self);
};

/* Loads the PMIx module, which is never unloaded. Its functions ignore `self`. */
int pmix_store_load(const struct launcher_store **store, convene_error *error);

#endif
