#include "status/visit.h"

#include <stdio.h>

#include "link/link.h"
#include "transport/builtin.h"

struct outgoing {
    convene_frame frame;
    convene_slice body;
    unsigned char head[CONVENE_HEAD_MAX];
};

/* A transport never looks inside a channel, so a visit can stand in for one. */
static struct visit *visit_of(convene_channel *channel) { return (struct visit *)(void *)channel; }

static struct pool *pool_for(const struct visit *visit) { return visit->port->loop->pool; }

void visit_end(struct visit *visit, enum visit_state state, const char *cause) {
    void *connection = visit->connection;
    visit->connection = NULL;
    visit->state = state;
    snprintf(visit->cause, sizeof visit->cause, "%s", cause);
    if (connection) visit->port->transport.disconnect(visit->port->self, connection);
    proof_free(visit->proof);
    seal_free(visit->seal);
    visit->proof = NULL;
    visit->seal = NULL;
}

static void end_without_memory(struct visit *visit) {
    visit_end(visit, VISIT_FAILED, convene_strerror(CONVENE_ENOMEM));
}

static void send_frame(struct visit *visit, const unsigned char *head, size_t head_size,
                       convene_slice body) {
    struct outgoing *outgoing = pool_alloc(pool_for(visit), sizeof *outgoing);
    if (!outgoing) {
        end_without_memory(visit);
        return;
    }
    outgoing->body = slice_hold(body);
    memcpy(outgoing->head, head, head_size);
    outgoing->frame = (convene_frame){.head = outgoing->head,
                                      .head_size = head_size,
                                      .slices = &outgoing->body,
                                      .slice_count = body.size > 0,
                                      .body_size = body.size};
    visit->port->transport.send(visit->port->self, visit->connection, &outgoing->frame);
}

static void on_sent(convene_frame *frame, bool left) {
    (void)left;
    struct outgoing *outgoing = CONTAINER_OF(frame, struct outgoing, frame);
    slice_drop(&outgoing->body);
    pool_free(outgoing);
}

void visit_begin(struct visit *visit) {
    convene_error error = {0};
    visit->state = VISIT_CONNECTING;
    int status = visit->port->transport.connect(visit->port->self, 0, visit->address, (void *)visit,
                                                &visit->connection, &error);
    if (status == CONVENE_OK) return;
    visit_end(visit, status == CONVENE_EINVAL ? VISIT_FAILED : VISIT_IDLE, error.text);
}

static void on_connected(convene_channel *channel) {
    struct visit *visit = visit_of(channel);
    unsigned char head[GREETING_SIZE];
    convene_slice body = {0};
    store_greeting(head, FRAME_OBSERVE);
    visit->state = VISIT_GREETING;
    if (visit->keys->count &&
        proof_begin(visit->port->loop, visit->keys, head, &body, &visit->proof) != CONVENE_OK)
        end_without_memory(visit);
    else
        send_frame(visit, head, sizeof head, body);
    slice_drop(&body);
}

static void on_refusal(struct visit *visit, unsigned refusal) {
    if (refusal == REFUSAL_KEY && !visit->keys->count)
        visit_end(visit, VISIT_ABSENT, "the job has a key: give --key-file, or set CONVENE_KEY");
    else if (refusal <= REFUSAL_RETRY || refusal >= REFUSALS)
        visit_end(visit, VISIT_IDLE, "it is still starting, or busy with other observers");
    else
        visit_end(visit, refusal == REFUSAL_VERSION ? VISIT_FAILED : VISIT_ABSENT,
                  refusal_text((enum refusal)refusal));
}

static void on_challenge(struct visit *visit, const unsigned char *head,
                         const convene_slice *body) {
    if (visit->proof &&
        proof_finish(visit->port->loop, visit->proof, head, body, &visit->seal) != CONVENE_OK)
        visit_end(visit, VISIT_ABSENT, refusal_text(REFUSAL_KEY));
    else
        visit->state = VISIT_GREETED;
}

void visit_ask(struct visit *visit, int rank) {
    unsigned char head[QUESTION_SIZE] = {FRAME_QUESTION}, sealed[SEALED_SIZE];
    convene_slice body = {0};
    store32(head + QUESTION_RANK, (uint32_t)rank);
    visit->state = VISIT_ASKING;
    if (!visit->seal)
        send_frame(visit, head, sizeof head, body);
    else if (slice_new(pool_for(visit), sizeof head, &body) == CONVENE_OK &&
             seal_frame(visit->seal, &(convene_frame){.head = head, .head_size = sizeof head},
                        sealed, body.data))
        send_frame(visit, sealed, sizeof sealed, body);
    else
        end_without_memory(visit);
    slice_drop(&body);
}

static void on_answer(struct visit *visit, const unsigned char *head, size_t head_size,
                      convene_slice body) {
    if (visit->seal) {
        head_size = seal_open(visit->seal, head, head_size, &body);
        head = body.data;
        body = slice_part(body, head_size, body.size - head_size);
    }
    if (head_size < DOCUMENT_SIZE || head[0] != FRAME_DOCUMENT) {
        visit_end(visit, VISIT_FAILED, "its answer was changed on the way");
        return;
    }
    int status = -head[DOCUMENT_STATUS];
    char cause[200];
    error_printable(cause, sizeof cause, body.data, body.size);
    if (status == CONVENE_OK) visit->document = slice_hold(body);
    visit_end(visit,
              status == CONVENE_OK       ? VISIT_ANSWERED
              : status == CONVENE_EINVAL ? VISIT_FAILED
                                         : VISIT_IDLE,
              cause);
}

static void on_received(convene_channel *channel, const void *bytes, size_t head_size,
                        const convene_slice *given) {
    struct visit *visit = visit_of(channel);
    const unsigned char *head = bytes;
    convene_slice body = given ? *given : (convene_slice){0};
    if (visit->state == VISIT_ASKING)
        on_answer(visit, head, head_size, body);
    else if (visit->state == VISIT_GREETING && head_size >= REFUSE_SIZE && head[0] == FRAME_REFUSE)
        on_refusal(visit, head[REFUSE_REASON]);
    else if (visit->state == VISIT_GREETING && head_size >= GREETING_SIZE &&
             is_greeting(head, head_size, FRAME_CHALLENGE))
        on_challenge(visit, head, &body);
    else
        visit_end(visit, VISIT_ABSENT, "it does not speak convene's protocol");
}

static int on_place(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                    convene_slice *body) {
    (void)head, (void)head_size;
    struct visit *visit = visit_of(channel);
    if (body_size > CONVENE_BODY_MAX) {
        visit_end(visit, VISIT_ABSENT, "it does not speak convene's protocol");
        return CONVENE_EPROTOCOL;
    }
    int status = slice_new(pool_for(visit), body_size, body);
    if (status != CONVENE_OK) end_without_memory(visit);
    return status;
}

static void on_closed(convene_channel *channel, convene_peer_condition condition,
                      const char *cause) {
    struct visit *visit = visit_of(channel);
    bool is_refused = visit->state == VISIT_CONNECTING &&
                      (condition == CONVENE_PEER_REFUSED || condition == CONVENE_PEER_GONE);
    visit_end(visit, is_refused ? VISIT_ABSENT : VISIT_IDLE, cause ? cause : "it hung up");
}

static const char *no_setting(const convene_transport_host *host, const char *key) {
    (void)host, (void)key;
    return NULL;
}

/* The connection that lacked a descriptor fails with the same cause. */
static void on_starved(const convene_transport_host *host, const char *cause) {
    (void)host, (void)cause;
}

const convene_transport_host visits_host = {.members = 1,
                                            .setting = no_setting,
                                            .connected = on_connected,
                                            .place = on_place,
                                            .received = on_received,
                                            .sent = on_sent,
                                            .closed = on_closed,
                                            .starved = on_starved};

int visits_open(struct port *port, struct loop *loop, convene_error *error) {
    return port_open(port, loop, &visits_host, &tcp_transport,
                     &(struct tcp_options){.dials_only = true}, error);
}
