/* The handshake, and its refusals. See greeting.c for the first two frames.
 *
 *   dialer                      acceptor
 *   HELLO      ->                           version, job, ranks, incarnation
 *              <-  CHALLENGE                the same
 *   READY      ->                           settings and address, sealed if the job has a key
 *              <-  READY
 *
 * A HELLO can be replayed, so the acceptor acts on nothing until the dialer's READY.
 * Either end may answer REFUSE instead. When both dial at once, the lower rank settles it: it
 * sends READY on only one of the two channels, so no data ever goes out on the loser. */
#include <stdio.h>

#include "base/text.h"
#include "link/inner.h"

const char *refusal_text(enum refusal refusal) {
    static const char *const texts[REFUSALS] = {
        [REFUSAL_NONE] = "no reason was given",
        [REFUSAL_RETRY] = "it is not ready for this member, which is to retry",
        [REFUSAL_CROSSED] = "both ends connected at once",
        [REFUSAL_VERSION] = "the protocol version differs",
        [REFUSAL_JOB] = "the job name differs",
        [REFUSAL_KEY] = "the key differs",
        [REFUSAL_USER] = "the user differs, and the job has no key",
        [REFUSAL_MEMBER] = "another rank listens at that address",
        [REFUSAL_SIZE] = "the size differs",
        [REFUSAL_ENCRYPT] = "the setting encrypt differs",
        [REFUSAL_TRANSPORT] = "the setting transport differs",
        [REFUSAL_DUPLICATE] = "the rank is claimed twice",
        [REFUSAL_RESTARTED] =
            "the rank counts as dead, and was restarted without the setting rejoin",
        [REFUSAL_STALE] = "an earlier process had this rank",
        [REFUSAL_NEWCOMER] = "it was started after the job had formed",
        [REFUSAL_UNIDENTIFIED] = "the kernel does not tell the peer's user, so the job needs a key",
    };
    return texts[refusal];
}

static void enter(convene_channel *channel, enum channel_state state) {
    channel->state = state;
    channel->since = channel->links->loop->now;
}

static void give_up(convene_channel *channel, const char *cause) {
    channel_break(channel, CONVENE_PEER_CANNOT_TELL, cause);
}

/* Ends a dial with a refusal, whichever end it came from. */
static void end_dial(convene_channel *channel, enum refusal refusal, const char *cause) {
    struct link *link = channel->link;
    if (refusal >= REFUSAL_STALE) refusal = REFUSAL_RETRY;
    channel_drop(channel);
    link_on_broken(link, channel, false, CONVENE_PEER_CANNOT_TELL, refusal, cause);
}

static void send_refusal(convene_channel *channel, enum refusal refusal, uint32_t detail) {
    unsigned char head[REFUSE_SIZE] = {FRAME_REFUSE, (unsigned char)refusal};
    if (refusal == REFUSAL_VERSION) detail = PROTOCOL_HIGHEST;
    if (refusal == REFUSAL_SIZE) detail = (uint32_t)channel->links->options.members;
    if (refusal == REFUSAL_ENCRYPT) detail = channel->links->options.encrypt;
    store32(head + REFUSE_DETAIL, detail);
    channel->is_end_announced = channel_send(channel, head, sizeof head, NULL, 0, NULL);
}

/* `theirs` is the peer's size, `encrypt` or highest version, if that is what differs. */
static void describe_refusal(const struct links *links, enum refusal refusal, uint32_t theirs,
                             struct text *text) {
    static const char *const modes[] = {
        [ENCRYPT_OFF] = "off", [ENCRYPT_ON] = "on", [ENCRYPT_AUTO] = "auto"};
    text_add(text, "%s", refusal_text(refusal));
    if (refusal == REFUSAL_SIZE)
        text_add(text, " (%u there, %d here)", theirs, links->options.members);
    if (refusal == REFUSAL_ENCRYPT && theirs < LENGTH_OF(modes))
        text_add(text, " (%s there, %s here)", modes[theirs], modes[links->options.encrypt]);
    if (refusal == REFUSAL_VERSION)
        text_add(text, " (version %u there, version %d here)", theirs, PROTOCOL_HIGHEST);
}

/* A transport may send later, and would lose the refusal with the connection. */
static void close_when_sent(convene_channel *channel) {
    if (channel->queued)
        enter(channel, CHANNEL_REFUSING);
    else
        channel_drop(channel);
}

static void refuse(convene_channel *channel, enum refusal refusal, uint32_t detail) {
    struct links *links = channel->links;
    send_refusal(channel, refusal, detail);
    if (refusal >= REFUSAL_VERSION && refusal <= REFUSAL_RESTARTED) {
        char text[200];
        struct text line = text_in(text, sizeof text);
        text_add(&line,
                 "rank %d refused a process that claimed to be rank %d: ", links->options.rank,
                 channel->rank);
        describe_refusal(links, refusal, detail, &line);
        replace_text(links->loop->pool, &links->last_refusal, text);
        /* An outsider must not be able to flood the host's log. */
        if (links->loop->now >= links->quiet_until) {
            links->quiet_until = links->loop->now + SECOND;
            loop_log(links->loop, CONVENE_LOG_WARNING, "%s", text);
        }
    }
    close_when_sent(channel);
}

/* The link's peer may no longer listen at its address. `age` is as in on_replaced. */
static void note_replaced(convene_channel *channel, int64_t age) {
    struct link *link = channel->link;
    if (age) age += (int64_t)loop_stamp(link->links->loop) - channel->greeted_at;
    end_dial(channel, REFUSAL_RETRY, "another process listens in its place");
    if (!link_has_ended(link)) link->links->owner->on_replaced(link->links->arg, link, age);
}

void handshake_on_refuse(convene_channel *channel, const unsigned char *head) {
    enum refusal refusal = head[REFUSE_REASON] < REFUSALS ? head[REFUSE_REASON] : REFUSAL_NONE;
    uint32_t detail = load32(head + REFUSE_DETAIL);
    struct links *links = channel->links;
    char cause[200];
    struct text text = text_in(cause, sizeof cause);
    text_add(&text, "it refused rank %d: ", links->options.rank);
    describe_refusal(links, refusal, detail, &text);
    /* Before the CHALLENGE anybody can refuse, so such a refusal changes no member's record. */
    bool is_authentic = channel->state != CHANNEL_SENT_HELLO;
    if (channel->state == CHANNEL_OPEN || channel->state == CHANNEL_PARKING)
        give_up(channel, cause);
    else if (refusal == REFUSAL_NEWCOMER && is_authentic)
        note_replaced(channel, detail * MILLISECOND);
    else
        end_dial(channel, refusal, cause);
    if (refusal == REFUSAL_STALE && is_authentic) links->owner->on_stale(links->arg, detail);
}

/* The first sealed channel asks libcrypto, so a job without a key never starts it. */
static bool favours_ocb(struct links *links) {
    if (!links->has_chosen_cipher) links->favours_ocb = aead_ocb_is_faster();
    links->has_chosen_cipher = true;
    return links->favours_ocb;
}

/* Both ends decide alike, from what the two READYs say. Equal marks show one connection between two
 * sockets of this user on this host, with nothing in between. */
static void settle_sealing(convene_channel *channel, const struct ready *ready) {
    const struct link_options *own = &channel->links->options;
    bool stays_here = channel->mark && channel->mark == ready->mark;
    if (own->encrypt == ENCRYPT_ON || (own->encrypt == ENCRYPT_AUTO && !stays_here)) {
        if (channel->seal)
            channel->seal->uses_ocb = ready->favours_ocb && favours_ocb(channel->links);
        return;
    }
    seal_free(channel->seal);
    channel->seal = NULL;
}

static bool send_ready(convene_channel *channel, const struct link *link) {
    struct links *links = channel->links;
    struct writer body = {.pool = links->loop->pool};
    struct ready ready = {.members = (uint32_t)links->options.members,
                          .epoch = channel->epoch,
                          .encrypt = (uint8_t)links->options.encrypt,
                          .mark = channel->mark,
                          .favours_ocb = channel->seal && favours_ocb(links),
                          .direct_only = links->options.direct_only,
                          .standing = links->owner->standing(links->arg),
                          .session = link->session,
                          .peer_session = link->peer_session};
    for (int lane = 0; lane < LANES; lane++)
        ready.positions[lane] = stream_position(&link->streams[lane]);
    snprintf(ready.host, sizeof ready.host, "%s", links->options.host);
    snprintf(ready.address, sizeof ready.address, "%s", links_address(links, ROUTE_BASE));
    snprintf(ready.shared, sizeof ready.shared, "%s", links_address(links, ROUTE_SHARED));
    wire_encode(&body, wire_ready, &ready);
    static const unsigned char head[READY_SIZE] = {FRAME_READY};
    bool sent = !body.failed && channel_send(channel, head, sizeof head, &body.bytes, 1, NULL);
    slice_drop(&body.bytes);
    return sent;
}

static bool read_ready(const convene_slice *body, struct ready *ready) {
    return wire_decode(NULL, 0, *body, wire_ready, ready) == CONVENE_OK;
}

void handshake_on_connected(convene_channel *channel) {
    struct link *link = channel->link;
    bool was_away = link->attempt.condition == CONVENE_PEER_REFUSED ||
                    link->attempt.condition == CONVENE_PEER_NO_ANSWER;
    enter(channel, CHANNEL_SENT_HELLO);
    /* The peer can hear the probe only from now on. */
    if (was_away && link->asked_at) link->asked_at = channel->since;
    if (!greeting_begin(channel)) give_up(channel, "out of memory, or libcrypto failed");
}

static void on_hello(convene_channel *channel, const unsigned char *hello, size_t head_size,
                     const convene_slice *body) {
    channel->rank = (int)(load32(hello + GREETING_FROM) & INT32_MAX);
    enum refusal refusal = greeting_answer(channel, channel->links->keys, hello, head_size, body);
    if (refusal)
        refuse(channel, refusal, load32(hello + GREETING_HIGHEST));
    else
        enter(channel, CHANNEL_SENT_CHALLENGE);
}

static void on_challenge(convene_channel *channel, const unsigned char *challenge, size_t head_size,
                         const convene_slice *body) {
    enum refusal refusal = greeting_finish(channel, challenge, head_size, body);
    if (refusal) {
        end_dial(channel, refusal, refusal_text(refusal));
        return;
    }
    struct link *link = channel->link;
    if (link->incarnation && !link_has_ended(link) && link->incarnation != channel->incarnation) {
        if (channel->route == ROUTE_BASE)
            note_replaced(channel, 0);
        else
            give_up(channel, "another process listens in its place");
        return;
    }
    channel->epoch = link->paths[channel->route].epoch + 1;
    enter(channel, CHANNEL_SENT_READY);
    if (!send_ready(channel, link)) give_up(channel, "out of memory");
}

/* A peer with a newer session has dropped its messages and its positions, so this end does too. */
static enum refusal agree_on_session(struct link *link, const struct ready *ready) {
    if (ready->session < link->peer_session) return REFUSAL_RETRY;
    if (link->peer_session && ready->session > link->peer_session) link_restart(link);
    link->peer_session = ready->session;
    return REFUSAL_NONE;
}

static enum refusal admit(convene_channel *channel, struct link *link, const struct ready *ready,
                          uint32_t *detail) {
    struct links *links = channel->links;
    if (channel->route != ROUTE_BASE)
        return (links->direct_is_ready || channel->route == ROUTE_SHARED) &&
                       link->incarnation == channel->incarnation &&
                       link->peer_session == ready->session && link->session == ready->peer_session
                   ? REFUSAL_NONE
                   : REFUSAL_RETRY;
    struct claim claim = {channel->incarnation, ready, channel->was_complete, channel->link,
                          channel->greeted_at,  0};
    enum refusal refusal = links->owner->admit(links->arg, link, &claim);
    *detail = claim.detail;
    if (refusal) return refusal;
    if (link_has_ended(link) || channel->state == CHANNEL_GONE) return REFUSAL_RETRY;
    link->incarnation = channel->incarnation;
    return agree_on_session(link, ready);
}

static void open_channel(convene_channel *channel, struct link *link, const struct ready *ready) {
    struct links *links = channel->links;
    struct path *path = &link->paths[channel->route];
    if (!channel->link) channel_authenticate(channel, link);
    if (path->dial != channel) channel_drop(path->dial);
    channel_drop(path->open);
    settle_sealing(channel, ready);
    loop_log(links->loop, CONVENE_LOG_DEBUG, "rank %d: the channel is %s", link->rank,
             channel->seal ? "sealed" : "not sealed");
    enter(channel, CHANNEL_OPEN);
    DL_APPEND(links->open, channel);
    links->open_count++;
    if (!link->host) replace_text(links->loop->pool, &link->host, ready->host);
    char **address = &link->paths[ROUTE_BASE].address;
    if (!*address && *ready->address) replace_text(links->loop->pool, address, ready->address);
    if (*ready->shared && links->ports[ROUTE_SHARED].port.is_open &&
        strcmp(ready->host, links->options.host) == 0)
        replace_text(links->loop->pool, &link->paths[ROUTE_SHARED].address, ready->shared);
    for (enum lane lane = 0; lane < LANES && ready->peer_session == link->session; lane++)
        stream_on_ack(link, lane, ready->positions[lane]);
    link_on_opened(link, channel, &ready->standing);
}

/* Tells whether this end is the lower rank, and has already said READY on a channel that is at
 * least as new. */
static bool is_crossed(const struct link *link, const struct path *path, uint32_t epoch) {
    if (path->open && epoch <= path->epoch) return true;
    return link->links->options.rank < link->rank && path->dial &&
           path->dial->state == CHANNEL_SENT_READY && epoch <= path->dial->epoch;
}

static enum refusal check_dialer(convene_channel *channel, const struct ready *ready,
                                 struct link **link, uint32_t *detail) {
    struct links *links = channel->links;
    const struct link_options *own = &links->options;
    if (ready->members != (uint32_t)own->members || channel->rank >= own->members)
        return REFUSAL_SIZE;
    *detail = ready->encrypt;
    if (ready->encrypt != own->encrypt) return REFUSAL_ENCRYPT;
    if (ready->direct_only != own->direct_only) return REFUSAL_TRANSPORT;
    if (channel->rank == own->rank) return REFUSAL_DUPLICATE;
    *link = link_get(links, channel->rank);
    if (!*link) return REFUSAL_RETRY;
    enum refusal refusal = admit(channel, *link, ready, detail);
    if (refusal) return refusal;
    return is_crossed(*link, &(*link)->paths[channel->route], ready->epoch) ? REFUSAL_CROSSED
                                                                            : REFUSAL_NONE;
}

static void on_dialers_ready(convene_channel *channel, const struct ready *ready) {
    struct links *links = channel->links;
    struct link *link = NULL;
    uint32_t detail = ready->members;
    enum refusal refusal = check_dialer(channel, ready, &link, &detail);
    if (refusal >= REFUSAL_SIZE && refusal <= REFUSAL_TRANSPORT)
        links->owner->on_misfit(links->arg, channel->rank);
    if (refusal) {
        refuse(channel, refusal, detail);
        return;
    }
    channel->epoch = MAX(ready->epoch, link->paths[channel->route].epoch + 1);
    if (send_ready(channel, link))
        open_channel(channel, link, ready);
    else
        give_up(channel, "out of memory");
}

static void on_acceptors_ready(convene_channel *channel, const struct ready *ready) {
    uint32_t detail = 0;
    enum refusal refusal = admit(channel, channel->link, ready, &detail);
    if (channel->state == CHANNEL_GONE) return;
    if (refusal) {
        /* The acceptor has opened the channel, and expects what an open one carries. */
        settle_sealing(channel, ready);
        send_refusal(channel, refusal, detail);
        end_dial(channel, REFUSAL_RETRY, "another process listens in its place");
        return;
    }
    channel->epoch = ready->epoch;
    open_channel(channel, channel->link, ready);
}

/* An observer's mistakes say nothing about the job, so they are neither logged nor remembered. */
static void on_observe(convene_channel *channel, const unsigned char *head, size_t head_size,
                       const convene_slice *body) {
    enum refusal refusal =
        channel->links->owner->observers->on_greeting(channel, head, head_size, body);
    if (!refusal) return;
    send_refusal(channel, refusal, 0);
    close_when_sent(channel);
}

void handshake_on_frame(convene_channel *channel, const unsigned char *head, size_t head_size,
                        const convene_slice *body) {
    struct ready ready;
    if (head[0] == FRAME_REFUSE && channel->link) {
        handshake_on_refuse(channel, head);
        return;
    }
    switch (channel->state) {
    case CHANNEL_ACCEPTED:
        if (is_greeting(head, head_size, FRAME_OBSERVE)) {
            on_observe(channel, head, head_size, body);
            return;
        }
        if (!is_greeting(head, head_size, FRAME_HELLO)) break;
        on_hello(channel, head, head_size, body);
        return;
    case CHANNEL_SENT_HELLO:
        if (!is_greeting(head, head_size, FRAME_CHALLENGE)) break;
        on_challenge(channel, head, head_size, body);
        return;
    case CHANNEL_SENT_CHALLENGE:
        if (head[0] != FRAME_READY || !read_ready(body, &ready)) break;
        on_dialers_ready(channel, &ready);
        return;
    case CHANNEL_SENT_READY:
        if (head[0] != FRAME_READY || !read_ready(body, &ready)) break;
        on_acceptors_ready(channel, &ready);
        return;
    default: break;
    }
    give_up(channel, "it does not speak convene's protocol");
}
