/* The jobs to ask, and where their members listen. */
#ifndef STATUS_JOBS_H
#define STATUS_JOBS_H

#include "api/config.h"
#include "wire/inspect.h"

/* So many members of a job are tried at most. */
enum { MEMBERS_TRIED = 128 };

struct job {
    struct job *next;
    struct keyring keys;    /* an observer's */
    struct listing listing; /* of one of its members; its size is 0 unless they were listed */
    int count;
    char *addresses[MEMBERS_TRIED];

    /* The outcome of the latest attempt to ask it. */
    convene_slice document; /* empty without an answer */
    convene_error error;
    bool is_gone; /* no member listens at any of the addresses */
};

/* Those of a list such as "node[1-4]:7000", or else those that the settings lead to. Adds no job if
 * there is neither a list nor such a setting. */
int jobs_from_settings(struct pool *pool, const convene_config *config, const char *list,
                       struct job **jobs, convene_error *error);
/* Adds those whose members this user has listed in the folder. */
int jobs_from_folder(struct pool *pool, const char *folder, struct job **jobs,
                     convene_error *error);
/* The same for all folders of this user's convene-run on this host. */
int jobs_from_launchers(struct pool *pool, struct job **jobs, convene_error *error);
void jobs_free(struct job *jobs);

#endif
