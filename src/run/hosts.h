/* The hosts that a job may use, as the user or a scheduler listed them. A mistake in them ends the
 * program, with a message. */
#ifndef RUN_HOSTS_H
#define RUN_HOSTS_H

#include "run/job.h"

enum { NO_SLOTS = -1 };

struct host {
    struct route route; /* its login is NAME or USER@NAME */
    int slots;          /* 0 unless given; NO_SLOTS if given as 0 */
    int most;           /* 0 unless given: tasks beyond its slots stop there */
};

/* Starts zeroed. A host may stand in it more than once. */
struct hosts {
    struct host *items;
    int count;
    struct strings excluded; /* names that followed '^' */
};

/* What a line of a hostfile says after its hosts. Starts zeroed. */
struct attributes {
    int slots, most, port;
    const char *user;
};

void hosts_add(struct hosts *hosts, const char *login, struct attributes attributes);
/* "a,b:4,node[1-8]:2,^node3"; `source` names it in messages. */
void hosts_add_list(struct hosts *hosts, const char *source, const char *list,
                    struct attributes attributes);
/* Drops the hosts that are excluded or have no slots. Some must be left. */
void hosts_settle(struct hosts *hosts, const char *source);
/* Leaves one entry for each host, which has a slot for each entry that gave none. */
void hosts_merge(struct hosts *hosts);
/* Leaves the first `count`. */
void hosts_truncate(struct hosts *hosts, int count);
void hosts_clear(struct hosts *hosts);

/* A number of slots as a list or a file gives it. */
int host_slots_of(const char *source, const char *text);
/* Without the user. */
const char *host_name_of(const char *login);
/* The same text for all entries that lead to one node. The caller frees it. */
char *host_key(const struct route *route);
/* Whether a login needs no ssh: this machine's name, or one of its addresses. */
bool host_is_this_machine(const struct route *route);

#endif
