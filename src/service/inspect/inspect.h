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

/* This is an operation that is pending on some member. */
struct operation {
    struct op_id id;
    int64_t age;            /* is its age on the member that has waited longest */
    struct rankset waiting; /* are the members on which it is pending */
    struct rankset members;
    char name[sizeof((struct blocker){0}).name];
    int named_by; /* counts the members that give it this name */
};

struct inspection {
    convene_context *context;
    int chosen;
    struct multicast *multicast; /* is set while the survey runs */
    struct tally survey;
    struct operation *operations; /* the oldest first */
    int operation_count, omitted_count;
    struct round *round; /* diagnoses the first of `operations` */
    struct timer limit;
    void (*done)(void *arg, convene_slice *document);
    void *arg;
};

/* These are in inspection.c. `done` is called once, from a timer, and then the inspection is freed.
 * `done` may keep a reference to the document, which ends with a NUL, or is NULL if memory ran out.
 * inspection_start returns NULL without memory. */
struct inspection *inspection_start(convene_context *context, int chosen,
                                    void (*done)(void *arg, convene_slice *document), void *arg);
/* Frees it without calling `done`. It accepts NULL. */
void inspection_free(struct inspection *inspection);

/* observers.c */
void observers_on_question(convene_context *context, convene_channel *channel, int rank);
void observers_close(convene_context *context);

/* survey.c */
void survey_on_multicast(convene_context *context, struct multicast *multicast);
void surveys_close(convene_context *context);

/* These are in waits.c. The first adds this member's KEY_WAITS. */
void waits_report(const convene_context *context, struct tally *tally);
/* Leaves one KEY_WAITS for each of a bounded number of groups. */
void waits_condense(struct tally *tally);

enum { LAGGARDS_MOST = 8 };
struct laggard {
    int rank;
    int times, of; /* it was last in `times` out of `of` collectives */
};
/* Finds the members that come last most often, the most frequent first, and returns their number.
 * The tally must be condensed. */
int waits_find_laggards(struct tally *tally, struct laggard laggards[LAGGARDS_MOST]);

/* This is in document.c. The round, if there is one, must have ended. */
void document_write(struct inspection *inspection, struct json *json);

#endif
