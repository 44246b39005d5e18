/* A payload decides how a call's data is kept and travels. Each `init` copies or borrows the input.
 * Its `close` must be called also after a failure, or if there was no `init`. */
#ifndef COLL_PAYLOADS_H
#define COLL_PAYLOADS_H

#include "coll/machine.h"

extern const struct payload records_payload, value_payload, array_payload, routed_payload,
    direct_payload;

int records_init(struct coll *coll, const struct coll_input *input);
/* Call this after places_make_stripes. */
int records_reorder(struct coll *coll, const struct places *before);
const void *records_result(const struct coll *coll, int rank, size_t *size);
void records_close(struct records *records);

/* The first makes this member's host its record. The second makes the layout from all records. */
int hosts_init(struct coll *coll);
int hosts_finish(struct coll *coll);

int value_init(struct coll *coll, const struct coll_input *input);
int array_init(struct coll *coll, const struct coll_input *input);

int routed_init(struct coll *coll, const struct coll_input *input);
const void *routed_result(const struct coll *coll, int rank, size_t *size);
void routed_close(struct coll *coll);

/* Sets up an output of that size, which is also the input. That is `into` itself if it is large
 * enough to borrow, or else memory of the pool. */
int buffers_open(struct coll *coll, void *into, size_t size);
/* Call this when the collective is done. */
void buffers_finish(struct coll *coll);
void buffers_close(struct buffers *buffers);

#endif
