/* Group calls, which are multicasts. A call may take several, and members answer its last at once.
 */
#ifndef SERVICE_CALL_H
#define SERVICE_CALL_H

#include "service/request.h"

static inline bool entry_is_reply(const struct tally_entry *entry) {
    return entry->size >= ANSWER_DATA && entry->key[0] == KEY_OUTCOME &&
           entry->key[ANSWER_OUTCOME] == OUTCOME_REPLIED;
}

/* call.c: the replies of an operation that is a call, among other entries; else NULL. */
const struct tally *call_replies(const convene_op *op);

#endif
