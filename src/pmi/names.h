/* This name service is behind publish, lookup and unpublish, for both servers. One member keeps the
 * names of a job and of all that it spawns, and the others call it.
 *
 * A request is a query and then its items. The reply's code is a pmi_name_result, and its data are
 * the items that a lookup found. */
#ifndef PMI_NAMES_H
#define PMI_NAMES_H

#include "base/codec.h"

enum { PMI_NAME_KEEPER = 0 };

enum pmi_name_verb {
    PMI_NAME_PUBLISH, /* publishes all items, or none */
    PMI_NAME_LOOKUP,
    PMI_NAME_UNPUBLISH, /* removes the task's own names, or all of them if there is no item */
    PMI_NAME_DELETE,    /* removes names, whoever published them */
    PMI_NAME_WITHDRAW,  /* ends the task's lookup with that ticket */
    PMI_NAME_FORGET,    /* the task has exited */
    PMI_NAME_VERBS
};

/* The scope says who sees a name. A lookup finds the name with the narrowest scope. */
enum pmi_name_scope {
    PMI_NAME_TASK,
    PMI_NAME_JOB,
    PMI_NAME_NODE,
    PMI_NAME_EVERYONE,
    PMI_NAME_SCOPES
};

enum pmi_name_persistence {
    PMI_NAME_LASTS,
    PMI_NAME_UNTIL_READ,
    PMI_NAME_UNTIL_EXIT,
    PMI_NAME_PERSISTENCES
};

enum pmi_name_result {
    PMI_NAME_OK,
    PMI_NAME_TAKEN,
    PMI_NAME_ABSENT,
    PMI_NAME_WITHDRAWN,
    PMI_NAME_FULL,
    PMI_NAME_MALFORMED
};

struct pmi_name_query {
    enum pmi_name_verb verb;
    int task, job;             /* these say who asks; a job is known by the number of its rank 0 */
    enum pmi_name_scope scope; /* these two are for a publish */
    enum pmi_name_persistence persistence;
    int awaited; /* a lookup waits until that many of its items exist */
    uint64_t ticket;
};

struct pmi_name_item {
    const char *key;
    const void *value;
    size_t size;
    int owner; /* is set in a reply */
};

/* These are in name_codec.c. What they read points into the reader's bytes. */
void pmi_name_write_query(struct writer *writer, const struct pmi_name_query *query);
void pmi_name_read_query(struct reader *reader, struct pmi_name_query *query);
void pmi_name_write_item(struct writer *writer, const struct pmi_name_item *item);
/* Returns false at the end, or if the reader fails. */
bool pmi_name_read_item(struct reader *reader, struct pmi_name_item *item);

/* names.c */
struct pmi_names {
    struct pool *pool;
    size_t limit; /* once the pool holds this much, nothing more is kept */
    convene_group *group;
    const char *topic;
    struct pmi_name *table;
    struct pmi_name_waiter *waiters;
};

/* Call pmi_names_close afterwards, also after a failure. */
int pmi_names_open(struct pmi_names *names, struct pool *pool, size_t limit, convene_group *group,
                   const char *topic);
void pmi_names_close(struct pmi_names *names);

#endif
