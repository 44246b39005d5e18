/* A layout says which ranks share a host. Its size grows only with the irregularity of their
 * placement. */
#ifndef TOPOLOGY_LAYOUT_H
#define TOPOLOGY_LAYOUT_H

#include "base/codec.h"
#include "base/rankset.h"

struct layout;

/* `hosts` has a number for each rank, which is equal exactly for the ranks of one host. */
void write_layout(struct writer *writer, const uint64_t *hosts, int members);
/* Returns one object, for pool_free. It is NULL if the reader failed, or else if memory ran out. */
struct layout *read_layout(struct reader *reader, struct pool *pool, int members);
/* Returns how many ranks share that rank's host, itself included. */
int layout_sharing(const struct layout *layout, int rank);

/* A run is consecutive ranks of a group that are consecutive in the world too. */
struct rank_run {
    int rank, world, count;
};

/* Returns the layout of a group, whose runs are given in its order, or NULL without memory. Free it
 * with pool_free. */
struct layout *layout_of_part(struct pool *pool, const struct layout *whole,
                              const struct rank_run *runs, int count);
bool layout_is_part(const struct layout *layout);
/* Makes a layout from numbers as for write_layout, or returns NULL. Free it with pool_free. */
struct layout *layout_of_hosts(struct pool *pool, const uint64_t *hosts, int members, bool is_part);
/* The digest is equal for layouts that were made in the same way. */
uint64_t layout_digest(const struct layout *layout);

/* Takes a reference, which pool_free gives up. */
struct layout *layout_hold(const struct layout *layout);

/* Hosts are numbered in the order of their lowest ranks. Positions number the members host by
 * host, and within a host by rank. */
int layout_hosts(const struct layout *layout);
/* Tells whether there are several hosts, and at least one has several members. */
bool layout_has_teams(const struct layout *layout);
/* Tells whether every rank equals its position. */
bool layout_is_in_order(const struct layout *layout);
/* Returns how many members each host has, or 0 if that differs. */
int layout_per_host(const struct layout *layout);
int layout_position(const struct layout *layout, int rank);
int layout_rank(const struct layout *layout, int position);
int layout_host_at(const struct layout *layout, int position);
/* Returns the host's first position, or the number of members for the host after the last. */
int layout_host_start(const struct layout *layout, int host);
/* Adds the ranks at the positions from `first` to just before `end`. */
void layout_add_ranks(const struct layout *layout, int first, int end, struct rankset *ranks);

#endif
