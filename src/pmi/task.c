/* A task's connection.
 *
 *   unattached -> attached <-> initialized (version 1 or 2); any of them -> gone
 *
 * The host hears of a task's failure or abort at most once. */
#include <errno.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "pmi/server.h"

/* Reads are small, since every request of one read is answered before back-pressure can begin. */
enum { READ_SIZE = 4096 };

void pmi_task_hang_up(struct pmi_task *task) {
    if (task->fd >= 0) {
        /* A child between fork and exec may hold a copy, which would keep it in the epoll set. */
        epoll_ctl(task->server->epoll, EPOLL_CTL_DEL, task->fd, NULL);
        close(task->fd);
    }
    task->fd = -1;
    task->gone = true;
}

static void report(struct pmi_task *task, convene_pmi_event event, int code, const char *message) {
    if (task->reported) return;
    task->reported = true;
    pmi_notify(task->server, event, task->number, code, message);
}

void pmi_report_if_missed(struct pmi_task *task) {
    if (task->gone && pmi_task_is_awaited(task))
        report(task, CONVENE_PMI_LOST, 0, "left while other tasks wait for it in a PMI fence");
}

void pmi_task_lose(struct pmi_task *task) {
    pmi_task_hang_up(task);
    if (task->version) report(task, CONVENE_PMI_LOST, 0, "left without finalizing PMI");
    pmi_report_if_missed(task);
}

void pmi_task_abort(struct pmi_task *task, int code, const char *message) {
    report(task, CONVENE_PMI_ABORT, code, message ? message : "");
}

void pmi_task_finalize(struct pmi_task *task) {
    if (task->entered || task->wants_attribute || task->pending) {
        pmi_task_reject(task, "finalize came while another request was waiting");
        return;
    }
    task->version = 0;
    pmi_notify(task->server, CONVENE_PMI_FINALIZE, task->number, 0, "");
}

void pmi_task_reject(struct pmi_task *task, const char *format, ...) {
    char why[200], message[256];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(message, sizeof why, format, args);
    va_end(args);
    error_printable(why, sizeof why, message, (size_t)length);
    struct pmi_reply reply = pmi_reply_begin(&task->output, task->version, "error", true);
    pmi_reply_text(&reply, task->version == 2 ? "errmsg" : "msg", why);
    pmi_reply_end(&reply);
    pmi_task_flush(task);
    pmi_task_hang_up(task);
    snprintf(message, sizeof message, "broke the PMI protocol: %s", why);
    report(task, CONVENE_PMI_MALFORMED, 0, message);
}

static void run_out_of_memory(struct pmi_task *task) {
    pmi_task_hang_up(task);
    task->reported = true;
    pmi_fail(task->world, CONVENE_ENOMEM, "the PMI server is out of memory");
}

/* If the task has hung up, the replies are dropped. A read then gets its last requests. */
void pmi_task_flush(struct pmi_task *task) {
    convene_slice *bytes = &task->output.bytes;
    if (task->fd < 0) return;
    if (task->output.failed) {
        run_out_of_memory(task);
        return;
    }
    bool backlogged = false;
    while (task->written < bytes->size && !backlogged) {
        ssize_t sent = send(task->fd, bytes->data + task->written, bytes->size - task->written,
                            MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno != EINTR && errno != EAGAIN) break;
        backlogged = sent < 0 && errno == EAGAIN;
        task->written += (size_t)MAX(sent, 0);
    }
    if (!backlogged) {
        slice_drop(bytes);
        task->written = 0;
    }
    if (backlogged == task->backlogged) return;
    task->backlogged = backlogged;
    struct epoll_event event = {.events = backlogged ? EPOLLOUT : EPOLLIN, .data.ptr = task};
    epoll_ctl(task->server->epoll, EPOLL_CTL_MOD, task->fd, &event);
}

static void serve(struct pmi_task *task, char *data, size_t length) {
    if (task->version == 1 && pmi1_serve_spawn(task, data, length)) return;
    if (task->version == 2 && pmi2_serve_spawn(task, data, length)) return;
    char shown[64];
    error_printable(shown, sizeof shown, data, length - (data[length - 1] == '\n'));
    struct pmi_request request;
    const char *wrong = pmi_wire_parse(task->version, data, length, &request);
    const char *command = wrong ? NULL : pmi_wire_field(&request, "cmd");
    if (!command)
        pmi_task_reject(task, "%s, in \"%s\"", wrong ? wrong : "a request has no cmd", shown);
    else if (task->version == 2)
        pmi2_serve(task, command, &request);
    else
        pmi1_serve(task, command, &request);
}

static void serve_input(struct pmi_task *task) {
    size_t at = 0;
    while (!task->gone && !task->server->closed) {
        size_t length;
        const char *wrong =
            pmi_wire_measure(task->version, task->input + at, task->input_size - at, &length);
        if (wrong) pmi_task_reject(task, "%s", wrong);
        if (!length) break;
        serve(task, task->input + at, length);
        at += length;
    }
    task->input_size -= at;
    if (at) memmove(task->input, task->input + at, task->input_size);
    pmi_task_flush(task);
}

/* Also gives the writer's user. The kernel never joins two writers' bytes in one read, and it drops
 * passed descriptors for which there is no room. */
static ssize_t receive(const struct pmi_task *task, void *into, uid_t *writer) {
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_iov = &(struct iovec){into, READ_SIZE}, .msg_iovlen = 1};
    if (task->server->has_user) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
    }
    ssize_t got;
    do got = recvmsg(task->fd, &message, MSG_DONTWAIT);
    while (got < 0 && errno == EINTR);
    struct ucred credentials = {.uid = (uid_t)-1};
    const struct cmsghdr *header = got > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_CREDENTIALS)
        memcpy(&credentials, CMSG_DATA(header), sizeof credentials);
    *writer = credentials.uid;
    return got;
}

bool pmi_task_read(struct pmi_task *task) {
    if (task->fd < 0 || task->server->closed) return false;
    char *input = pool_grow(task->server->pool, task->input, task->input_size + READ_SIZE);
    if (!input) {
        run_out_of_memory(task);
        return false;
    }
    task->input = input;
    uid_t writer;
    ssize_t got = receive(task, input + task->input_size, &writer);
    if (got > 0 && task->server->has_user && writer != task->server->user) {
        pmi_task_reject(task, "user %u wrote to the socket, and the job is user %u's", writer,
                        task->server->user);
    } else if (got > 0) {
        task->input_size += (size_t)got;
        serve_input(task);
    } else if (got == 0 || errno != EAGAIN) {
        pmi_task_lose(task);
    }
    return got > 0;
}
