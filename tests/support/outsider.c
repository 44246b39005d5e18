#include "support/outsider.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

char job_root[ADDRESS_TEXT_SIZE];
char member_log[32 * 1024];

static struct job inner;
static int member_count;
static void (*outsider_body)(struct member *member);

static void keep_log(convene_log_level level, const char *line, void *arg) {
    size_t length = strlen(member_log);
    snprintf(member_log + length, sizeof member_log - length, "%s\n", line);
    if (getenv("JOB_LOG"))
        fprintf(stderr, "# process %d <%d> %s\n", ((struct member *)arg)->rank, level, line);
}

static void take_part(struct member *member) {
    bool is_member = member->rank < member_count;
    char settings[200];
    snprintf(settings, sizeof settings, "rank=%d size=%d root=%s key=" JOB_KEY,
             is_member ? member->rank : 1, member_count, job_root);
    member_set(member, settings);
    assert_ok(convene_config_set_log(member->config, CONVENE_LOG_DEBUG, keep_log, member));
    if (is_member && inner.prepare) inner.prepare(member);
    if (is_member && !inner.opens_itself) member_open(member);
    (is_member ? inner.body : outsider_body)(member);
    member_close(member);
    assert_null(strstr(member_log, JOB_KEY));
}

void job_run_with(struct job job, int members, void (*outsider)(struct member *member)) {
    int reserved = plain_reserve(job_root);
    inner = job;
    member_count = members;
    outsider_body = outsider;
    job.prepare = NULL;
    job.opens_itself = true;
    job.body = take_part;
    job_run(job);
    close(reserved);
}

static void expect_failure(convene_op *op, int status, const char *fates, const char *part) {
    op_expect(op, status);
    assert_fates(op, fates);
    assert_contains(convene_op_message(op), part);
    assert_null(strstr(convene_op_message(op), JOB_KEY));
    convene_op_free(op);
}

void barrier_fails(struct member *member, int status, const char *fates, const char *part) {
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    expect_failure(op, status, fates, part);
}

void barrier_times_out(struct member *member, int callers, int milliseconds, int status,
                       const char *fates, const char *part) {
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    member_time_out(member, op, callers, milliseconds);
    expect_failure(op, status, fates, part);
}

void member_serve_for(struct member *member, int milliseconds) {
    for (int64_t end = milliseconds_now() + milliseconds; milliseconds_now() < end;) {
        struct pollfd fd = {convene_fd(member->context), POLLIN, 0};
        poll(&fd, 1, convene_poll_timeout(member->context) == 0 ? 0 : 1);
        assert_ok(convene_progress(member->context));
    }
}

size_t uneven_size(int rank) { return 100 + 77 * (size_t)(rank % 9); }
