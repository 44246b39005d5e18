/* By HELLO and CHALLENGE, each end learns that the other belongs to the job. With a key they prove
 * it. Without one they ask the kernel, and use no cryptography. */
#include "link/inner.h"

static void make_head(convene_channel *channel, enum frame_type type,
                      unsigned char head[GREETING_SIZE]) {
    struct links *links = channel->links;
    channel->was_complete = links->owner->standing(links->arg).is_complete;
    channel->greeted_at = (int64_t)loop_stamp(links->loop);
    store_greeting(head, type);
    store32(head + GREETING_FROM, (uint32_t)links->options.rank);
    store32(head + GREETING_TO, (uint32_t)channel->rank);
    store64(head + GREETING_JOB, hash_text(links->options.job));
    store64(head + GREETING_INCARNATION, links->incarnation);
}

/* Sets the channel's mark if the peer is this user's, on this host. Members that are given
 * different host names get different marks, and so count as being on different hosts. */
static enum refusal ask_kernel(convene_channel *channel) {
    const struct links *links = channel->links;
    const struct port *port = &links->ports[channel->route].port;
    bool may_spare_sealing = links->keys->count && links->options.encrypt == ENCRYPT_AUTO;
    if (!port->transport.origin || !(links->options.loopback_only || may_spare_sealing))
        return REFUSAL_NONE;
    uint64_t mark = 0;
    convene_peer_origin origin = port->transport.origin(port->self, channel->connection, &mark);
    if (origin == CONVENE_ORIGIN_OWN_USER)
        channel->mark = (uint32_t)hash_mix(mark, hash_text(links->options.host));
    if (origin == CONVENE_ORIGIN_OWN_USER || !links->options.loopback_only) return REFUSAL_NONE;
    return origin == CONVENE_ORIGIN_OTHER_USER ? REFUSAL_USER : REFUSAL_UNIDENTIFIED;
}

/* Checks all that needs no key. A channel speaks the highest version that both ends have. */
static enum refusal check(convene_channel *channel, const unsigned char *head, size_t head_size,
                          const convene_slice *body) {
    const struct links *links = channel->links;
    if (load32(head + GREETING_LOWEST) > PROTOCOL_HIGHEST || head_size < GREETING_SIZE ||
        load32(head + GREETING_HIGHEST) < PROTOCOL_LOWEST)
        return REFUSAL_VERSION;
    if (head[0] != FRAME_OBSERVE && load64(head + GREETING_JOB) != hash_text(links->options.job))
        return REFUSAL_JOB;
    if (!links->keys) return REFUSAL_RETRY;
    if (!links->keys->count != !body->size) return REFUSAL_KEY;
    channel->incarnation = load64(head + GREETING_INCARNATION);
    return ask_kernel(channel);
}

static enum refusal refusal_of(int status) {
    if (status == CONVENE_OK) return REFUSAL_NONE;
    return status == CONVENE_EREFUSED ? REFUSAL_KEY : REFUSAL_RETRY;
}

static bool is_for_this_rank(const convene_channel *channel, const unsigned char *head) {
    return load32(head + GREETING_TO) == (uint32_t)channel->links->options.rank;
}

static bool send_greeting(convene_channel *channel, const unsigned char *head,
                          const convene_slice *body) {
    return channel_send(channel, head, GREETING_SIZE, body, body->size ? 1 : 0, NULL);
}

bool greeting_begin(convene_channel *channel) {
    struct links *links = channel->links;
    unsigned char hello[GREETING_SIZE];
    convene_slice body = {0};
    make_head(channel, FRAME_HELLO, hello);
    bool sent = (!links->keys->count || proof_begin(links->loop, links->keys, hello, &body,
                                                    &channel->proof) == CONVENE_OK) &&
                send_greeting(channel, hello, &body);
    slice_drop(&body);
    return sent;
}

enum refusal greeting_answer(convene_channel *channel, const struct keyring *keys,
                             const unsigned char *hello, size_t head_size,
                             const convene_slice *hello_body) {
    struct links *links = channel->links;
    enum refusal refusal = check(channel, hello, head_size, hello_body);
    if (refusal) return refusal;
    unsigned char challenge[GREETING_SIZE];
    convene_slice body = {0};
    struct answered answered = {0};
    bool is_member = hello[0] == FRAME_HELLO;
    if (is_member)
        make_head(channel, FRAME_CHALLENGE, challenge);
    else
        store_greeting(challenge, FRAME_CHALLENGE);
    if (keys->count)
        refusal = refusal_of(
            proof_answer(links->loop, keys, hello, hello_body, challenge, &body, &answered));
    if (!refusal && is_member && !is_for_this_rank(channel, hello)) refusal = REFUSAL_MEMBER;
    if (!refusal && answered.seal) limit_on_hello(channel, answered.nonce);
    if (!refusal && !send_greeting(channel, challenge, &body)) refusal = REFUSAL_RETRY;
    slice_drop(&body);
    if (refusal)
        seal_free(answered.seal);
    else
        channel->seal = answered.seal;
    return refusal;
}

enum refusal greeting_finish(convene_channel *channel, const unsigned char *challenge,
                             size_t head_size, const convene_slice *body) {
    enum refusal refusal = check(channel, challenge, head_size, body);
    if (!refusal && channel->proof)
        refusal = refusal_of(
            proof_finish(channel->links->loop, channel->proof, challenge, body, &channel->seal));
    proof_free(channel->proof);
    channel->proof = NULL;
    return refusal || is_for_this_rank(channel, challenge) ? refusal : REFUSAL_MEMBER;
}
