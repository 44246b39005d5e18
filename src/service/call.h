/* Group calls, which ride sweeps. A call may take several, and its last asks for a last word. */
#ifndef SERVICE_CALL_H
#define SERVICE_CALL_H

#include "service/request.h"

enum { CALLS_EXCEPTED = 8 };

/* A sweep's payload. Then come the topic, the data as a padded blob, and a tally of the lives of
 * those that were restarted.
 *
 * Each makes a statement: the caller's calls below the floor have ended, but for the excepted. So a
 * member can forget them, and still never runs one twice. */
enum {
    ASKING_GROUP = 0,
    ASKING_INCARNATION = 16,
    ASKING_SERIAL = 24,
    ASKING_LIFE = 32,
    ASKING_WANTS_REPLY = 36,
    ASKING_IS_LAST = 37,
    ASKING_PATIENCE = 40,
    ASKING_STATEMENT = 48, /* counts them; the newest says the most */
    ASKING_FLOOR = 56,
    ASKING_EXCEPTED = 64,
    ASKING_SIZE = ASKING_EXCEPTED + 8 * CALLS_EXCEPTED
};

/* An answer's key in the tally: KEY_OUTCOME, the outcome, the code, and the data. */
enum { KEY_OUTCOME = SWEEP_KEYS, ANSWER_OUTCOME = 1, ANSWER_CODE = 4, ANSWER_DATA = 8 };

static inline bool entry_is_reply(const struct tally_entry *entry) {
    return entry->size >= ANSWER_DATA && entry->key[0] == KEY_OUTCOME &&
           entry->key[ANSWER_OUTCOME] == OUTCOME_REPLIED;
}

/* call.c: the replies of an operation that is a call, among other entries; else NULL. */
const struct tally *call_replies(const convene_op *op);

/* callee.c */
void callee_on_sweep(struct sweep *sweep);
void callees_forget_predecessors(convene_context *context);
void callees_close(convene_context *context);

#endif
