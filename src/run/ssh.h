/* Logging in to a host. */
#ifndef RUN_SSH_H
#define RUN_SSH_H

#include "run/job.h"
#include "run/queue.h"

/* Logs in to the first of `nodes`, and starts its daemon; or a relay, if there are more. */
_Noreturn void ssh_become(const struct job *job, const struct rankset *nodes);
/* Whether ssh's errors show a server that dropped it before it could authenticate, as one does
 * past its MaxStartups. Only such a login is safe to try again. */
bool ssh_was_turned_away(const struct queue *errors);

#endif
