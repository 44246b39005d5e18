/* One question and one answer on a connection of the TCP transport:
 *
 *   question   magic, the job's name, a nonce, and a MAC of those
 *   answer     a salt, and a MAC of the question, the salt and the body; the body is the address
 *
 * The job's key is derived from the secret and the salt. Rank 0 draws the salt when it starts, so a
 * process that got its key from an earlier rank 0 cannot join. Neither message holds a secret. */
#include "bootstrap/discovery.h"

#include <stdio.h>

#include "base/codec.h"
#include "base/port.h"
#include "base/text.h"
#include "base/util.h"
#include "transport/builtin.h"

/* Below Linux's ephemeral ports, and below the one that torchrun takes by default. */
enum { PORT_FIRST = 20000, PORT_COUNT = 9000 };
/* Rank 0 keeps this many connections that have yet to ask, and then drops the oldest. */
enum { CALLS = 64 };
enum {
    QUESTION_NAME = 8,
    QUESTION_NONCE = 16,
    QUESTION_MAC = 40,
    QUESTION_SIZE = QUESTION_MAC + KEY_SIZE
};
enum { ANSWER_SIZE = 2 * KEY_SIZE };

#define MAGIC "convene?"
#define STAGGER (50 * MILLISECOND)
/* The transport does not report changes of its timers, so it is polled this often. */
#define TICK (20 * MILLISECOND)

/* A call is one connection. The transport sees it as a convene_channel. */
struct call {
    struct discovery *discovery;
    void *connection; /* is NULL if there is none */
    int64_t dials_at;
    int attempts;
};

struct message {
    convene_frame frame;
    unsigned char head[QUESTION_SIZE];
};

struct discovery {
    struct port port;
    const struct source_options *options;
    source_fn *done; /* is NULL once it has been called */
    void *arg;
    struct timer timer;
    convene_error outcome; /* until the end, it holds CONVENE_EPENDING and what is awaited */
    unsigned char question[QUESTION_SIZE], salt[KEY_SIZE];
    convene_slice root; /* followed by a NUL */
    unsigned accepted;
    struct call calls[CALLS];
};

int discovery_port(const struct source_options *options, int index) {
    struct port_range range = options->ports;
    /* Members take their own ports from the lower end of a range, so this starts at the upper
     * end. */
    if (range.first) return range.last - index % (range.last - range.first + 1);
    return PORT_FIRST + (int)(hash_mix(options->name, (uint64_t)index) % PORT_COUNT);
}

static struct discovery *discovery_of(const convene_transport_host *host) {
    return CONTAINER_OF(port_of(host), struct discovery, port);
}

static struct call *call_of(convene_channel *channel) { return (struct call *)(void *)channel; }
static convene_channel *channel_of(struct call *call) { return (convene_channel *)(void *)call; }

static void tick_now(struct discovery *discovery) {
    loop_within(discovery->port.loop, &discovery->timer, 0);
}

static void hang_up(struct call *call) {
    struct discovery *discovery = call->discovery;
    struct loop *loop = discovery->port.loop;
    void *connection = call->connection;
    call->connection = NULL;
    if (connection) tcp_transport.disconnect(discovery->port.self, connection);
    int64_t most = (call == discovery->calls ? 100 : 1000) * MILLISECOND;
    call->dials_at = loop->now + loop_backoff(loop, 2 * MILLISECOND, call->attempts, most);
    call->attempts = MIN(call->attempts + 1, 16);
    tick_now(discovery);
}

static void send_message(struct call *call, const unsigned char *head, size_t head_size,
                         const convene_slice *body) {
    struct port *port = &call->discovery->port;
    struct message *message = pool_alloc(port->loop->pool, sizeof *message);
    if (!message) {
        hang_up(call);
        return;
    }
    memcpy(message->head, head, head_size);
    message->frame = (convene_frame){.head = message->head,
                                     .head_size = head_size,
                                     .slices = body,
                                     .slice_count = body != NULL,
                                     .body_size = body ? body->size : 0};
    tcp_transport.send(port->self, call->connection, &message->frame);
}

static void on_sent(convene_frame *frame, bool left) {
    (void)left;
    pool_free(frame);
}

static bool sign(const struct discovery *discovery, const unsigned char *question,
                 unsigned char mac[KEY_SIZE]) {
    unsigned char text[QUESTION_SIZE + KEY_SIZE + CONVENE_ADDRESS_MAX];
    memcpy(text, question, QUESTION_SIZE);
    memcpy(text + QUESTION_SIZE, discovery->salt, KEY_SIZE);
    memcpy(text + QUESTION_SIZE + KEY_SIZE, discovery->root.data, discovery->root.size);
    return hmac_sha256(mac, discovery->options->secret, text,
                       QUESTION_SIZE + KEY_SIZE + discovery->root.size);
}

static void set_root(struct discovery *discovery, const void *address, size_t size) {
    discovery->root.size = size;
    memcpy(discovery->root.data, address, size);
    discovery->root.data[size] = '\0';
}

/* An asker with another secret gets an answer without a MAC. That tells it what is wrong, and gives
 * it nothing to test guesses against. */
static void on_question(struct call *call, const unsigned char *question) {
    struct discovery *discovery = call->discovery;
    unsigned char mac[KEY_SIZE], answer[ANSWER_SIZE] = {0};
    if (memcmp(question, discovery->question, QUESTION_NONCE) != 0 ||
        !hmac_sha256(mac, discovery->options->secret, question, QUESTION_MAC))
        return;
    memcpy(answer, discovery->salt, KEY_SIZE);
    if (!digests_equal(mac, question + QUESTION_MAC) ||
        sign(discovery, question, answer + KEY_SIZE))
        send_message(call, answer, sizeof answer, &discovery->root);
}

static void on_answer(struct discovery *discovery, const unsigned char *answer,
                      const convene_slice *address) {
    unsigned char mac[KEY_SIZE];
    memcpy(discovery->salt, answer, KEY_SIZE);
    set_root(discovery, address->data, address->size);
    if (!sign(discovery, discovery->question, mac))
        error_no_memory(&discovery->outcome);
    else if (digests_equal(mac, answer + KEY_SIZE))
        discovery->outcome.status = CONVENE_OK;
    else
        error_set(&discovery->outcome, CONVENE_EREFUSED, "the key differs from that of rank 0%s",
                  discovery->options->secret_advice ? discovery->options->secret_advice : "");
}

static void on_received(convene_channel *channel, const void *head, size_t head_size,
                        const convene_slice *body) {
    struct call *call = call_of(channel);
    struct discovery *discovery = call->discovery;
    if (discovery->options->rank == 0) {
        if (head_size == QUESTION_SIZE) on_question(call, head);
    } else if (head_size == ANSWER_SIZE && body->size && body->size < CONVENE_ADDRESS_MAX &&
               discovery->outcome.status == CONVENE_EPENDING) {
        on_answer(discovery, head, body);
    }
    hang_up(call);
}

static int on_place(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                    convene_slice *body) {
    (void)head, (void)head_size;
    struct call *call = call_of(channel);
    int status = body_size < CONVENE_ADDRESS_MAX
                     ? slice_new(call->discovery->port.loop->pool, body_size, body)
                     : CONVENE_EPROTOCOL;
    if (status != CONVENE_OK) hang_up(call);
    return status;
}

static convene_channel *on_accepted(const convene_transport_host *host, void *connection) {
    struct discovery *discovery = discovery_of(host);
    if (discovery->options->rank != 0) return NULL;
    struct call *call = &discovery->calls[discovery->accepted++ % CALLS];
    hang_up(call);
    call->connection = connection;
    return channel_of(call);
}

static void on_connected(convene_channel *channel) {
    send_message(call_of(channel), call_of(channel)->discovery->question, QUESTION_SIZE, NULL);
}

static void note_obstacle(struct discovery *discovery, const char *cause) {
    if (discovery->outcome.status != CONVENE_EPENDING) return;
    error_set(&discovery->outcome, CONVENE_EPENDING,
              "rank 0 has not answered on port %d of its host, nor on %d others%s%s",
              discovery_port(discovery->options, 0), DISCOVERY_PORTS - 1, *cause ? ": " : "",
              cause);
}

static void on_closed(convene_channel *channel, convene_peer_condition condition,
                      const char *cause) {
    (void)condition;
    struct call *call = call_of(channel);
    if (call == call->discovery->calls) note_obstacle(call->discovery, cause);
    hang_up(call);
}

static void on_failed(const convene_transport_host *host, int status, const char *cause) {
    error_set(&discovery_of(host)->outcome, status, "cannot find rank 0: %s", cause);
    tick_now(discovery_of(host));
}

static void on_starved(const convene_transport_host *host, const char *cause) {
    note_obstacle(discovery_of(host), cause);
}

static const char *no_setting(const convene_transport_host *host, const char *key) {
    (void)host, (void)key;
    return NULL;
}

/* Writes the hosts of a list of host:port, each with this port instead. */
static void replace_ports(const char *list, int port, struct text *text) {
    for (size_t length; (length = strcspn(list += strspn(list, ", "), ", ")); list += length) {
        const char *colon = memrchr(list, ':', length);
        text_add(text, "%s%.*s:%d", text->length ? "," : "",
                 (int)(colon ? (size_t)(colon - list) : length), list, port);
    }
}

static void dial(struct discovery *discovery, int index) {
    struct call *call = &discovery->calls[index];
    char address[2 * CONVENE_ADDRESS_MAX];
    struct text text = text_in(address, sizeof address);
    replace_ports(discovery->options->root, discovery_port(discovery->options, index), &text);
    convene_error error;
    int status = tcp_transport.connect(discovery->port.self, 0, address, channel_of(call),
                                       &call->connection, &error);
    if (status == CONVENE_EINVAL)
        on_failed(&discovery->port.host, status, error.text);
    else if (status != CONVENE_OK)
        on_closed(channel_of(call), CONVENE_PEER_CANNOT_TELL, error.text);
}

static void stop(struct discovery *discovery) {
    for (int i = 0; i < CALLS && discovery->port.is_open; i++) hang_up(&discovery->calls[i]);
    port_close(&discovery->port);
    timer_stop(&discovery->timer);
}

/* The callback comes last, since it may close the discovery. The key is the MAC of the salt alone.
 * Every other signed text is longer, so no MAC on the wire equals the key. */
static void finish(struct discovery *discovery) {
    source_fn *done = discovery->done;
    convene_error outcome = discovery->outcome;
    unsigned char key[KEY_SIZE];
    discovery->done = NULL;
    if (discovery->options->rank != 0) stop(discovery);
    if (!outcome.status && !hmac_sha256(key, discovery->options->secret, discovery->salt, KEY_SIZE))
        error_no_memory(&outcome);
    if (outcome.status)
        done(discovery->arg, NULL, NULL, &outcome);
    else
        done(discovery->arg, (const char *)discovery->root.data, key, NULL);
    explicit_bzero(key, sizeof key);
}

static void on_timer(struct timer *timer) {
    struct discovery *discovery = CONTAINER_OF(timer, struct discovery, timer);
    struct loop *loop = discovery->port.loop;
    int64_t due = loop->now + (discovery->done ? TICK : SECOND);
    port_progress(&discovery->port);
    for (int i = 0; i < DISCOVERY_PORTS && discovery->outcome.status == CONVENE_EPENDING; i++) {
        const struct call *call = &discovery->calls[i];
        if (!call->connection && call->dials_at <= loop->now) dial(discovery, i);
        if (!call->connection) due = MIN(due, call->dials_at);
    }
    timer_set(&loop->timers, timer, MIN(due, port_deadline(&discovery->port)));
    if (discovery->done && discovery->outcome.status != CONVENE_EPENDING) finish(discovery);
}

static int open_port(struct discovery *discovery, struct loop *loop, bool is_local, int port,
                     convene_error *error) {
    const convene_transport_host host = {.rank = discovery->options->rank,
                                         .members = discovery->options->size,
                                         .loopback_only = discovery->options->loopback_only,
                                         .setting = no_setting,
                                         .accepted = on_accepted,
                                         .connected = on_connected,
                                         .place = on_place,
                                         .received = on_received,
                                         .sent = on_sent,
                                         .closed = on_closed,
                                         .failed = on_failed,
                                         .starved = on_starved};
    char address[32];
    snprintf(address, sizeof address, "%s:%d", is_local ? "127.0.0.1" : "*", port);
    return port_open(&discovery->port, loop, &host, &tcp_transport,
                     &(struct tcp_options){.known_as = address}, error);
}

static int start_answering(struct discovery *discovery, struct loop *loop, const char *own_address,
                           convene_error *error) {
    const struct source_options *options = discovery->options;
    loop_random(loop, discovery->salt, KEY_SIZE);
    set_root(discovery, own_address, strlen(own_address));
    int status = CONVENE_ESYSTEM;
    for (int i = 0; i < DISCOVERY_PORTS && status == CONVENE_ESYSTEM; i++)
        status = open_port(discovery, loop, options->is_local, discovery_port(options, i), error);
    return status;
}

/* The TCP transport always listens, so it gets a loopback port on which every connection is
 * refused. */
static int start_asking(struct discovery *discovery, struct loop *loop, convene_error *error) {
    loop_random(loop, discovery->question + QUESTION_NONCE, QUESTION_MAC - QUESTION_NONCE);
    if (!hmac_sha256(discovery->question + QUESTION_MAC, discovery->options->secret,
                     discovery->question, QUESTION_MAC))
        return error_no_memory(error);
    for (int i = 0; i < DISCOVERY_PORTS; i++)
        discovery->calls[i].dials_at = loop->now + i * STAGGER;
    discovery->outcome.status = CONVENE_EPENDING;
    note_obstacle(discovery, "");
    return open_port(discovery, loop, true, 0, error);
}

int discovery_start(struct loop *loop, const struct source_options *options,
                    const char *own_address, source_fn *done, void *arg,
                    struct discovery **discovery, convene_error *error) {
    *discovery = NULL;
    struct discovery *made = pool_alloc(loop->pool, sizeof *made);
    if (!made) return error_no_memory(error);
    *made =
        (struct discovery){.options = options, .done = done, .arg = arg, .timer.fire = on_timer};
    for (int i = 0; i < CALLS; i++) made->calls[i].discovery = made;
    memcpy(made->question, MAGIC, QUESTION_NAME);
    store64(made->question + QUESTION_NAME, options->name);
    int status = slice_new(loop->pool, CONVENE_ADDRESS_MAX, &made->root);
    if (status != CONVENE_OK)
        error_no_memory(error);
    else if (options->rank == 0)
        status = start_answering(made, loop, own_address, error);
    else
        status = start_asking(made, loop, error);
    if (status != CONVENE_OK) {
        discovery_close(made);
        return status;
    }
    tick_now(made);
    *discovery = made;
    return CONVENE_OK;
}

const char *discovery_obstacle(const struct discovery *discovery) {
    return discovery->outcome.status == CONVENE_EPENDING ? discovery->outcome.text : NULL;
}

void discovery_close(struct discovery *discovery) {
    if (!discovery) return;
    stop(discovery);
    slice_drop(&discovery->root);
    pool_free(discovery);
}
