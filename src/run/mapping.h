/* Parses the values of --map-by and --bind-to, as Open MPI and MPICH write them. */
#ifndef RUN_MAPPING_H
#define RUN_MAPPING_H

#include "run/binding.h"

/* This starts zeroed. */
struct mapping {
    int per_node; /* 0 unless given */
    bool cyclic;
    struct binding binding; /* with a `run`, a node has that many slots for each part of `map` */
};

/* Both exit on a mistake. */
void mapping_map_by(struct mapping *mapping, const char *text);
void mapping_bind_to(struct mapping *mapping, const char *text);

#endif
