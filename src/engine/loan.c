/* Gives lent buffers back. Once an operation has ended or been freed, nothing touches the buffers
 * that its caller lent. What peers have not acknowledged may have to be sent again, so it is
 * copied. */
#include "engine/collective.h"
#include "engine/flow.h"

/* A complete operation waits this long for acknowledgements, which spare it that copy. The
 * time grows with the bytes that are still lent, since sockets can hold several MiB each. */
#define LINGER_FOR_MIB (10 * MILLISECOND)
#define LINGER_MOST (100 * MILLISECOND)

static void on_lingered(struct timer *timer) {
    struct collective *collective = CONTAINER_OF(timer, struct collective, linger);
    collective->has_lingered = true;
    collective_end_if_complete(collective);
}

bool collective_lingers(struct collective *collective) {
    if (collective->record->lent <= LENT_COPIED_MOST || collective->has_lingered ||
        collective->op.is_detached)
        return false;
    collective->linger.fire = on_lingered;
    int64_t mebibytes = (int64_t)((collective->record->lent + MIB - 1) / MIB);
    loop_within(&collective->op.context->loop, &collective->linger,
                MIN(mebibytes * LINGER_FOR_MIB, LINGER_MOST));
    return true;
}

int collective_return_loan(struct collective *collective) {
    convene_context *context = collective->op.context;
    convene_buffer *loan = collective->class->loan(collective->machine);
    buffer_hold(loan);
    int status = collective->class->detach(collective->machine, op_is_pending(&collective->op));
    timer_stop(&collective->linger);
    if (loan && buffer_is_shared(loan)) {
        flow_recall(context, loan);
        links_recall(&context->links, loan);
    }
    buffer_drop(loan);
    return status;
}
