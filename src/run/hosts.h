/* The hosts that a job may use, as the user or Slurm listed them. A mistake in them ends the
 * program, with a message. */
#ifndef RUN_HOSTS_H
#define RUN_HOSTS_H

#include "run/program.h"

struct host {
    char *login; /* as ssh takes it: NAME or USER@NAME */
    int slots;   /* 0 unless given */
    int most;    /* 0 unless given: tasks beyond its slots stop there */
};

/* Starts zeroed. A host may stand in it more than once. */
struct hosts {
    struct host *items;
    int count;
};

void hosts_add(struct hosts *hosts, const char *login, int slots, int most);
/* "a,b:4,node[1-8]:2"; `source` names it in messages. */
void hosts_add_list(struct hosts *hosts, const char *source, const char *list);
/* Open MPI's and MPICH's forms, and lists. */
void hosts_add_file(struct hosts *hosts, const char *path);
/* Those of the Slurm allocation. False outside one. */
bool hosts_add_allocation(struct hosts *hosts);
void hosts_clear(struct hosts *hosts);

/* Without the user. */
const char *host_name_of(const char *login);

#endif
