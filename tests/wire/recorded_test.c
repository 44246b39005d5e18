/* Traffic of protocol version 1, which every later release must understand.
 *
 * A recording lists what reached each of three members: "tick receiver channel event head body".
 * A replay runs one member alone against its lines, with the recording's clock and random bytes.
 * A released recording never changes. RECORD=1 makes those of a new version; a release that has
 * several must offer only the recorded one in a replay, as its greetings are signed. */
#include <convene/transport.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/context.h"
#include "support/sockets.h"
#include "support/test.h"
#include "wire/script.h"

enum { TICKS_MOST = 5000, EVENTS_MOST = 2000, CHANNELS = CAST * CAST * 8, BODY_MOST = 20000 };
enum { ACCEPTED = 'a', CONNECTED = 'c', FRAME = 'f', CLOSED = 'x' };

struct event {
    int tick, to, channel;
    char kind;
    size_t head_size, body_size;
    unsigned char head[CONVENE_HEAD_MAX], *body;
};

/* A channel's number says who dialed whom for which time. */
struct end {
    convene_channel *channel;
    int number, peer;
};

struct station {
    struct actor actor;
    const convene_transport_host *host;
    struct end ends[CHANNELS];
    int dials[CAST], next_event;
};

static struct event events[EVENTS_MOST];
static int event_count, tick;
static bool is_recording;

static struct event *record(const struct end *end, char kind) {
    assert_in_range(event_count, 0, EVENTS_MOST - 1);
    events[event_count] =
        (struct event){.tick = tick + 1, .to = end->peer, .channel = end->number, .kind = kind};
    return &events[event_count++];
}

static int station_open(const convene_transport_host *host, void *arg, void **self,
                        convene_error *error) {
    (void)error;
    ((struct station *)arg)->host = host;
    *self = arg;
    return CONVENE_OK;
}

static void station_close(void *self) { ((struct station *)self)->host = NULL; }

static int station_connect(void *self, int rank, const char *address, convene_channel *channel,
                           void **connection, convene_error *error) {
    (void)address, (void)error;
    struct station *station = self;
    int number = (station->dials[rank]++ * CAST + station->actor.rank) * CAST + rank;
    assert_in_range(number, 0, CHANNELS - 1);
    station->ends[number] = (struct end){channel, number, rank};
    *connection = &station->ends[number];
    if (is_recording) record(*connection, ACCEPTED);
    return CONVENE_OK;
}

static void station_send(void *self, void *connection, convene_frame *frame) {
    if (is_recording) {
        struct event *event = record(connection, FRAME);
        event->head_size = frame->head_size;
        memcpy(event->head, frame->head, frame->head_size);
        event->body = malloc(frame->body_size + 1);
        for (size_t i = 0; i < frame->slice_count; event->body_size += frame->slices[i++].size)
            memcpy(event->body + event->body_size, frame->slices[i].data, frame->slices[i].size);
    }
    ((struct station *)self)->host->sent(frame, true);
}

static void station_disconnect(void *self, void *connection) {
    (void)self;
    ((struct end *)connection)->channel = NULL;
    if (is_recording) record(connection, CLOSED);
}

/* The recorded acknowledgements count the bytes of the texts that the recording's release sent,
 * which are no part of the protocol. So a replay takes any on the control lane. */
static void excuse_acknowledgements(convene_context *context) {
    LINKS_EACH (link, &context->wireup.links) link->streams[LANE_CONTROL].furthest = INT64_MAX;
}

static void deliver(struct station *station, const struct event *event) {
    const convene_transport_host *host = station->host;
    struct end *end = &station->ends[event->channel];
    convene_slice body;
    if (event->kind == ACCEPTED) {
        *end =
            (struct end){host->accepted(host, end), event->channel, event->channel / CAST % CAST};
        if (is_recording) record(end, CONNECTED);
    }
    if (!end->channel) return;
    if (event->kind == CONNECTED) host->connected(end->channel);
    if (event->kind == CLOSED) host->closed(end->channel, CONVENE_PEER_CANNOT_TELL, "closed");
    if (event->kind != FRAME) return;
    if (!is_recording) excuse_acknowledgements(station->actor.context);
    assert_ok(host->buffer_new(host, event->body_size, &body));
    memcpy(body.data, event->body, event->body_size);
    host->received(end->channel, event->head, event->head_size, &body);
    host->buffer_drop(body.buffer);
}

static void station_progress(void *self) {
    struct station *station = self;
    while (station->next_event < event_count && events[station->next_event].tick <= tick) {
        const struct event *event = &events[station->next_event++];
        if (event->to == station->actor.rank) deliver(station, event);
    }
}

static int64_t read_clock(void *arg) {
    (void)arg;
    return SECOND + tick * MILLISECOND;
}

static void fill_with_rank(void *bytes, size_t size, void *arg) {
    memset(bytes, 0x11 * (1 + ((struct station *)arg)->actor.rank), size);
}

static void complain(convene_log_level level, const char *line, void *arg) {
    (void)arg;
    if (level == CONVENE_LOG_WARNING) fail_msg("%s", line);
}

static convene_config *config_for(struct station *station, int rank, const char *encrypt) {
    *station = (struct station){.actor.rank = rank};
    convene_config *config = convene_config_new();
    const char number[] = {(char)('0' + rank), '\0'};
    const char *const settings[][2] = {{"rank", number},
                                       {"size", "3"},
                                       {"host", "node"},
                                       {"job", "record"},
                                       {"key", "the key of the recordings"},
                                       {"encrypt", encrypt}};
    for (size_t i = 0; i < LENGTH_OF(settings); i++)
        assert_ok(convene_config_set(config, settings[i][0], settings[i][1], NULL));
    assert_ok(convene_config_set_random(config, fill_with_rank, station));
    assert_ok(convene_config_set_log(config, CONVENE_LOG_WARNING, complain, NULL));
    return config;
}

static void open_station(struct station *station, int rank, const char *encrypt) {
    static const convene_transport transport = {.size = sizeof transport,
                                                .name = "recorded",
                                                .flags = CONVENE_TRANSPORT_BY_RANK,
                                                .open = station_open,
                                                .close = station_close,
                                                .connect = station_connect,
                                                .send = station_send,
                                                .disconnect = station_disconnect,
                                                .progress = station_progress};
    convene_config *config = config_for(station, rank, encrypt);
    assert_ok(convene_config_set_transport(config, &transport, station));
    assert_ok(convene_config_set_clock(config, read_clock, NULL));
    assert_ok(
        convene_config_set_poller(config, &(convene_poller){.size = sizeof(convene_poller)}, NULL));
    assert_ok(convene_open(config, &station->actor.context, NULL));
    station->actor.group = convene_world(station->actor.context);
    convene_config_free(config);
}

static void perform(int first, int count, const char *encrypt) {
    static struct station stations[CAST];
    tick = 0;
    for (int i = 0; i < count; i++) open_station(&stations[i], first + i, encrypt);
    for (bool goes_on = true; goes_on; tick++) {
        assert_in_range(tick, 0, TICKS_MOST);
        goes_on = false;
        for (struct station *at = stations; at < stations + count; at++) {
            do convene_progress(at->actor.context);
            while (script_advance(&at->actor) && convene_poll_timeout(at->actor.context) == 0);
            goes_on |= at->actor.op != NULL;
        }
    }
    for (int i = 0; i < count; i++) convene_close(stations[i].actor.context);
}

static void print_bytes(FILE *file, const unsigned char *bytes, size_t size) {
    static char text[2 * BODY_MOST];
    fprintf(file, " :%s",
            sodium_bin2base64(text, sizeof text, bytes, size, sodium_base64_VARIANT_ORIGINAL));
}

static size_t scan_bytes(char **line, unsigned char *bytes, size_t capacity) {
    const char *text = strsep(line, " \n") + 1;
    size_t size;
    assert_int_equal(sodium_base642bin(bytes, capacity, text, strlen(text), NULL, &size, NULL,
                                       sodium_base64_VARIANT_ORIGINAL),
                     0);
    return size;
}

static void forget_events(void) {
    while (event_count > 0) free(events[--event_count].body);
}

static void make_recording(const char *path, const char *encrypt) {
    is_recording = true;
    perform(0, CAST, encrypt);
    is_recording = false;
    FILE *file = fopen(path, "we");
    for (const struct event *event = events; event < events + event_count; event++) {
        fprintf(file, "%d %d %d %c", event->tick, event->to, event->channel, event->kind);
        print_bytes(file, event->head, event->head_size);
        print_bytes(file, event->body ? event->body : event->head, event->body_size);
        fputc('\n', file);
    }
    fclose(file);
    forget_events();
}

static void load_recording(const char *path) {
    static char text[2 * BODY_MOST];
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    for (char *line; (line = fgets(text, sizeof text, file));) {
        struct event *event = &events[event_count++];
        int *numbers[] = {&event->tick, &event->to, &event->channel};
        for (size_t i = 0; i < LENGTH_OF(numbers); i++)
            *numbers[i] = (int)strtol(strsep(&line, " "), NULL, 10);
        event->kind = *strsep(&line, " ");
        event->body = malloc(BODY_MOST);
        event->head_size = scan_bytes(&line, event->head, sizeof event->head);
        event->body_size = scan_bytes(&line, event->body, BODY_MOST);
    }
    fclose(file);
}

static void replay(const char *path, const char *encrypt) {
    forget_events();
    if (getenv("RECORD")) make_recording(path, encrypt);
    load_recording(path);
    for (int rank = 0; rank < CAST; rank++) perform(rank, 1, encrypt);
}

TEST(each_member_understands_version_1) { replay("tests/wire/version-1.txt", "off"); }

TEST(each_member_understands_version_1_sealed) { replay("tests/wire/version-1-sealed.txt", "on"); }

/* TCP puts the sizes of the head and the body before a frame, in 32 bits each. */
TEST(a_recorded_hello_gets_a_challenge_over_tcp) {
    forget_events();
    load_recording("tests/wire/version-1.txt");
    const struct event *hello = events;
    while (hello->kind != FRAME) hello++;
    static struct station station;
    convene_config *config = config_for(&station, 0, "off");
    convene_context *context;
    assert_ok(convene_config_set(config, "root", "127.0.0.1:0", NULL));
    assert_ok(convene_open(config, &context, NULL));
    convene_config_free(config);
    int fd = plain_connect(convene_address(context));
    assert_true(plain_send(fd, "\x50\0\0\0\0\0\0\0", 8) &&
                plain_send(fd, hello->head, hello->head_size));
    unsigned char answer[16];
    for (int tries = 0; recv(fd, answer, sizeof answer, MSG_DONTWAIT) != sizeof answer; tries++) {
        assert_in_range(tries, 0, 10000);
        convene_progress(context);
        usleep(1000);
    }
    assert_memory_equal(answer, "\x50\0\0\0\0\0\0\0\2convene", sizeof answer);
    close(fd);
    convene_close(context);
}

TEST_MAIN(CASE(each_member_understands_version_1), CASE(each_member_understands_version_1_sealed),
          CASE(a_recorded_hello_gets_a_challenge_over_tcp))
