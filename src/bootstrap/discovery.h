/* Finds rank 0 when only its host is known. Rank 0 answers on the first free one of a few ports
 * that follow from the job's name, and the others ask on all of them. */
#ifndef BOOTSTRAP_DISCOVERY_H
#define BOOTSTRAP_DISCOVERY_H

#include "bootstrap/source.h"

enum { DISCOVERY_PORTS = 8 };

struct discovery;

/* Works like source_start. Each start on rank 0 makes a new key. */
int discovery_start(struct loop *loop, const struct source_options *options,
                    const char *own_address, source_fn *done, void *arg,
                    struct discovery **discovery, convene_error *error);
const char *discovery_obstacle(const struct discovery *discovery);
/* The argument may be NULL. */
void discovery_close(struct discovery *discovery);

/* Returns the port that rank 0 tries as its index-th choice. */
int discovery_port(const struct source_options *options, int index);

#endif
