/* An observer connects to one member, asks once for the job's state, and hangs up. It is no member,
 * has no link, and needs to know neither the job's name nor a rank.
 *
 *   observer                    member
 *   OBSERVE    ->                           as HELLO, with only the versions
 *              <-  CHALLENGE                the same
 *   QUESTION   ->                           sealed if the job has a key
 *              <-  DOCUMENT
 *
 * Its keys are derived from the job's, and serve for nothing else. */
#ifndef LINK_OBSERVER_H
#define LINK_OBSERVER_H

#include "link/keyring.h"
#include "link/link.h"

enum { OBSERVERS_MOST = 32 };

/* Put this into struct link_owner. */
extern const struct observer_role observer_role;

/* Derives an observer's keys from the job's. Returns false without memory. */
bool observer_keys(const struct keyring *job, struct keyring *observer);
/* Answers on_question with a document, or the text of an error. The channel may have broken
 * meanwhile. */
void observer_answer(convene_channel *channel, int status, const convene_slice *body);

#endif
