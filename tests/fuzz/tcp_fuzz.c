/* A stream into a TCP transport of this process, over loopback, in writes as long as the first
 * byte says. The frames that come out must be those that a plain reading of the stream finds. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/codec.h"
#include "base/port.h"
#include "fuzz/fuzz.h"
#include "transport/builtin.h"

static struct loop loop;
static struct port port;
static struct sockaddr_in address = {.sin_family = AF_INET};

static struct {
    struct reader unread;
    void *connection;
    bool closed;
} stream;

/* False if the stream has no further whole frame. */
static bool read_frame(struct reader *head, struct reader *body) {
    struct reader *unread = &stream.unread;
    size_t head_size = read_u32(unread), body_size = read_u32(unread);
    if (head_size < 8 || head_size > CONVENE_HEAD_MAX || head_size % 8) return false;
    *head = reader_of(read_raw(unread, head_size), head_size);
    *body = reader_of(read_raw(unread, body_size), body_size);
    read_raw(unread, MIN(align8(body_size) - body_size, unread->left));
    return !unread->failed;
}

static const char *setting(const convene_transport_host *host, const char *key) {
    (void)host;
    return strcmp(key, "listen") == 0 ? "127.0.0.1:0" : NULL;
}

static convene_channel *accepted(const convene_transport_host *host, void *connection) {
    (void)host;
    if (stream.connection) return NULL;
    stream.connection = connection;
    return (convene_channel *)&stream;
}

static int place(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                 convene_slice *body) {
    (void)channel, (void)head;
    REQUIRE(head_size <= CONVENE_HEAD_MAX && body_size <= CONVENE_BODY_MAX);
    return slice_new(loop.pool, body_size, body);
}

static void received(convene_channel *channel, const void *head, size_t head_size,
                     const convene_slice *body) {
    (void)channel;
    struct reader true_head, true_body;
    REQUIRE(read_frame(&true_head, &true_body));
    REQUIRE(head_size == true_head.left && memcmp(head, true_head.at, head_size) == 0);
    REQUIRE(body->size == true_body.left);
    REQUIRE(!body->size || memcmp(body->data, true_body.at, body->size) == 0);
}

static void closed(convene_channel *channel, convene_peer_condition condition, const char *cause) {
    (void)channel, (void)condition, (void)cause;
    stream.closed = true;
    port.transport.disconnect(port.self, stream.connection);
}

static void open_once(void) {
    if (port.is_open) return;
    convene_transport_host host = {.members = 2,
                                   .loopback_only = true,
                                   .setting = setting,
                                   .accepted = accepted,
                                   .place = place,
                                   .received = received,
                                   .closed = closed};
    static struct tcp_options options;
    REQUIRE(loop_open(&loop, &(struct platform){0}, pool_new(NULL, 4 * MIB), NULL) == CONVENE_OK);
    REQUIRE(port_open(&port, &loop, &host, &tcp_transport, &options, NULL) == CONVENE_OK);
    const char *number = strrchr(port.transport.address(port.self), ':') + 1;
    address.sin_port = htons((uint16_t)strtol(number, NULL, 10));
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
}

static void turn(int milliseconds) {
    loop_poll(&loop, milliseconds);
    port_progress(&port);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    open_once();
    memset(&stream, 0, sizeof stream);
    stream.unread = reader_of(data + 1, size - 1);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    for (size_t at = 1, step = data[0] ? data[0] : size; at < size && !stream.closed; at += step) {
        send(fd, data + at, MIN(step, size - at), MSG_NOSIGNAL);
        turn(0);
    }
    shutdown(fd, SHUT_WR);
    while (!stream.closed) turn(10);
    struct reader head, body;
    REQUIRE(!read_frame(&head, &body));
    close(fd);
    turn(0);
    return 0;
}
