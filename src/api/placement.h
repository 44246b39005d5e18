/* Decides a member's rank and size, how it finds the others, its job's name and its key, from the
 * config and the launcher. */
#ifndef API_PLACEMENT_H
#define API_PLACEMENT_H

#include "api/config.h"

enum { JOB_CAPACITY = 288 };

/* `settings` holds the config's plain values. Call placement_end whatever the result. */
int placement_begin(struct settings *settings, const convene_config *config, struct pool *pool,
                    char job[JOB_CAPACITY], convene_error *error);
/* Records that the context is closed, for the numbering of this process's later contexts. */
void placement_end(struct settings *settings);

#endif
