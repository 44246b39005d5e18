/* This is a member's end of an observer's channel. It stays among the unauthenticated channels, so
 * their bounds on number and time hold for it too. */
#include "link/observer.h"

#include "link/inner.h"

/* An observer that has not asked by then may have been replayed. */
#define ASKING_TIME (250 * MILLISECOND)

bool observer_keys(const struct keyring *job, struct keyring *observer) {
    static const char purpose[] = "convene observer";
    observer->count = job->count;
    for (size_t i = 0; i < job->count; i++)
        if (!hmac_sha256(observer->keys[i], job->keys[i], purpose, sizeof purpose - 1))
            return false;
    return true;
}

/* Observers get half of those places at most, so that members can always connect. */
static bool make_room(struct links *links) {
    convene_channel *channel, *spare = NULL;
    int count = 0;
    DL_FOREACH (links->unauthenticated, channel) {
        if (!channel->is_observer) continue;
        count++;
        if (!spare && channel->state != CHANNEL_QUESTIONED &&
            links->loop->now - channel->since >= ASKING_TIME)
            spare = channel;
    }
    if (count < MIN(OBSERVERS_MOST, MAX(links->options.connections / 4, 1))) return true;
    channel_drop(spare);
    return spare;
}

static enum refusal on_greeting(convene_channel *channel, const unsigned char *head,
                                size_t head_size, const convene_slice *body) {
    struct links *links = channel->links;
    if (!links->keys || !make_room(links)) return REFUSAL_RETRY;
    struct keyring keys;
    enum refusal refusal = observer_keys(links->keys, &keys)
                               ? greeting_answer(channel, &keys, head, head_size, body)
                               : REFUSAL_RETRY;
    explicit_bzero(&keys, sizeof keys);
    if (refusal || channel->state == CHANNEL_GONE) return refusal;
    channel->is_observer = true;
    channel->state = CHANNEL_SENT_CHALLENGE;
    channel->since = links->loop->now;
    return REFUSAL_NONE;
}

static void on_frame(convene_channel *channel, const unsigned char *head) {
    struct links *links = channel->links;
    if (channel->state != CHANNEL_SENT_CHALLENGE || head[0] != FRAME_QUESTION) {
        channel_break(channel, CONVENE_PEER_CANNOT_TELL, "an observer may only ask once");
        return;
    }
    uint32_t rank = load32(head + QUESTION_RANK);
    channel->state = CHANNEL_QUESTIONED;
    channel->references++;
    links->owner->on_question(links->arg, channel,
                              rank > INT32_MAX ? links->options.rank : (int)rank);
}

const struct observer_role observer_role = {on_greeting, on_frame};

void observer_answer(convene_channel *channel, int status, const convene_slice *body) {
    const unsigned char head[DOCUMENT_SIZE] = {FRAME_DOCUMENT, (unsigned char)-status};
    if (channel->state == CHANNEL_QUESTIONED) {
        channel->state = CHANNEL_ANSWERED;
        channel->is_end_announced = true;
        channel->since = channel->links->loop->now;
        if (body->size > CONVENE_BODY_MAX - DOCUMENT_SIZE ||
            !channel_send(channel, head, sizeof head, body, body->size ? 1 : 0, NULL))
            channel_drop(channel);
    }
    channel_unref(channel);
}
