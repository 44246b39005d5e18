/* Logs in to a host. */
#ifndef RUN_SSH_H
#define RUN_SSH_H

#include "run/job.h"
#include "run/queue.h"

/* Logs in to the first of `nodes`. It starts that node's daemon, or a relay if there are more
 * nodes. */
_Noreturn void ssh_become(const struct job *job, const struct rankset *nodes);
/* Tells whether ssh's errors show that the server dropped it before authentication, as it does past
 * MaxStartups. Only such a login is safe to try again. */
bool ssh_was_turned_away(const struct queue *errors);

#endif
