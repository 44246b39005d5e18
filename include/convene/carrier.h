/* Lets the host's own messaging carry a context's messages: convene_carrier_new(3).
 *
 * The host's channel may fail, lose, repeat and reorder messages, but must not alter them.
 * These calls belong to the thread that owns the context. As after any call, the host then reads
 * convene_poll_timeout again. */
#ifndef CONVENE_CARRIER_H
#define CONVENE_CARRIER_H

#include <convene.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CONVENE_CARRIER_LIMIT_MIN 256
#define CONVENE_CARRIER_LIMIT_DEFAULT 65536
#define CONVENE_CARRIER_LIMIT_MAX 1048576

typedef struct convene_carrier convene_carrier;
typedef struct convene_parcel convene_parcel; /* one message on its way out */

/* Sends the bytes to that world rank without blocking. They stay valid until the host passes
 * `parcel` to convene_carrier_done. It may call only that and convene_carrier_deliver. */
typedef void (*convene_carry_fn)(int rank, const void *data, size_t size, convene_parcel *parcel,
                                 void *arg);

/* Returns NULL if memory runs out or `send` is NULL. A carrier serves one context at a time. */
convene_carrier *convene_carrier_new(convene_carry_fn send, void *arg);
/* Sets the size of the largest message that `send` is given. */
int convene_carrier_set_limit(convene_carrier *carrier, size_t size);
/* This may come before the context's close, but not before its open. */
void convene_carrier_free(convene_carrier *carrier);

/* Works like convene_config_set_transport, with the carrier as the transport. */
int convene_config_set_carrier(convene_config *config, convene_carrier *carrier);

/* The host calls this once for each `parcel`, inside the send function or later, even after the
 * context's close. CONVENE_OK says that the message is on its way, and CONVENE_EREFUSED that the
 * rank's process is certainly not there. After any other status the message is sent again, with
 * backoff. */
void convene_carrier_done(convene_parcel *parcel, int status);

/* Copies a message that came from that world rank, and the next convene_progress acts on it. The
 * result is only for the log, since the sender repeats a message that is dropped. */
int convene_carrier_deliver(convene_carrier *carrier, int rank, const void *data, size_t size);

#ifdef __cplusplus
}
#endif

#endif
