/* The socket to the host, the questions that it has yet to answer, and the main thread's timer. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <utlist.h>

#include "pmi/pmixd/pmixd.h"

static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;
/* Guards the two below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct question *questions;
static int64_t timer_due = INT64_MAX;
static int timer;

void *must(void *memory) {
    if (memory) return memory;
    fputs("convene-pmixd: out of memory\n", stderr);
    _exit(1);
}

int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

struct writer scratch(void) {
    static _Thread_local struct pool *pool;
    if (!pool) pool = must(pool_new(NULL, MIB));
    return (struct writer){.pool = pool};
}

void host_open(void) {
    timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer < 0) _exit(1);
}

static void read_whole(void *into, size_t size) {
    for (char *at = into; size;) {
        ssize_t got = recv(PMIXD_SOCKET, at, size, MSG_WAITALL);
        if (got == 0 || (got < 0 && errno != EINTR)) _exit(0);
        at += MAX(got, 0);
        size -= (size_t)MAX(got, 0);
    }
}

/* Messages from the host come first, so that slow work on the timer delays no answer for long. */
bool host_receive(struct message *message, char **data) {
    struct pollfd fds[] = {{PMIXD_SOCKET, POLLIN, 0}, {timer, POLLIN, 0}};
    while (poll(fds, 2, -1) < 0) continue;
    if (!fds[0].revents) {
        pthread_mutex_lock(&lock);
        timerfd_settime(timer, 0, &(struct itimerspec){0}, NULL);
        timer_due = INT64_MAX;
        pthread_mutex_unlock(&lock);
        return false;
    }
    read_whole(message, sizeof *message);
    *data = message->size ? must(malloc(message->size)) : NULL;
    read_whole(*data, message->size);
    return true;
}

void host_wake_by(int64_t time) {
    pthread_mutex_lock(&lock);
    if (time < timer_due) {
        timer_due = time;
        struct itimerspec when = {.it_value = {time / SECOND, time % SECOND}};
        timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL);
    }
    pthread_mutex_unlock(&lock);
}

/* The host always reads, so this does not block for long. */
void host_send(struct message message, const void *data, size_t size) {
    message.size = (uint32_t)MIN(size, UINT32_MAX);
    struct iovec parts[] = {{&message, sizeof message}, {(void *)data, size}};
    pthread_mutex_lock(&sending);
    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t sent = sendmsg(PMIXD_SOCKET, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                               MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) _exit(0);
        for (struct iovec *part = parts; sent > 0; part++) {
            size_t done = MIN((size_t)sent, part->iov_len);
            *part = (struct iovec){(char *)part->iov_base + done, part->iov_len - done};
            sent -= (ssize_t)done;
        }
    }
    pthread_mutex_unlock(&sending);
}

void host_send_written(struct message message, struct writer *data) {
    must(data->failed ? NULL : data);
    host_send(message, data->bytes.data, data->bytes.size);
    slice_drop(&data->bytes);
}

uint64_t host_new_ticket(void) {
    static _Atomic uint64_t tickets;
    return ++tickets;
}

void host_keep(struct question question) {
    struct question *copy = must(malloc(sizeof *copy));
    *copy = question;
    pthread_mutex_lock(&lock);
    DL_APPEND(questions, copy);
    pthread_mutex_unlock(&lock);
    if (question.remind) host_wake_by(question.due);
}

void host_ask(struct question question, struct message message, struct writer *data) {
    if (!message.ticket) message.ticket = host_new_ticket();
    question.ticket = message.ticket;
    host_keep(question);
    host_send_written(message, data);
}

static void finish(uint64_t ticket, struct answer *answer) {
    struct question *question;
    pthread_mutex_lock(&lock);
    DL_SEARCH_SCALAR(questions, question, ticket, ticket);
    if (question) DL_DELETE(questions, question);
    pthread_mutex_unlock(&lock);
    if (question) question->finish(question, answer);
    free(question);
}

static void finish_settled(struct question *question) {
    finish(question->ticket, &(struct answer){.outcome = question->settled});
}

void host_settle(struct question question, enum outcome outcome) {
    question.ticket = host_new_ticket();
    question.settled = outcome;
    question.remind = finish_settled;
    question.due = now();
    host_keep(question);
}

void host_on_answer(const struct message *message, char **data) {
    struct answer answer = {(enum outcome)message->code, message->task, *data, message->size};
    finish(message->ticket, &answer);
    *data = answer.data;
}

/* Only this thread removes questions, so one that it has found stays valid without the lock. */
void host_on_time(void) {
    for (int64_t time = now();;) {
        struct question *question, *first = NULL;
        pthread_mutex_lock(&lock);
        DL_FOREACH (questions, question) {
            if (question->remind && (!first || question->due < first->due)) first = question;
        }
        pthread_mutex_unlock(&lock);
        if (!first) return;
        if (first->due > time) {
            host_wake_by(first->due);
            return;
        }
        void (*remind)(struct question *) = first->remind;
        first->remind = NULL;
        remind(first);
    }
}

pmix_status_t status_of(enum outcome outcome) {
    switch (outcome) {
    case OUTCOME_DONE: return PMIX_SUCCESS;
    case OUTCOME_TASK_GONE: return PMIX_ERR_LOST_CONNECTION;
    case OUTCOME_TIMED_OUT: return PMIX_ERR_TIMEOUT;
    case OUTCOME_UNREACHABLE: return PMIX_ERR_UNREACH;
    case OUTCOME_NO_MEMORY: return PMIX_ERR_NOMEM;
    case OUTCOME_NOT_OFFERED: return PMIX_ERR_NOT_SUPPORTED;
    case OUTCOME_NOT_FOUND: return PMIX_ERR_NOT_FOUND;
    default: return PMIX_ERROR;
    }
}

void host_finish_plain(struct question *question, struct answer *answer) {
    if (question->done.plain) question->done.plain(status_of(answer->outcome), question->arg);
}

void host_finish_data(struct question *question, struct answer *answer) {
    question->done.data(status_of(answer->outcome), answer->data, answer->size, question->arg,
                        answer->data ? free : NULL, answer->data);
    answer->data = NULL;
}

void host_finish_list(struct question *question, struct answer *answer) {
    list_hand_over(status_of(answer->outcome), question->done.info, question->arg, question->kept);
}
