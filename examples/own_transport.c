/* A transport of one's own: members in one process hand each other frames in memory.
 * The library adds authentication, acknowledgements and reconnection. */
#include <convene.h>
#include <convene/transport.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEMBERS = 4 };

/* One end of a channel. A frame waits with its sender until the other end has taken it. */
struct end {
    struct end *next, *other; /* `other` is NULL once the other end has disconnected */
    enum { DIALED, CALLED, UP, CLOSED, GONE } state;
    convene_channel *channel;
    convene_frame *first, *last;
    const convene_transport_host *host;
};

static struct member {
    const convene_transport_host *host; /* is NULL unless the member is open */
    struct end *ends;
} members[MEMBERS];

static int own_open(const convene_transport_host *host, void *arg, void **self,
                    convene_error *error) {
    (void)error;
    struct member *member = *self = arg;
    member->host = host;
    return CONVENE_OK;
}

static int own_connect(void *self, int rank, const char *address, convene_channel *channel,
                       void **connection, convene_error *error) {
    (void)address, (void)error;
    struct member *from = self, *to = &members[rank];
    struct end *near = malloc(sizeof *near), *far = malloc(sizeof *far);
    if (!near || !far || !to->host) {
        free(near);
        free(far);
        return CONVENE_ESYSTEM; /* the library tries again */
    }
    *near = (struct end){from->ends, far, DIALED, channel, .host = from->host};
    *far = (struct end){to->ends, near, CALLED, .host = to->host};
    *connection = from->ends = near;
    to->ends = far;
    return CONVENE_OK;
}

static void own_send(void *self, void *connection, convene_frame *frame) {
    (void)self;
    struct end *end = connection;
    frame->next = NULL;
    *(end->first ? &end->last->next : &end->first) = frame;
    end->last = frame;
}

static void give_back_first(struct end *end, bool left) {
    convene_frame *frame = end->first;
    end->first = frame->next;
    end->host->sent(frame, left);
}

static void own_disconnect(void *self, void *connection) {
    (void)self;
    struct end *end = connection;
    end->state = GONE;
    if (end->other) end->other->other = NULL;
    end->other = NULL;
    while (end->first) give_back_first(end, false);
}

static void take_frame(struct end *end) {
    const convene_frame *frame = end->other->first;
    unsigned char head[CONVENE_HEAD_MAX];
    size_t head_size = frame->head_size, at = 0;
    memcpy(head, frame->head, head_size);
    convene_slice body;
    if (end->host->place(end->channel, head, head_size, frame->body_size, &body) != CONVENE_OK)
        return;
    for (size_t i = 0; i < frame->slice_count; at += frame->slices[i++].size)
        if (frame->slices[i].size)
            memcpy(body.data + at, frame->slices[i].data, frame->slices[i].size);
    give_back_first(end->other, true);
    end->host->received(end->channel, head, head_size, &body);
    end->host->buffer_drop(body.buffer);
}

/* The library may send or disconnect inside any of these calls. */
static void serve(struct end *end) {
    const convene_transport_host *host = end->host;
    if (end->state == DIALED) {
        end->state = UP;
        host->connected(end->channel);
    } else if (end->state == CALLED) {
        end->state = UP;
        end->channel = host->accepted(host, end);
        if (!end->channel) own_disconnect(NULL, end);
    } else if (end->state == UP && !end->other) {
        end->state = CLOSED;
        host->closed(end->channel, CONVENE_PEER_CANNOT_TELL, "the peer disconnected");
    } else if (end->state == UP && end->other->first) {
        take_frame(end);
    }
}

static void own_progress(void *self) {
    for (struct end *end = ((struct member *)self)->ends; end; end = end->next) serve(end);
}

static void own_close(void *self) {
    struct member *member = self;
    while (member->ends) {
        struct end *end = member->ends;
        member->ends = end->next;
        own_disconnect(self, end); /* it may never have been accepted */
        free(end);
    }
    member->host = NULL;
}

/* The loop below never sleeps. A host that does needs `deadline`, or `ready` with a descriptor. */
static const convene_transport own = {
    .size = sizeof own,
    .name = "memory",
    .flags = CONVENE_TRANSPORT_BY_RANK,
    .open = own_open,
    .close = own_close,
    .connect = own_connect,
    .send = own_send,
    .disconnect = own_disconnect,
    .progress = own_progress,
};

static convene_context *contexts[MEMBERS];
static convene_op *ops[MEMBERS];

static void check(int status) {
    if (status == CONVENE_OK) return;
    fprintf(stderr, "own_transport: %s\n", convene_strerror(status));
    exit(1);
}

static void finish_all(void) {
    for (int waiting = 0; waiting < MEMBERS; waiting++) {
        while (convene_op_status(ops[waiting]) == CONVENE_EPENDING)
            for (int rank = 0; rank < MEMBERS; rank++) convene_progress(contexts[rank]);
        check(convene_op_status(ops[waiting]));
    }
}

static void open_member(int rank) {
    char text[16];
    convene_config *config = convene_config_new();
    snprintf(text, sizeof text, "%d", rank);
    check(convene_config_set(config, "rank", text, NULL));
    snprintf(text, sizeof text, "%d", MEMBERS);
    check(convene_config_set(config, "size", text, NULL));
    check(convene_config_set_transport(config, &own, &members[rank]));
    check(convene_open(config, &contexts[rank], NULL));
    convene_config_free(config);
}

int main(void) {
    for (int32_t rank = 0; rank < MEMBERS; rank++) {
        open_member(rank);
        check(convene_allreduce(convene_world(contexts[rank]), &rank, 1, CONVENE_INT32, CONVENE_SUM,
                                &ops[rank]));
    }
    finish_all();
    for (int rank = 0; rank < MEMBERS; rank++) {
        printf("member %d: the ranks add up to %d\n", rank,
               (int)*(const int32_t *)convene_result(ops[rank], 0, NULL));
        convene_op_free(ops[rank]);
        check(convene_shutdown(contexts[rank], &ops[rank]));
    }
    finish_all();
    for (int rank = 0; rank < MEMBERS; rank++) {
        convene_op_free(ops[rank]);
        convene_close(contexts[rank]);
    }
    return 0;
}
