#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/user.h"
#include "pmi/pmixd/pmixd.h"

enum { NOBODY = 65534 };

/* During the start, the host reports this text. Later it takes it for a malformed message. */
static _Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);
static void fail(const char *format, ...) {
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    host_send((struct message){.type = UP_READY, .task = -1, .code = CONVENE_ESYSTEM}, text,
              strlen(text));
    _exit(1);
}

static void check(pmix_status_t status, const char *what) {
    if (status != PMIX_SUCCESS) fail("libpmix cannot %s: %s", what, PMIx_Error_string(status));
}

/* The message's data are never freed. */
static struct reader receive(struct message *message) {
    char *data;
    while (!host_receive(message, &data)) continue;
    return reader_of(data, message->size);
}

static void read_setup(void) {
    struct reader data = receive(&(struct message){0});
    if (strcmp(message_read_text(&data), CONVENE_VERSION) != 0)
        fail("convene-pmixd has release " CONVENE_VERSION ", and libconvene-pmix another");
    setup.own = (int)read_u32(&data);
    setup.universe = (int)read_u32(&data);
    setup.uid = read_u32(&data);
    setup.gid = read_u32(&data);
    setup.folder = message_read_text(&data);
    setup.members = (int)read_u32(&data);
    setup.hosts = must(calloc((size_t)setup.members, sizeof *setup.hosts));
    for (int i = 0; i < setup.members; i++) setup.hosts[i] = message_read_text(&data);
}

/* The host blocks until the start is over. Until then the real user is `nobody`, so that the job's
 * user cannot stop this process, and libpmix reads no file in that user's home. */
static void become_user(void) {
    if (user_is_ambiguous(setup.uid)) fail(USER_AMBIGUOUS, setup.uid);
    if (setup.uid == geteuid() && setup.gid == getegid()) return;
    if (setgroups(0, NULL) != 0 || setresgid(setup.gid, setup.gid, setup.gid) != 0 ||
        setresuid(NOBODY, setup.uid, NOBODY) != 0)
        fail("cannot serve PMIx as user %u and group %u: %s", setup.uid, setup.gid,
             strerror(errno));
    setenv("HOME", "/", 1);
}

/* Signals that the host blocks or ignores would be inherited. */
static void reset_signals(void) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGALRM, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
}

/* libpmix would spend nine tenths of its start on a map of the hardware that no task gets, so it
 * gets a fake one. Its stores in shared memory make a fence slower, and not every client can read
 * them. malloc is tuned since libpmix's threads free each other's memory, and each fence would grow
 * and shrink the heap. */
static void tune_libpmix(void) {
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 32 * MIB);
    mallopt(M_TOP_PAD, 4 * MIB);
    setenv("HWLOC_SYNTHETIC", "numa:1 pu:1", 1);
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    setenv("PMIX_MCA_gds", "hash", 0);
    setenv("HOME", "/", 0); /* libpmix 4.2 crashes for a user without a home */
}

/* For what is not offered, libpmix answers "not supported". */
static void start_libpmix(void) {
    static struct {
        pmix_server_module_t module;
        void *more[32]; /* a later libpmix copies more upcalls than these headers have */
    } upcalls;
    clients_offer(&upcalls.module);
    collectives_offer(&upcalls.module);
    requests_offer(&upcalls.module);
    publishing_offer(&upcalls.module);
    spawning_offer(&upcalls.module);
    control_offer(&upcalls.module);
    queries_offer(&upcalls.module);
    struct list *list = list_new();
    list_add(list, PMIX_SERVER_TMPDIR, setup.folder, PMIX_STRING);
    list_add(list, PMIX_SYSTEM_TMPDIR, setup.folder, PMIX_STRING);
    list_add(list, PMIX_HOSTNAME, setup.hosts[setup.own], PMIX_STRING);
    list_add(list, PMIX_SERVER_NSPACE, SERVER_NAME, PMIX_STRING);
    list_add_number(list, PMIX_SERVER_RANK, setup.own, PMIX_PROC_RANK);
    check(PMIx_server_init(&upcalls.module, list->items, list->count), "start its server");
    list_free(list);
    clients_listen_for_losses();
}

/* All tasks have the same variables, except for the two that the host sets. */
static void report_ready(const struct job *job) {
    char **variables = NULL;
    pmix_proc_t proc = job_proc(job, 0);
    check(PMIx_server_setup_fork(&proc, &variables), "admit a task");
    struct writer data = scratch();
    for (char **variable = variables; *variable; variable++)
        if (strncmp(*variable, "PMIX_NAMESPACE=", strlen("PMIX_NAMESPACE=")) != 0 &&
            strncmp(*variable, "PMIX_RANK=", strlen("PMIX_RANK=")) != 0)
            message_write_text(&data, *variable);
    PMIX_ARGV_FREE(variables);
    host_send_written((struct message){.type = UP_READY}, &data);
}

static void open_gate(void) { recv(PMIXD_GATE, &(char){0}, 1, MSG_DONTWAIT); }

static void serve(const struct message *message, char **data) {
    struct reader reader = reader_of(*data, message->size);
    switch (message->type) {
    case DOWN_ANSWER: host_on_answer(message, data); break;
    case DOWN_REQUEST: requests_on_request(message->ticket, reader); break;
    case DOWN_EXITED: exits_on_exit(message->task); break;
    case DOWN_JOB:
        check(facts_register(jobs_add(message, reader)), "register a job");
        *data = NULL;
        open_gate();
        break;
    default: break;
    }
}

static void start(void) {
    closefrom(PMIXD_GATE + 1);
    reset_signals();
    host_open();
    read_setup();
    become_user();
    struct message message;
    struct reader data = receive(&message);
    const struct job *job = jobs_add(&message, data);
    tune_libpmix();
    start_libpmix();
    check(facts_register(job), "register the job");
    report_ready(job);
    if (getuid() != setup.uid && setresuid(setup.uid, setup.uid, setup.uid) != 0) _exit(1);
    open_gate();
}

int main(int argc, char **argv) {
    if (argc == 2 && getenv("PMIX_NAMESPACE")) exits_stand_in(argv[1]);
    if (fcntl(PMIXD_SOCKET, F_SETFD, FD_CLOEXEC) != 0 ||
        fcntl(PMIXD_GATE, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("convene-pmixd: only libconvene-pmix runs this program\n", stderr);
        return 2;
    }
    start();
    for (;;) {
        struct message message;
        char *data = NULL;
        if (host_receive(&message, &data)) {
            serve(&message, &data);
        } else {
            host_on_time();
            exits_on_time();
            requests_retry();
        }
        free(data);
    }
}
