/* How the members of a group come to one failure report. Ranks are the world's.
 *
 *   watch.c      a pending collective gives cause for suspicion; a pending shrink always does
 *   diagnosis.c  the suspicion climbs the group's tree, and whoever has no superior coordinates
 *                (diagnosis_input.c takes in what the others send)
 *   round.c      the coordinator collects a snapshot, and has it diagnosed
 *   status.c     what each member reports about itself; progress.c speaks for those who have left
 *   ballot.c     for a shrink, the consensus on the result
 *   reports.c    the published report ends the operations
 *   blame.c      a round of its own for an operation that waits for one member */
#ifndef ENGINE_DIAGNOSIS_H
#define ENGINE_DIAGNOSIS_H

#include "diagnose/consensus.h"
#include "engine/collective.h"
#include "overlay/multicast.h"

/* These are in diagnosis.c. The first asks for a diagnosis of a pending operation, until that
 * request is withdrawn. */
void diagnosis_request(convene_op *op, const struct op_id *id, int urgency);
void diagnosis_withdraw(convene_op *op, const struct op_id *id);
/* Serves the timer of a collective or a shrink. It asks for a diagnosis at the deadline, and fails
 * the operation if no report comes. */
void diagnosis_on_timer(convene_op *op, const struct op_id *id);
/* Adopts a report that this member has made, and has it published. It takes ownership of the
 * report. NULL means that memory ran out. */
void diagnosis_concede(convene_group *group, struct report *report);
void diagnoses_on_change(convene_context *context);
/* Tells whether this member has a report that nobody has published yet, or is publishing one. */
bool diagnoses_are_unpublished(const convene_context *context);
bool diagnoses_are_running(const convene_context *context);
void diagnoses_close(convene_context *context);

/* diagnosis_input.c */
int diagnosis_on_suspicion(convene_context *context, struct link *link,
                           const struct arrival *arrival);
int diagnosis_on_reports(convene_context *context, convene_slice list, bool are_published);
/* Handles a multicast of any of the engine's kinds. */
void diagnosis_on_multicast(convene_context *context, struct multicast *multicast);

/* These are in round.c. The first `targets` views of a round's snapshot are diagnosed, and the rest
 * explain them. */
enum { TARGETS_MOST = 16 };
struct round;
/* Starts the multicast that fills a view, with the round as the argument of `done`. */
typedef struct multicast *round_query(struct round *round, const struct view *view,
                                      void (*done)(void *arg, struct multicast *multicast));
struct round {
    convene_context *context;
    round_query *query;
    struct snapshot snapshot;
    struct multicast *queries[VIEWS_MOST];
    int open; /* counts the queries that are running */
    int targets;
    bool is_overdue[TARGETS_MOST];
    struct report *reports[TARGETS_MOST]; /* are NULL where there is none */
    void (*done)(void *arg);              /* runs from a timer, and may free the round */
    void *arg;
};
struct round *round_new(convene_context *context, enum snapshot_age age, void (*done)(void *arg),
                        void *arg);
/* Makes a round with its own kind of query. Neither the members nor the counters take it for a
 * diagnosis. */
struct round *round_new_with(convene_context *context, round_query *query, void (*done)(void *arg),
                             void *arg);
/* Returns false without memory. */
bool round_add_target(struct round *round, const struct op_id *id, const struct rankset *members,
                      bool is_overdue);
/* The round may be NULL. */
void round_free(struct round *round);

/* status.c */
void status_report(convene_context *context, const struct op_id *id, struct tally *tally);

/* These are in progress.c. The first adds what those ranks' progress on a group says about the
 * operation. */
bool progress_report(const struct progress *progress, const struct op_id *id,
                     const struct rankset *ranks, struct tally *tally);
/* Tells whether a member that has dropped decisions may have had one on that shrink. `progress` is
 * NULL if it has none for the group. */
bool progress_may_hide_decision(const struct progress *progress, const struct op_id *id);
/* Adds what the leave records in the membership table say about the view's operation. */
void leave_records_report(convene_context *context, struct view *view);
/* Makes this member's own leave record, which is empty if memory ran out. */
convene_slice leave_record_make(convene_context *context);

/* In ballot.c, a ballot is one attempt to have the round's proposal chosen, or else an earlier
 * one. */
struct ballot {
    struct round *round;
    struct multicast *multicast;
    uint64_t number;
    struct report *value;
    void (*done)(void *arg, struct report *decision); /* gets NULL if the ballot failed */
    void *arg;
};
/* Returns false without memory. */
bool ballot_start(struct ballot *ballot, struct round *round,
                  void (*done)(void *arg, struct report *decision), void *arg);
void ballot_stop(struct ballot *ballot);
void ballot_note_accepted(convene_group *group, struct report *value);
/* Adds what this member last accepted before the shrink with that index. */
void ballot_say_earlier(const convene_group *group, int index, struct tally *tally);
/* This is in shrink.c. It ends the shrinks before that one here, unless this member has called
 * it. */
void shrinks_end_before(convene_group *group, int index);
/* Tells whether this member is stuck: it may not adopt that shrink's decision, since it has
 * promised a higher ballot, and too few members are left to vote for a new one. */
bool ballot_is_futile(convene_context *context, const struct view *view,
                      const struct report *report);
/* Votes on a MULTICAST_PREPARE or a MULTICAST_ACCEPT. Gives the shrink's id, or returns false. */
bool ballot_vote(convene_context *context, struct multicast *multicast, struct op_id *id);

/* These are in reports.c. The first returns this member's report on that operation, or NULL. */
struct report *reports_find(const convene_context *context, const struct op_id *id);
bool group_may_learn(convene_group *group, const struct report *decision);
/* Applies the report, now or when its operations start. Returns the report that this member keeps
 * for them, which is an earlier one if that covers as much, or NULL if it is not taken. */
struct report *reports_adopt(convene_context *context, struct report *report);
/* Returns the report for an operation that is starting, which the group need no longer keep. */
struct report *reports_take(convene_group *group, const struct op_id *id);
void reports_send(struct link *link, const struct report *report);
/* Makes the report that says why a group with a restarted member runs no collective. Returns NULL
 * without memory. */
struct report *report_on_restart(convene_group *group, uint64_t number);
void reports_close(convene_context *context);

/* blame.c */
void op_fail_without_memory(convene_op *op);
/* Fails an operation because of one member. */
void op_blame(convene_op *op, int status, int rank, convene_fate fate, const char *note);
void op_blame_all(convene_op *op, int status, const struct rankset fates[FATES], const char *note);
/* An operation's timer calls this once its deadline has passed. It finds out why the awaited member
 * has not acted, and then fails the operation. `if_late` is the note to use if that member answers
 * and is to blame. */
void op_blame_overdue(convene_op *op, enum series series, int rank, const char *note,
                      const char *if_late);
/* Fills in the whole blocker, for an operation whose class has a `blocker` function. */
void blocker_of_op(struct blocker *blocker, const convene_op *op);
/* Helps the `blocker` function of a service's operation, once that has set the members. */
void blocker_of_service(struct blocker *blocker, enum series series);
void blame_close(convene_context *context);

#endif
