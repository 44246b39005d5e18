/* For jobs whose members share a host. */
#ifndef SUPPORT_SHARED_H
#define SUPPORT_SHARED_H

#include "support/job.h"

/* Returns how many collectives this member has finished directly in shared memory. */
uint64_t shared_ops(const struct member *member);
/* Runs barriers until they go through shared memory on every member of the group. */
void member_share(struct member *member, convene_group *group);
/* Runs and checks one kind of the collectives that shared memory has, with blocks of that size. */
enum { SHARED_KINDS = 7 };
void member_run_kind(convene_group *group, int kind, size_t size, int round);
/* Starts one, without checks. `buffer` has room for a block of each member, and one more. */
convene_op *start_kind(convene_group *group, int kind, unsigned char *buffer, size_t size,
                       int root);

#endif
