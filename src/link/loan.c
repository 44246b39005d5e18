/* Handles memory that the library's caller has lent to an operation. Messages are sent straight
 * from it and received straight into it, until it is recalled. Only a transport that borrows is
 * given such memory. */
#include "link/inner.h"

void loan_replace_body(struct outgoing *outgoing, convene_slice copy) {
    buffer_drop(outgoing->own);
    outgoing->own = copy.buffer;
    outgoing->slices[0] = copy;
    outgoing->frame.slice_count = 1;
}

bool loan_copy_body(struct outgoing *outgoing) {
    struct pool *pool = outgoing->channel->links->loop->pool;
    convene_slice copy;
    if (slices_join(pool, outgoing->slices, outgoing->frame.slice_count, 0, &copy) != CONVENE_OK)
        return false;
    loan_replace_body(outgoing, copy);
    return true;
}

bool loan_on_send(struct outgoing *outgoing) {
    convene_channel *channel = outgoing->channel;
    if (!channel_borrows(channel)) return loan_copy_body(outgoing);
    /* The loan then counts as shared even if the message lets go of it first. */
    buffer_hold(outgoing->own = outgoing->slices[0].buffer);
    LL_PREPEND(channel->links->lent, outgoing);
    return true;
}

void loan_on_sent(struct outgoing *outgoing) {
    LL_DELETE(outgoing->channel->links->lent, outgoing);
}
