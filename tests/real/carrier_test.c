/* Collectives over a host's messaging, alone and with TCP beside it. */
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/carried_job.h"

enum { DESCRIPTORS = 256 };

static bool is_ip_socket(int fd) {
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof name;
    return getsockname(fd, (struct sockaddr *)&name, &size) == 0 && name.ss_family != AF_UNIX;
}

static bool inherited[DESCRIPTORS];

static int own_sockets(void) {
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++) count += !inherited[fd] && is_ip_socket(fd);
    return count;
}

static void open_job(struct carried_job *job, int size, const char *const *settings) {
    for (int fd = 0; fd < DESCRIPTORS; fd++) inherited[fd] = is_ip_socket(fd);
    carried_job_open(job, size, settings);
}

TEST(a_hostile_host_carries_everything_without_a_socket) {
    static const char *const algorithms[] = {"tree", "ring", "doubling"};
    for (size_t i = 0; i < LENGTH_OF(algorithms); i++) {
        const char *const settings[] = {
            "algorithm", algorithms[i],    "key", "a secret of the test",
            "encrypt",   i ? "off" : "on", NULL};
        struct carried_job job = {.courier.seed = i};
        courier_make_hostile(&job.courier);
        open_job(&job, 5, settings);
        carried_job_exchange(&job, 100);
        carried_job_exchange(&job, 300000);
        assert_int_equal(own_sockets(), 0);
        carried_job_close(&job);
    }
}

static bool sleeps(const convene_context *context) {
    return (unsigned)convene_poll_timeout(context) > 1000;
}

TEST(idle_members_fall_silent) {
    struct carried_job job = {0};
    open_job(&job, 3, NULL);
    carried_job_exchange(&job, 100);
    /* Until all acknowledgements are in, and nobody wants to be woken within a second. */
    CARRIED_JOB_UNTIL(&job, !job.courier.letters && sleeps(job.contexts[0]) &&
                                sleeps(job.contexts[1]) && sleeps(job.contexts[2]));
    long sends = job.courier.sends;
    for (int turn = 0; turn < 250; turn++) carried_job_turn(&job);
    assert_int_equal(job.courier.sends, sends);
    carried_job_close(&job);
}

TEST(a_member_that_the_host_finds_gone_is_named_dead) {
    static const char *const settings[] = {"linger", "100ms", NULL};
    struct carried_job job = {0};
    open_job(&job, 4, settings);
    carried_job_exchange(&job, 100);
    convene_context *victim = job.contexts[2];
    job.contexts[2] = NULL;
    job.courier.outcome[2] = CONVENE_EREFUSED;
    convene_op *ops[4] = {0};
    for (int rank = 0; rank < 4; rank++)
        if (rank != 2) assert_ok(convene_barrier(convene_world(job.contexts[rank]), &ops[rank]));
    for (int rank = 0; rank < 4; rank++) {
        if (rank == 2) continue;
        CARRIED_JOB_UNTIL(&job, convene_op_status(ops[rank]) != CONVENE_EPENDING);
        assert_int_equal(convene_op_fate(ops[rank], 2), CONVENE_DEAD);
        convene_op_free(ops[rank]);
    }
    convene_close(victim);
    carried_job_close(&job);
}

TEST(data_moves_to_tcp) {
    static const char *const settings[] = {"transport", "tcp", NULL};
    struct carried_job job = {0};
    open_job(&job, 4, settings);
    long sends;
    /* Each link moves when its connection is made; then megabytes cost the host next to nothing. */
    CARRIED_JOB_UNTIL(&job, (job.courier.largest = 0, sends = job.courier.sends,
                             carried_job_exchange(&job, MIB), job.courier.largest < KIB));
    assert_in_range(job.courier.sends - sends, 0, 200);
    assert_int_not_equal(carried_job_count(&job, CONVENE_COUNT_DIRECT_FRAMES), 0);
    assert_int_equal(carried_job_count(&job, CONVENE_COUNT_FALLBACKS), 0);
    carried_job_close(&job);
}

TEST(preconnect_makes_the_connections_before_any_operation) {
    static const char *const settings[] = {"transport", "tcp", "preconnect", "on", NULL};
    struct carried_job job = {0};
    open_job(&job, 2, settings);
    CARRIED_JOB_UNTIL(&job, carried_job_count(&job, CONVENE_COUNT_CHANNELS) == 4);
    job.courier.largest = 0;
    carried_job_exchange(&job, MIB);
    assert_in_range(job.courier.largest, 0, KIB);
    carried_job_close(&job);
}

TEST(data_stays_with_the_host_if_tcp_cannot_connect) {
    struct sockaddr_in deaf = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof deaf;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&deaf, size), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&deaf, &size), 0);
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", ntohs(deaf.sin_port));

    const char *const settings[] = {"transport", "tcp", "advertise", address, NULL};
    struct carried_job job = {0};
    open_job(&job, 4, settings);
    /* For longer than it takes refusals on the base to name a member dead. */
    int64_t end = carried_job_seconds() + 2;
    CARRIED_JOB_UNTIL(&job, (carried_job_exchange(&job, 10000), carried_job_seconds() >= end));
    assert_int_equal(carried_job_count(&job, CONVENE_COUNT_DIRECT_FRAMES), 0);
    carried_job_close(&job);
    close(fd);
}

static void cut_a_connection_now_and_then(struct carried_job *job) {
    if (test_random(&job->courier.seed, 10)) return;
    int fd = test_random(&job->courier.seed, 48);
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    if (!inherited[fd] && is_ip_socket(fd) && getpeername(fd, (struct sockaddr *)&peer, &size) == 0)
        shutdown(fd, SHUT_RDWR);
}

TEST(nothing_is_lost_as_tcp_breaks_again_and_again) {
    static const char *const settings[] = {"transport", "tcp", NULL};
    struct carried_job job = {.meddle = cut_a_connection_now_and_then};
    courier_make_hostile(&job.courier);
    open_job(&job, 4, settings);
    CARRIED_JOB_UNTIL(&job, (carried_job_exchange(&job, 9 * MIB / 8),
                             carried_job_count(&job, CONVENE_COUNT_FALLBACKS) >= 10 &&
                                 carried_job_count(&job, CONVENE_COUNT_FRAMES_RESENT) > 0));
    carried_job_close(&job);
}

TEST_MAIN(CASE(a_hostile_host_carries_everything_without_a_socket), CASE(idle_members_fall_silent),
          CASE(a_member_that_the_host_finds_gone_is_named_dead), CASE(data_moves_to_tcp),
          CASE(preconnect_makes_the_connections_before_any_operation),
          CASE(data_stays_with_the_host_if_tcp_cannot_connect),
          CASE(nothing_is_lost_as_tcp_breaks_again_and_again))
