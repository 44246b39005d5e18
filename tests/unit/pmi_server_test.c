/* Several nodes in one process, with mock tasks at the other ends of socket pairs. */
#include <convene/pmi.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pmi/mapping.h"
#include "support/test.h"

enum { NODES_MAX = 3, TASKS_MAX = 8, PATIENCE = 6000 };

static struct {
    int nodes, tasks;
    const int *members;
    convene_context *contexts[NODES_MAX];
    convene_pmi *servers[NODES_MAX];
    int fds[TASKS_MAX];
    struct test_heap heap;
    int counts[CONVENE_PMI_FAILED + 1];
    char fatal[1200]; /* the latest such event, as "RANK CODE MESSAGE" */
    bool closes_in_notify;
    convene_pmi_job extras;   /* the fields that only some tests set */
    convene_pmi_spawn *spawn; /* the latest that a task asked for */
} job;

static void notify(convene_pmi_event event, int rank, int code, const char *message, void *arg) {
    assert_ptr_equal(arg, &job.heap);
    job.counts[event]++;
    if (event < CONVENE_PMI_ABORT) return;
    snprintf(job.fatal, sizeof job.fatal, "%d %d %s", rank, code, message);
    if (!job.closes_in_notify) return;
    assert_status(convene_pmi_progress(job.servers[0]), CONVENE_ECALLBACK);
    convene_pmi_close(job.servers[0]);
    job.servers[0] = NULL;
}

static void open_nodes(int nodes) {
    memset(&job, 0, sizeof job);
    job.nodes = nodes;
    for (int i = 0; i < nodes; i++) {
        convene_config *config = convene_config_new();
        convene_config_set(config, "rank", (char[]){(char)('0' + i), 0}, NULL);
        convene_config_set(config, "size", (char[]){(char)('0' + nodes), 0}, NULL);
        convene_config_set(config, "root", i ? convene_address(job.contexts[0]) : "127.0.0.1:0",
                           NULL);
        convene_config_set(config, "linger", "0", NULL);
        assert_ok(convene_open(config, &job.contexts[i], NULL));
        convene_config_free(config);
    }
}

static convene_pmi_job describe(const int *members, int tasks) {
    struct allocator allocator = test_allocator(&job.heap);
    return (convene_pmi_job){sizeof(convene_pmi_job),
                             "K",
                             tasks,
                             members,
                             notify,
                             &job.heap,
                             MIB,
                             allocator.allocate,
                             allocator.release,
                             job.extras.programs,
                             job.extras.program_count,
                             job.extras.universe,
                             job.extras.user,
                             job.extras.spawn};
}

static void attach(int member) {
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    assert_ok(convene_pmi_attach(job.servers[member], job.tasks, pair[0], NULL));
    job.fds[job.tasks++] = pair[1];
}

static int open_servers(const int *members, int tasks) {
    convene_pmi_job description = describe(members, tasks);
    job.members = members;
    for (int i = 0; i < job.nodes; i++) {
        int status =
            convene_pmi_open(convene_world(job.contexts[i]), &description, &job.servers[i], NULL);
        if (status != CONVENE_OK) return status;
    }
    for (int i = 0; i < tasks; i++) attach(members[i]);
    return CONVENE_OK;
}

static void close_job(void) {
    for (int i = 0; i < job.tasks; i++) close(job.fds[i]);
    for (int i = 0; i < job.nodes; i++) {
        convene_pmi_close(job.servers[i]);
        convene_close(job.contexts[i]);
    }
    convene_pmi_spawn_free(job.spawn);
    assert_int_equal(job.heap.live_bytes, 0);
}

/* One turn of a host's loop, which relies on the descriptors alone. */
static void turn(void) {
    struct pollfd fds[2 * NODES_MAX];
    int timeout = 10;
    for (int i = 0; i < job.nodes; i++) {
        fds[2 * i] = (struct pollfd){convene_fd(job.contexts[i]), POLLIN, 0};
        fds[2 * i + 1] = (struct pollfd){convene_pmi_fd(job.servers[i]), POLLIN, 0};
        if (convene_poll_timeout(job.contexts[i]) == 0) timeout = 0;
    }
    poll(fds, 2 * (nfds_t)job.nodes, timeout);
    for (int i = 0; i < job.nodes; i++) {
        if (fds[2 * i + 1].revents) assert_ok(convene_pmi_progress(job.servers[i]));
        convene_progress(job.contexts[i]);
    }
}

static void await_event(convene_pmi_event event, int count) {
    for (int i = 0; i < PATIENCE && job.counts[event] < count; i++) turn();
    assert_int_equal(job.counts[event], count);
}

static void say(int rank, const char *text) {
    send(job.fds[rank], text, strlen(text), MSG_NOSIGNAL);
}

static void say2(int rank, const char *body) {
    char frame[4096];
    snprintf(frame, sizeof frame, rank % 2 ? "%-6zu%s" : "%6zu%s", strlen(body), body);
    say(rank, frame);
}

/* Waits for a reply and returns it, or "" if the server hung up or failed. */
static const char *hear(int rank) {
    static char reply[4096];
    ssize_t size;
    for (int i = 0; (size = recv(job.fds[rank], reply, sizeof reply - 1, MSG_DONTWAIT)) < 0; i++) {
        if (errno != EAGAIN || job.counts[CONVENE_PMI_FAILED]) return "";
        assert_true(i < PATIENCE);
        turn();
    }
    reply[size] = '\0';
    return reply;
}

static const char *hear2(int rank) {
    const char *frame = hear(rank);
    char header[24];
    snprintf(header, sizeof header, "%-6zu", strlen(frame) - 6);
    assert_memory_equal(frame, header, 6);
    return frame + 6;
}

static bool is_silent(int rank) {
    turn();
    turn();
    return poll(&(struct pollfd){job.fds[rank], POLLIN, 0}, 1, 0) == 0;
}

#define ASK(rank, request, reply) assert_string_equal((say(rank, request), hear(rank)), reply)
#define ASK2(rank, request, reply) assert_string_equal((say2(rank, request), hear2(rank)), reply)

static void init(int rank, int version) {
    say(rank, version == 1 ? "cmd=init pmi_version=1 pmi_subversion=1\n"
                           : "cmd=init pmi_version=2 pmi_subversion=0\n");
    assert_contains(hear(rank), version == 1
                                    ? "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n"
                                    : "cmd=response_to_init rc=0 pmi_version=2 pmi_subversion=0\n");
}

/* Version 0 leaves the tasks without an init. */
static void open_job(int nodes, const int *members, int tasks, int version) {
    open_nodes(nodes);
    assert_ok(open_servers(members, tasks));
    for (int i = 0; i < tasks && version; i++) init(i, version);
}

static const int one_node[] = {0, 0}, cyclic[] = {0, 1, 2, 0, 1};

TEST(pmi1_tells_about_the_job) {
    open_job(3, cyclic, 5, 1);
    ASK(4, "cmd=get_maxes\n", "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n");
    ASK(4, "new=1 cmd=get_appnum \n", "cmd=appnum rc=0 appnum=0\n");
    ASK(4, "cmd=get_my_kvsname\n", "cmd=my_kvsname rc=0 kvsname=K\n");
    ASK(4, "cmd=get_universe_size\n", "cmd=universe_size rc=0 size=5\n");
    ASK(4, "cmd=get kvsname=K key=PMI_process_mapping\n",
        "cmd=get_result rc=0 value=(vector,(0,3,1))\n");
    ASK(4, "cmd=get kvsname=K key=absent\n", "cmd=get_result rc=1 msg=key_not_found\n");
    ASK(4, "cmd=put kvsname=L key=a value=b\n", "cmd=put_result rc=1 msg=unknown_kvsname\n");
    ASK(4, "cmd=invent\n", "cmd=invent_result rc=1 msg=not_supported\n");
    say(4, "mcmd=spawn\ntotspawns=2\nspawnssofar=1\narg1=a b\nendcmd\n");
    assert_true(is_silent(4));
    ASK(4, "mcmd=spawn\ntotspawns=2\nspawnssofar=2\nendcmd\n",
        "cmd=spawn_result rc=1 msg=not_supported\n");
    init(4, 1); /* a second session */
    ASK(4, "cmd=finalize\n", "cmd=finalize_ack rc=0\n");
    init(4, 2); /* a script's second program */
    ASK2(4, "cmd=finalize;", "cmd=finalize-response;rc=0;");
    assert_ok(convene_pmi_detach(job.servers[1], 4));
    assert_true(job.counts[CONVENE_PMI_INIT] == 6 && job.counts[CONVENE_PMI_FINALIZE] == 2);
    assert_string_equal(job.fatal, "");
    close_job();
}

TEST(fences_spread_puts_and_say_who_is_awaited) {
    open_job(3, cyclic, 5, 1);
    char text[128], wanted[128];
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 5 && round != 1; i++) {
            snprintf(text, sizeof text, "cmd=put kvsname=K key=k%d value=%d a=%*d\n", i, round,
                     9 * round, i);
            ASK(i, text, "cmd=put_result rc=0\n");
            snprintf(text, sizeof text, "value=%d key=same cmd=put kvsname=K\n", i);
            ASK(i, text, "cmd=put_result rc=0\n");
        }
        for (int i = 0; i < 4; i++) say(i, "cmd=barrier_in\n");
        await_event(CONVENE_PMI_WAITING, 3 * (round + 1));
        assert_true(is_silent(0) && convene_pmi_awaits(job.servers[1], 4));
        assert_false(convene_pmi_awaits(job.servers[1], 1) ||
                     convene_pmi_awaits(job.servers[0], 4));
        say(4, "cmd=barrier_in\n");
        for (int i = 0; i < 5; i++) assert_string_equal(hear(i), "cmd=barrier_out rc=0\n");
        assert_false(convene_pmi_awaits(job.servers[1], 4));
        for (int i = 0, put = round & 2; i < 25; i++) {
            snprintf(text, sizeof text, "cmd=get kvsname=K key=k%d\n", i % 5);
            snprintf(wanted, sizeof wanted, "cmd=get_result rc=0 value=%d a=%*d\n", put, 9 * put,
                     i % 5);
            ASK(i / 5, text, wanted);
            ASK(i / 5, "cmd=get kvsname=K key=same\n", "cmd=get_result rc=0 value=2\n");
        }
    }
    close_job();
}

TEST(pmi2_commands_get_their_replies) {
    open_job(2, (int[]){0, 0, 1}, 3, 2);
    ASK2(1, "cmd=fullinit;pmirank=1;threaded=FALSE;",
         "cmd=fullinit-response;rc=0;pmi-version=2;pmi-subversion=0;rank=1;size=3;appnum=0;"
         "debugged=FALSE;pmiverbose=FALSE;");
    ASK2(0, "cmd=job-getid;thrid=7;", "cmd=job-getid-response;rc=0;thrid=7;jobid=K;");
    ASK2(0, "cmd=info-getjobattr;key=universeSize;",
         "cmd=info-getjobattr-response;rc=0;found=TRUE;value=3;");
    ASK2(0, "cmd=spawn;ncmds=1;", "cmd=spawn-response;rc=1;errmsg=not_supported;");
    ASK2(0, "cmd=kvs-put;key=a;value=;;x = y;;;", "cmd=kvs-put-response;rc=0;");
    ASK2(1, "cmd=kvs-put;key=b;value=;", "cmd=kvs-put-response;rc=0;");
    for (int i = 0; i < 3; i++) say2(i, "cmd=kvs-fence;thrid=f;");
    for (int i = 0; i < 3; i++)
        assert_string_equal(hear2(i), "cmd=kvs-fence-response;rc=0;thrid=f;");
    ASK2(2, "cmd=kvs-get;jobid=;srcid=-1;key=a;",
         "cmd=kvs-get-response;rc=0;found=TRUE;value=;;x = y;;;");
    ASK2(2, "cmd=kvs-get;jobid=K;key=b;", "cmd=kvs-get-response;rc=0;found=TRUE;value=;");
    ASK2(2, "cmd=kvs-get;jobid=L;key=b;", "cmd=kvs-get-response;rc=0;found=FALSE;");

    say2(1, "cmd=info-getnodeattr;key=n;wait=TRUE;");
    assert_true(is_silent(1));
    ASK2(0, "cmd=info-putnodeattr;key=n;value=v;", "cmd=info-putnodeattr-response;rc=0;");
    assert_string_equal(hear2(1), "cmd=info-getnodeattr-response;rc=0;found=TRUE;value=v;");
    ASK2(2, "cmd=info-getnodeattr;key=n;wait=FALSE;",
         "cmd=info-getnodeattr-response;rc=0;found=FALSE;");
    close_job();
}

TEST(the_ring_goes_by_node_and_then_by_rank) {
    static const int order[] = {0, 3, 1, 4, 2};
    open_job(3, cyclic, 5, 2);
    char text[128];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 5; i++) {
            snprintf(text, sizeof text, "cmd=ring;ring-count=1;ring-left=l%d;ring-right=r%d;", i,
                     i + round);
            say2(i, text);
        }
        for (int i = 0; i < 5; i++) {
            snprintf(text, sizeof text,
                     "cmd=ring-response;rc=0;ring-count=%d;ring-left=r%d;ring-right=l%d;", i,
                     order[(i + 4) % 5] + round, order[(i + 1) % 5]);
            assert_string_equal(hear2(order[i]), text);
        }
    }
    close_job();
}

TEST(an_abort_is_heard_even_from_a_task_that_is_gone) {
    open_job(1, one_node, 2, 1);
    say(1, "cmd=get_appnum\ncmd=abort exitcode=7 message=no %s\x1b luck\n");
    shutdown(job.fds[1], SHUT_RDWR);
    job.closes_in_notify = true;
    assert_ok(convene_pmi_detach(job.servers[0], 1));
    assert_string_equal(job.fatal, "1 7 no %s? luck");
    assert_true(job.counts[CONVENE_PMI_ABORT] == 1 && !job.counts[CONVENE_PMI_LOST]);
    assert_string_equal(hear(0), "");
    close_job();
}

TEST(an_abort_keeps_its_code_whatever_its_message) {
    open_job(1, one_node, 2, 1);
    say(1, "cmd=abort exitcode=9 error_msg=rank 1: MPI_Abort(comm=0x1, 9) was called\nstack:\n");
    await_event(CONVENE_PMI_ABORT, 1);
    assert_string_equal(job.fatal, "1 9 rank 1: MPI_Abort(comm=0x1, 9) was called");
    close_job();
}

TEST(tasks_learn_their_program_and_a_member_may_have_none) {
    open_nodes(3);
    job.extras = (convene_pmi_job){.programs = (convene_pmi_program[]){{.tasks = 1}, {.tasks = 2}},
                                   .program_count = 2,
                                   .universe = 12};
    assert_ok(open_servers((int[]){2, 1, 1}, 3));
    for (int i = 0; i < 3; i++) init(i, 1);
    ASK(0, "cmd=get_appnum\n", "cmd=appnum rc=0 appnum=0\n");
    ASK(2, "cmd=get_appnum\n", "cmd=appnum rc=0 appnum=1\n");
    ASK(2, "cmd=get_universe_size\n", "cmd=universe_size rc=0 size=12\n");
    for (int i = 0; i < 3; i++) say(i, "cmd=barrier_in\n");
    for (int i = 0; i < 3; i++) assert_string_equal(hear(i), "cmd=barrier_out rc=0\n");
    close_job();
}

TEST(names_are_published_to_every_node_and_protocol) {
    open_job(3, cyclic, 3, 0);
    init(0, 1);
    init(1, 1);
    init(2, 2);
    ASK(1, "cmd=lookup_name service=my sea\n", "cmd=lookup_result rc=1 msg=service_not_found\n");
    ASK(1, "cmd=publish_name service=my sea port=tag#0$a=b\n", "cmd=publish_result rc=0\n");
    ASK(0, "cmd=publish_name service=my sea port=c\n",
        "cmd=publish_result rc=1 msg=service_already_published\n");
    ASK(0, "cmd=lookup_name service=my sea\n", "cmd=lookup_result rc=0 port=tag#0$a=b\n");
    ASK2(2, "cmd=name-lookup;thrid=3;name=my sea;",
         "cmd=name-lookup-response;rc=0;thrid=3;port=tag#0$a=b;found=TRUE;value=tag#0$a=b;");
    ASK2(2, "cmd=name-unpublish;name=my sea;", "cmd=name-unpublish-response;rc=0;");
    ASK(1, "cmd=unpublish_name service=my sea\n",
        "cmd=unpublish_result rc=1 msg=service_not_found\n");
    ASK2(2, "cmd=name-publish;name=my sea;port=d;", "cmd=name-publish-response;rc=0;");
    ASK(1, "cmd=lookup_name service=my sea\n", "cmd=lookup_result rc=0 port=d\n");
    ASK(1, "cmd=publish_name service=a\n", "cmd=publish_result rc=1 msg=service_or_port_missing\n");
    close_job();
}

static void on_spawn(const void *request, size_t size, void *arg) {
    (void)arg;
    for (size_t cut = 0; cut < 14; cut++)
        assert_status(convene_pmi_spawn_read(request, cut, &job.spawn, NULL), CONVENE_EINVAL);
    assert_ok(convene_pmi_spawn_read(request, size, &job.spawn, NULL));
}

/* Task 1 of two, on node 1 of three, may spawn. */
static void open_parent(int version) {
    open_nodes(3);
    job.extras.spawn = on_spawn;
    assert_ok(open_servers(cyclic, 2));
    init(1, version);
}

static void await_spawn(void) {
    for (int i = 0; i < PATIENCE && !job.spawn; i++) turn();
    assert_non_null(job.spawn);
}

/* The request is for one task of "a" and two of "b", which become tasks 2 to 4. */
static void start_children(int version) {
    static const int members[] = {2, 0, 2};
    await_spawn();
    const convene_pmi_program *programs = job.spawn->programs;
    assert_true(job.spawn->parent == 1 && job.spawn->tasks == 3 && job.spawn->program_count == 2);
    assert_string_equal(programs[0].command[1], "x y=z");
    assert_string_equal(programs[0].directory, "/tmp");
    assert_string_equal(programs[1].command[0], "b");
    assert_true(!programs[0].command[2] && !programs[1].command[1] && !programs[1].directory);
    assert_true(is_silent(1));
    for (int i = 0; i < 3; i++)
        assert_int_equal(convene_pmi_add(job.servers[i], job.spawn, members, NULL), 2);
    for (int i = 0; i < 3; i++) {
        attach(members[i]);
        init(2 + i, version);
    }
    assert_ok(convene_pmi_spawned(job.servers[1], job.spawn, 2));
}

TEST(a_job_spawned_by_pmi1_has_a_world_of_its_own) {
    open_parent(1);
    say(1, "mcmd=spawn\nnprocs=1\nexecname=a\ntotspawns=2\nspawnssofar=1\narg1=x y=z\nargcnt=1\n"
           "preput_num=1\npreput_key_0=port\npreput_val_0=p\ninfo_num=2\ninfo_key_0=wdir\n"
           "info_val_0=/tmp\ninfo_key_1=other\ninfo_val_1=o\nendcmd\n"
           "mcmd=spawn\nnprocs=2\nexecname=b\ntotspawns=2\nspawnssofar=2\nargcnt=0\nendcmd\n");
    start_children(1);
    assert_string_equal(hear(1), "cmd=spawn_result rc=0\n");
    ASK(3, "cmd=get_my_kvsname\n", "cmd=my_kvsname rc=0 kvsname=K@1\n");
    ASK(3, "cmd=get_appnum\n", "cmd=appnum rc=0 appnum=1\n");
    ASK(3, "cmd=get kvsname=K@1 key=port\n", "cmd=get_result rc=0 value=p\n");
    ASK(3, "cmd=put kvsname=K@1 key=a value=b\n", "cmd=put_result rc=0\n");
    for (int i = 2; i < 5; i++) say(i, "cmd=barrier_in\n");
    for (int i = 2; i < 5; i++) assert_string_equal(hear(i), "cmd=barrier_out rc=0\n");
    ASK(4, "cmd=get key=a\n", "cmd=get_result rc=0 value=b\n");
    ASK(1, "cmd=get key=a\n", "cmd=get_result rc=1 msg=key_not_found\n");
    say(4, "cmd=abort exitcode=3\n");
    await_event(CONVENE_PMI_ABORT, 1);
    assert_string_equal(job.fatal, "4 3 ");
    close_job();
}

TEST(a_job_spawned_by_pmi2_can_be_connected_to) {
    open_parent(2);
    say2(1, "cmd=spawn;thrid=t;ncmds=2;preputcount=1;ppkey0=port;ppval0=p;;;subcmd=a;maxprocs=1;"
            "argc=1;argv0=x y=z;infokeycount=1;infokey0=wdir;infoval0=/tmp;subcmd=b;maxprocs=2;"
            "argc=0;infokeycount=0;");
    start_children(2);
    assert_string_equal(hear2(1), "cmd=spawn-response;rc=0;thrid=t;jobid=K@1;");
    say2(4, "cmd=fullinit;");
    assert_contains(hear2(4), ";rank=2;size=3;appnum=1;spawner-jobid=K;");
    ASK2(1, "cmd=job-connect;jobid=K@1;", "cmd=job-connect-response;rc=0;kvscopy=FALSE;");
    ASK2(1, "cmd=kvs-get;jobid=K@1;key=port;", "cmd=kvs-get-response;rc=0;found=TRUE;value=p;;;");
    ASK2(1, "cmd=kvs-get;jobid=K@1;key=none;", "cmd=kvs-get-response;rc=0;found=FALSE;");
    ASK2(1, "cmd=job-disconnect;jobid=L;",
         "cmd=job-disconnect-response;rc=1;errmsg=unknown_jobid;kvscopy=FALSE;");
    close_job();
}

TEST(a_spawn_that_cannot_be_done_is_refused) {
    open_parent(1);
    static const char *const wrong[] = {"nprocs=0\nexecname=a", "nprocs=-1\nexecname=a",
                                        "nprocs=99999999999\nexecname=a", "nprocs=1"};
    char text[128];
    for (size_t i = 0; i < LENGTH_OF(wrong); i++) {
        snprintf(text, sizeof text, "mcmd=spawn\n%s\nendcmd\n", wrong[i]);
        ASK(1, text, "cmd=spawn_result rc=1 msg=malformed_or_too_large\n");
    }
    say(1, "mcmd=spawn\nnprocs=1\nexecname=a\nendcmd\n");
    await_spawn();
    assert_status(convene_pmi_add(job.servers[1], job.spawn, (int[]){3}, NULL), CONVENE_EINVAL);
    assert_ok(convene_pmi_spawned(job.servers[1], job.spawn, CONVENE_EINVAL));
    assert_string_equal(hear(1), "cmd=spawn_result rc=1 msg=cannot_start_the_job\n");
    close_job();
}

TEST(only_the_jobs_user_is_served) {
    for (uid_t other = 0; other < 2; other++) {
        open_nodes(1);
        job.extras.user = &(convene_pmi_user){getuid() + other, getgid()};
        assert_ok(open_servers(one_node, 1));
        say(0, "cmd=init pmi_version=1\n");
        assert_contains(hear(0), other ? "wrote to the socket" : "cmd=response_to_init rc=0");
        assert_int_equal(job.counts[CONVENE_PMI_MALFORMED], other);
        close_job();
    }
}

TEST(places_in_other_jobs_are_withheld) {
    assert_true(convene_pmi_withholds("SLURM_PROCID=3") && convene_pmi_withholds("PMI_FD=5") &&
                convene_pmi_withholds("CONVENE_KEY=k"));
    assert_false(convene_pmi_withholds("PMIX_MCA_gds=hash") || convene_pmi_withholds("PATH=/") ||
                 convene_pmi_withholds("RANKING=1"));
}

TEST(a_lost_task_is_reported_once_it_matters) {
    open_job(1, one_node, 2, 0);
    shutdown(job.fds[1], SHUT_RDWR);
    init(0, 1);
    assert_true(is_silent(0) && !*job.fatal);
    say(0, "cmd=barrier_in\n");
    await_event(CONVENE_PMI_LOST, 1);
    assert_contains(job.fatal, "1 0 left while other tasks wait");
    shutdown(job.fds[0], SHUT_RDWR);
    await_event(CONVENE_PMI_LOST, 2);
    assert_string_equal(job.fatal, "0 0 left without finalizing PMI");
    close_job();
}

TEST(a_failed_fence_names_the_member) {
    open_job(2, cyclic, 2, 1);
    for (int i = 0; i < 2; i++) say(i, "cmd=barrier_in\n");
    for (int i = 0; i < 2; i++) hear(i);
    assert_ok(convene_declare_dead(job.contexts[0], 1));
    say(0, "cmd=barrier_in\n");
    await_event(CONVENE_PMI_FAILED, 1);
    assert_contains(job.fatal, "-1 -6 a PMI fence failed without task 1; among the nodes, ");
    assert_contains(job.fatal, "rank 1");
    assert_true(is_silent(0));
    close_job();
}

static void set_timeout(int node, const char *timeout) {
    assert_ok(convene_group_set(convene_world(job.contexts[node]), "timeout", timeout, NULL));
}

TEST(a_fence_names_the_tasks_of_its_own_node_that_are_late) {
    open_job(1, (int[]){0, 0, 0, 0}, 4, 1);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 4; i++) say(i, "cmd=barrier_in\n");
        for (int i = 0; i < 4; i++) assert_string_equal(hear(i), "cmd=barrier_out rc=0\n");
    }
    set_timeout(0, "20ms");
    say(0, "cmd=barrier_in\n");
    say(2, "cmd=barrier_in\n");
    await_event(CONVENE_PMI_FAILED, 1);
    assert_string_equal(job.fatal, "-1 -5 a PMI fence failed: tasks 1,3 did not enter it in time");
    say(1, "cmd=barrier_in\n");
    say(3, "cmd=barrier_in\n");
    assert_true(is_silent(0) && is_silent(0) && job.counts[CONVENE_PMI_FAILED] == 1);
    assert_int_equal(convene_count(job.contexts[0], CONVENE_COUNT_OPS_FAILED), 1);
    close_job();
}

TEST(a_ring_names_the_tasks_of_other_nodes_that_are_late) {
    static const char ring[] = "cmd=ring;ring-count=1;ring-left=l;ring-right=r;";
    open_job(3, cyclic, 5, 2);
    for (int i = 0; i < 5; i++) say2(i, ring);
    for (int i = 0; i < 5; i++) hear2(i);
    say2(1, ring);
    set_timeout(0, "50ms");
    say2(0, ring);
    say2(3, ring);
    await_event(CONVENE_PMI_FAILED, 1);
    assert_contains(job.fatal, "-1 -5 a PMI ring failed without tasks 2,4; among the nodes, ");
    close_job();
}

TEST(a_malformed_request_fails_only_its_task) {
    static char endless[70000];
    memset(endless, 'x', sizeof endless - 1);
    static const struct {
        int version;
        const char *request, *why;
    } cases[] = {{0, "GET / HTTP/1.1\n", "not key=value, in \"GET / HTTP/1.1\""},
                 {0, "cmd=barrier_in\n", "before init"},
                 {1, "cmd=init pmi_version=2\n", "second init"},
                 {1, "key=a\n", "has no cmd"},
                 {1, endless, "longer than 64 KiB"},
                 {1, "cmd=barrier_in\ncmd=barrier_in\n", "another was waiting"},
                 {1, "cmd=barrier_in\ncmd=finalize\n", "finalize came while"},
                 {2, "999999", "longer than 64 KiB"},
                 {2, "-5    ", "its length"},
                 {2, "5     cmd=a", "does not end with"},
                 {2, "9     cmd=ring;", "a ring needs"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        open_job(1, one_node, 2, 0);
        if (cases[i].version) init(1, cases[i].version);
        say(1, cases[i].request);
        assert_contains(hear(1), cases[i].why);
        assert_string_equal(hear(1), "");
        assert_int_equal(job.counts[CONVENE_PMI_MALFORMED], 1);
        assert_contains(job.fatal, "1 0 broke the PMI protocol");
        init(0, 1);
        close_job();
    }
}

TEST(a_greedy_task_meets_back_pressure_and_a_full_store) {
    open_job(1, one_node, 2, 1);
    char text[2048];
    snprintf(text, sizeof text, "cmd=put kvsname=K key=big value=%01025d\n", 0);
    ASK(0, text, "cmd=put_result rc=1 msg=value_too_long\n");
    int puts = 0;
    do {
        assert_in_range(puts, 0, 1024);
        snprintf(text, sizeof text, "cmd=put kvsname=K key=%d value=%01000d\n", puts++, 0);
        say(0, text);
    } while (!strstr(hear(0), "store_is_full"));

    static const char get[] = "cmd=get kvsname=K key=0\n";
    size_t owed = 0, before = job.heap.live_bytes;
    while (send(job.fds[0], get, strlen(get), MSG_DONTWAIT) > 0) {
        owed += strlen("cmd=get_result rc=0 value=\n") + 1000;
        assert_ok(convene_pmi_progress(job.servers[0]));
        assert_in_range(job.heap.live_bytes, 0, before + MIB);
    }
    ASK(1, "cmd=get_appnum\n", "cmd=appnum rc=0 appnum=0\n");
    while (owed) owed -= strlen(hear(0));
    assert_true(is_silent(0));
    close_job();
}

TEST(each_allocation_may_fail) {
    for (long nth = 1, calls = 1; calls >= nth - 1; nth++) {
        open_nodes(1);
        job.heap.fail_at = nth;
        bool failed = open_servers(one_node, 1) != CONVENE_OK;
        static const char *const steps[][2] = {{"cmd=init pmi_version=1\n", "rc=0"},
                                               {"cmd=put key=a value=b\n", "rc=0"},
                                               {"cmd=barrier_in\n", "rc=0"},
                                               {"cmd=get key=a\n", "value=b"},
                                               {"cmd=publish_name service=s port=p\n", "rc=0"},
                                               {"cmd=lookup_name service=s\n", "port=p"}};
        for (size_t i = 0; i < LENGTH_OF(steps) && !failed; i++) {
            say(0, steps[i][0]);
            const char *reply = hear(0);
            failed = !strstr(reply, steps[i][1]);
            if (failed && !strstr(reply, "store_is_full"))
                assert_contains(*reply ? reply : job.fatal, "memory");
        }
        calls = job.heap.calls;
        assert_int_equal(failed, calls >= nth);
        close_job();
    }
}

TEST(wrong_arguments_are_named) {
    open_job(2, cyclic, 2, 0);
    convene_pmi *server;
    convene_error error;
    convene_pmi_job wrong[] = {describe(cyclic, 2), describe(cyclic, 3), describe(cyclic, 2),
                               describe(cyclic, 2)};
    wrong[0].programs = &(convene_pmi_program){.tasks = 3};
    wrong[0].program_count = 1;
    wrong[2].name = "a b";
    wrong[3].size = 0;
    static const char *const why[] = {"together they need the job's 2", "task 2 is on member 2",
                                      "name", "size"};
    for (size_t i = 0; i < LENGTH_OF(wrong); i++) {
        assert_status(convene_pmi_open(convene_world(job.contexts[0]), &wrong[i], &server, &error),
                      CONVENE_EINVAL);
        assert_contains(error.text, why[i]);
    }
    assert_status(convene_pmi_attach(job.servers[0], 0, job.fds[0], NULL), CONVENE_EINVAL);
    assert_status(convene_pmi_attach(job.servers[0], 1, job.fds[1], NULL), CONVENE_EINVAL);
    assert_status(convene_pmi_detach(job.servers[0], 1), CONVENE_EINVAL);
    close_job();
}

static const char *mapping_of(const int *nodes, int tasks) {
    static char mapping[PMI_MAPPING_MAX];
    struct text text = text_in(mapping, sizeof mapping);
    return pmi_mapping_format(nodes, tasks, &text) ? mapping : "too long";
}

TEST(a_process_mapping_folds_the_placement) {
    assert_string_equal(mapping_of(one_node, 2), "(vector,(0,1,2))");
    assert_string_equal(mapping_of((int[]){0, 0, 1, 1}, 4), "(vector,(0,2,2))");
    assert_string_equal(mapping_of((int[]){0, 0, 0, 1, 1, 1, 2, 2}, 8), "(vector,(0,2,3),(2,1,2))");
    assert_string_equal(mapping_of((int[]){1, 0, 1, 2}, 4), "(vector,(1,1,1),(0,3,1))");
    static int nodes[1 << 20];
    for (int i = 0; i < 1 << 20; i++) nodes[i] = i / 4 % 1000;
    assert_string_equal(mapping_of(nodes, 1 << 20), "(vector,(0,1000,4))");
    uint64_t seed = 1;
    for (int i = 0; i < 1000; i++) nodes[i] = test_random(&seed, 10);
    assert_string_equal(mapping_of(nodes, 1000), "too long");
}

TEST_MAIN(CASE(pmi1_tells_about_the_job), CASE(fences_spread_puts_and_say_who_is_awaited),
          CASE(pmi2_commands_get_their_replies), CASE(the_ring_goes_by_node_and_then_by_rank),
          CASE(an_abort_is_heard_even_from_a_task_that_is_gone),
          CASE(a_lost_task_is_reported_once_it_matters), CASE(a_failed_fence_names_the_member),
          CASE(a_fence_names_the_tasks_of_its_own_node_that_are_late),
          CASE(a_ring_names_the_tasks_of_other_nodes_that_are_late),
          CASE(a_malformed_request_fails_only_its_task),
          CASE(a_greedy_task_meets_back_pressure_and_a_full_store), CASE(each_allocation_may_fail),
          CASE(an_abort_keeps_its_code_whatever_its_message),
          CASE(tasks_learn_their_program_and_a_member_may_have_none),
          CASE(names_are_published_to_every_node_and_protocol),
          CASE(a_job_spawned_by_pmi1_has_a_world_of_its_own),
          CASE(a_job_spawned_by_pmi2_can_be_connected_to),
          CASE(a_spawn_that_cannot_be_done_is_refused), CASE(only_the_jobs_user_is_served),
          CASE(places_in_other_jobs_are_withheld), CASE(wrong_arguments_are_named),
          CASE(a_process_mapping_folds_the_placement))
