/* Diagnosis is a pure function from the members' status reports to a failure report.
 *
 * An operation waits for members, and a member that has not made the call may wait in another
 * operation. The culprits are the sinks of that graph, the minority of signatures, or a cycle.
 *
 * Invariant: a member that answers, and has made the majority's call or waits for somebody else, is
 * blamed only if a link of its own carries nothing, or it is part of a deadlock. */
#ifndef DIAGNOSE_DIAGNOSE_H
#define DIAGNOSE_DIAGNOSE_H

#include "diagnose/report.h"

enum { VIEWS_MOST = 64 };

/* A view holds what the members of one operation have said about it, as statements of
 * wire/types.h. */
struct view {
    struct op_id id;
    struct rankset members;
    struct tally tally;
};

/* A member that was asked twice may have made the call in between. This drops its first answer. */
void view_drop_outdated(struct view *view);
/* Tells whether the operation is pending on some member. */
bool view_is_pending(const struct view *view);
/* Tells whether every member has answered or is certainly gone. */
bool view_accounts_for_all(const struct view *view);
/* Adds the members without whom the operation cannot end where it is pending. */
void view_find_needed(const struct view *view, struct rankset *needed);

/* The stage says for how long earlier snapshots have found no cause. */
enum snapshot_age {
    SNAPSHOT_FIRST,
    SNAPSHOT_REPEATED, /* none for a moment */
    SNAPSHOT_LASTING,  /* for as long as a link takes to show a cut */
    SNAPSHOT_FINAL     /* for so long that the operation must now end */
};

struct snapshot {
    struct pool *pool;
    int world_size, rank; /* `rank` is the member that collects the snapshot */
    struct view *views[VIEWS_MOST];
    int count;
    enum snapshot_age age;
    bool has_thread;   /* this member has a progress thread, so the others are likely to */
    bool needs_quorum; /* applies to a shrink */
    /* Asks for a view that the snapshot lacks, after which the diagnosis must be repeated. It
     * returns false if the view cannot be had. It may be NULL. */
    bool (*want)(void *arg, const struct blocker *blocker);
    bool (*find_host)(void *arg, int rank, char host[WIRE_HOST_MAX]); /* may be NULL */
    void *arg;
};

/* With CONVENE_OK, `report` is NULL if the operation may yet succeed, or it is too early to tell.
 * Before its deadline an operation fails only for a mismatch, or for a needed member that is down.
 * For a shrink, a report with the status CONVENE_OK is a proposal for the consensus. */
int diagnose(const struct snapshot *snapshot, const struct view *view, bool is_overdue,
             struct report **report);

#endif
