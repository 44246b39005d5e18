/* Makes failure reports, which are shared by reference, and their texts. Ranks are the world's. */
#ifndef DIAGNOSE_REPORT_H
#define DIAGNOSE_REPORT_H

#include "wire/diagnosis.h"
#include "wire/frame.h"

/* Makes a report that blames nobody yet. Returns NULL without memory. */
struct report *report_new(struct pool *pool, const struct op_id *id, int status, const char *text);
int report_decode(struct pool *pool, int members, convene_slice bytes, struct report **report);
static inline struct report *report_hold(struct report *report) {
    report->references++;
    return report;
}
/* The report may be NULL. */
void report_unref(struct report *report);

struct report_list {
    struct report_list *prev, *next;
    struct report *report; /* holds a reference */
};
/* Appends the report. Returns false without memory. */
bool report_list_add(struct pool *pool, struct report_list **list, struct report *report);
void report_list_drop(struct report_list **list, struct report_list *item);

#define RESTART_NOTE "after a rejoin, collectives need a new group"
#define DIRECTORY_NOTE "rank 0, which hands out the addresses, does not answer"

/* Returns the first operation that the report is on; its index is -1 if there is none. */
static inline struct op_id report_first_op(const struct report *report) {
    return (struct op_id){report->group, report->series, rankset_next(&report->ops, -1)};
}
convene_fate report_fate(const struct report *report, int rank);
/* Takes the ranks that the report names out of `ranks`. */
void report_remove_named(const struct report *report, struct rankset *ranks);
/* An abort covers every operation of its group, and an abort of the world those of every group. */
bool report_covers(const struct report *report, const struct op_id *id);
/* Tells whether `report` covers all that `other` does. */
bool report_includes(const struct report *report, const struct report *other);

/* The names of hosts come from the KEY_HOST statements of these tallies, and then from `find`. */
struct host_names {
    const struct tally *const *tallies;
    int tally_count;
    bool (*find)(void *arg, int rank, char host[WIRE_HOST_MAX]);
    void *arg;
};

/* Makes a report with a text such as "rank 5 (node12) dead; ranks 8-9 (node[15-16]) late", followed
 * by `note`. A rank that is in several sets gets the gravest fate. Returns NULL without memory. */
struct report *report_blaming(struct pool *pool, const struct op_id *id, int status,
                              const struct rankset fates[FATES], const struct host_names *hosts,
                              const char *note);
/* Writes a text such as "ranks 8-9". */
void describe_ranks(const struct rankset *ranks, struct text *text);
/* Starts another clause: adds "; " unless the text is empty. */
void text_next(struct text *text);

#endif
