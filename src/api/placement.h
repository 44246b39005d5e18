/* Settles a member's rank and size, how it finds the others, its job's name and its key, from the
 * config and the launcher. */
#ifndef API_PLACEMENT_H
#define API_PLACEMENT_H

#include "api/config.h"

enum { JOB_CAPACITY = 288 };

/* `settings` holds the config's plain values. Whatever the result, placement_end follows. */
int placement_begin(struct settings *settings, const convene_config *config, struct pool *pool,
                    char job[JOB_CAPACITY], convene_error *error);
/* Tells a later context of this process that this one is gone. */
void placement_end(struct settings *settings);

#endif
