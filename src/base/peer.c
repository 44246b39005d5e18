#include "base/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static void describe(const union endpoint *end, __be16 *port, __be32 address[4]) {
    bool is_v4 = end->any.sa_family == AF_INET;
    *port = is_v4 ? end->v4.sin_port : end->v6.sin6_port;
    if (is_v4)
        address[0] = end->v4.sin_addr.s_addr;
    else
        memcpy(address, &end->v6.sin6_addr, sizeof end->v6.sin6_addr);
}

bool peer_user(int fd, uid_t *user) {
    union endpoint near = {0}, far = {0};
    if (getsockname(fd, &near.any, &(socklen_t){sizeof near}) != 0 ||
        getpeername(fd, &far.any, &(socklen_t){sizeof far}) != 0 ||
        (near.any.sa_family != AF_INET && near.any.sa_family != AF_INET6))
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                 {(__u8)near.any.sa_family, IPPROTO_TCP, .idiag_states = ~0U,
                  .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    describe(&far, &request.body.id.idiag_sport, request.body.id.idiag_src);
    describe(&near, &request.body.id.idiag_dport, request.body.id.idiag_dst);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0) return false;
    bool is_answered = send(kernel, &request, sizeof request, 0) == sizeof request &&
                       recv(kernel, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply &&
                       reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);
    /* The kernel answers with a listener if it finds no such connection. It shows a closed socket
     * as root's, without an inode. */
    if (!is_answered || reply.body.idiag_state == TCP_LISTEN || !reply.body.idiag_inode)
        return false;
    *user = reply.body.idiag_uid;
    return true;
}
