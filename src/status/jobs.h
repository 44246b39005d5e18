/* Finds the jobs to ask, and where their members listen. */
#ifndef STATUS_JOBS_H
#define STATUS_JOBS_H

#include "api/config.h"
#include "wire/inspect.h"

/* At most this many members of a job are tried. */
enum { MEMBERS_TRIED = 128 };

struct job {
    struct job *next;
    struct keyring keys;    /* are an observer's keys */
    struct listing listing; /* is one member's listing, or has size 0 if none was listed */
    int count;
    char *addresses[MEMBERS_TRIED];

    /* The rest is the outcome of the latest attempt to ask the job. */
    convene_slice document; /* is empty without an answer */
    convene_error error;
    bool is_gone; /* no member listens at any of the addresses */
};

/* Adds the job at a list such as "node[1-4]:7000", or else the one that the settings name. With
 * neither, it adds no job. */
int jobs_from_settings(struct pool *pool, const convene_config *config, const char *list,
                       struct job **jobs, convene_error *error);
/* Adds the jobs whose members this user has listed in the folder. */
int jobs_from_folder(struct pool *pool, const char *folder, struct job **jobs,
                     convene_error *error);
/* Does the same for all folders of this user's convene-run on this host. */
int jobs_from_launchers(struct pool *pool, struct job **jobs, convene_error *error);
void jobs_free(struct job *jobs);

#endif
