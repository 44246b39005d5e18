/* An inspection finds the state of the whole job, and changes no operation. Ranks are the world's.
 *
 *   inspection.c  surveys all members, and then has the oldest operations diagnosed
 *   survey.c      what each member says of itself
 *   waits.c       who comes last to collectives
 *   document.c    the result as JSON
 *   service.c     convene_inspect
 *   observers.c   the same for a process that is no member */
#ifndef SERVICE_INSPECT_INSPECT_H
#define SERVICE_INSPECT_INSPECT_H

#include "base/json.h"
#include "engine/diagnosis.h"
#include "wire/inspect.h"

enum { OPERATIONS_MOST = 256 };

/* An operation that is pending on some member. */
struct operation {
    struct op_id id;
    int64_t age;            /* on the member that has waited longest */
    struct rankset waiting; /* where it is pending */
    struct rankset members;
    char name[sizeof((struct blocker){0}).name];
    int named_by; /* how many members call it that */
};

struct inspection {
    convene_context *context;
    int chosen;
    struct multicast *multicast; /* of the survey, while that runs */
    struct tally survey;
    struct operation *operations; /* the oldest first */
    int operation_count, omitted_count;
    struct round *round; /* its targets are the first operations */
    struct timer limit;
    void (*done)(void *arg, convene_slice *document);
    void *arg;
};

/* inspection.c. `done` is called once, from a timer, and then the inspection is freed. It may hold
 * the document, which a NUL follows and which is NULL if memory ran out. NULL without memory. */
struct inspection *inspection_start(convene_context *context, int chosen,
                                    void (*done)(void *arg, convene_slice *document), void *arg);
/* Without a call of `done`. Takes NULL. */
void inspection_free(struct inspection *inspection);

/* observers.c */
void observers_on_question(convene_context *context, convene_channel *channel, int rank);
void observers_close(convene_context *context);

/* survey.c */
void survey_on_multicast(convene_context *context, struct multicast *multicast);
void surveys_close(convene_context *context);

/* waits.c. Adds this member's KEY_WAITS. */
void waits_report(const convene_context *context, struct tally *tally);
/* Leaves one KEY_WAITS for each of a bounded number of groups. */
void waits_condense(struct tally *tally);

enum { LAGGARDS_MOST = 8 };
struct laggard {
    int rank;
    int times, of; /* it was last in so many of so many collectives */
};
/* From a condensed tally. Returns how many there are, the most frequent first. */
int waits_find_laggards(struct tally *tally, struct laggard laggards[LAGGARDS_MOST]);

/* document.c. The round, if there is one, has ended. */
void document_write(struct inspection *inspection, struct json *json);

#endif
