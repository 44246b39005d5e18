/* Which ranks share a host, in a size that does not grow with the job. */
#ifndef COLL_LAYOUT_H
#define COLL_LAYOUT_H

#include "base/codec.h"

struct layout;

/* From a number for each rank that is equal exactly on one host. A placement that has no short
 * description is written as if no host were shared. */
void write_layout(struct writer *writer, const uint64_t *hosts, int members);
/* One object, for pool_free. NULL if the reader failed, or else if memory ran out. */
struct layout *read_layout(struct reader *reader, struct pool *pool, int members);
/* How many ranks share that rank's host, itself included. */
int layout_sharing(const struct layout *layout, int rank);

#endif
