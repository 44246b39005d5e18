/* Keeps the memory of a value or of an array of equal blocks, which is the pool's or the
 * caller's. */
#include "coll/payloads/payloads.h"

/* Up to this size, a copy in and a copy out cost less than keeping track of a loan. */
#define COPIED_MOST (32 * KIB)

int buffers_open(struct coll *coll, void *into, size_t size) {
    struct buffers *buffers = &coll->buffers;
    if (into && size > COPIED_MOST) {
        buffers->loan = buffer_new_loan(coll->pool);
        if (!buffers->loan) return CONVENE_ENOMEM;
        buffers->output = (convene_slice){buffers->loan, into, size};
    } else {
        if (slice_new(coll->pool, size, &buffers->output) != CONVENE_OK) return CONVENE_ENOMEM;
        buffers->copy_to = into;
    }
    buffers->is_callers = into;
    buffers->input = slice_hold(buffers->output);
    return CONVENE_OK;
}

void buffers_finish(struct coll *coll) {
    struct buffers *buffers = &coll->buffers;
    if (buffers->copy_to)
        pool_copy(coll->pool, buffers->copy_to, buffers->output.data, buffers->output.size);
}

void buffers_close(struct buffers *buffers) {
    slice_drop(&buffers->input);
    slice_drop(&buffers->output);
    buffers->loan = NULL;
}

convene_buffer *coll_loan(const struct coll *coll) { return coll->buffers.loan; }

void coll_release(struct coll *coll) {
    struct buffers *buffers = &coll->buffers;
    buffers->copy_to = NULL;
    if (!buffers->loan) return;
    /* A body that was received into its place needs no further work. */
    for (int i = 0; i < coll->schedule.receive_count; i++)
        if (coll->schedule.receives[i].body.buffer == buffers->loan)
            slice_drop(&coll->schedule.receives[i].body);
    buffers_close(buffers);
}

int coll_detach(struct coll *coll) {
    struct buffers *buffers = &coll->buffers, lent = *buffers;
    coll_release(coll);
    if (!lent.loan || coll->state == COLL_DONE) return CONVENE_OK;
    int status = slice_copy(coll->pool, lent.output.data, lent.output.size, &buffers->output);
    if (status == CONVENE_OK && lent.input.data != lent.output.data)
        return slice_copy(coll->pool, lent.input.data, lent.input.size, &buffers->input);
    buffers->input = slice_hold(buffers->output);
    return status;
}
