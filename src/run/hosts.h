/* Keeps the hosts that a job may use, as the user or a scheduler listed them. A mistake in them
 * ends the program, with a message. */
#ifndef RUN_HOSTS_H
#define RUN_HOSTS_H

#include "run/job.h"

enum { NO_SLOTS = -1 };

struct host {
    struct route route; /* its login is NAME or USER@NAME */
    int slots;          /* is 0 unless given, and NO_SLOTS if given as 0 */
    int most;           /* is the limit on its tasks, or 0 for none */
};

/* This starts zeroed. A host may appear in it more than once. */
struct hosts {
    struct host *items;
    int count;
    struct strings excluded; /* names that followed '^' */
};

/* A line of a hostfile gives these after its hosts. They start zeroed. */
struct attributes {
    int slots, most, port;
    const char *user;
};

void hosts_add(struct hosts *hosts, const char *login, struct attributes attributes);
/* Adds a list such as "a,b:4,node[1-8]:2,^node3". `source` names it in messages. */
void hosts_add_list(struct hosts *hosts, const char *source, const char *list,
                    struct attributes attributes);
/* Drops the hosts that are excluded or have no slots. It exits if none is left. */
void hosts_settle(struct hosts *hosts, const char *source);
/* Merges the entries for each host. An entry that gave no slots counts as one slot. */
void hosts_merge(struct hosts *hosts);
/* Keeps only the first `count` hosts. */
void hosts_truncate(struct hosts *hosts, int count);
void hosts_clear(struct hosts *hosts);

/* Parses a number of slots from a list or a file. */
int host_slots_of(const char *source, const char *text);
/* Returns the login without its user. */
const char *host_name_of(const char *login);
/* Returns a text that is the same for all entries that lead to one node. The caller frees it. */
char *host_key(const struct route *route);
/* Tells whether a login is this machine's name or one of its addresses, and so needs no ssh. */
bool host_is_this_machine(const struct route *route);

#endif
