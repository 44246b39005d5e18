#include "support/carried_job.h"

#include <convene/platform.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/rig.h"

enum { IN_FLIGHT = 4 };

/* It skips most of any time in which this process did not run. A member that has noticed such a
 * stall draws fewer conclusions for a while. */
static int64_t read_clock(void *arg) {
    (void)arg;
    static int64_t now = SECOND, last;
    int64_t real = rig_now();
    now += MIN(real - last, 10 * MILLISECOND);
    last = real;
    return now;
}

int64_t carried_job_seconds(void) { return read_clock(NULL) / SECOND; }

static void keep_line(convene_log_level level, const char *line, void *arg) {
    (void)level;
    struct carried_job *job = arg;
    size_t length = strlen(job->log);
    snprintf(job->log + length, sizeof job->log - length, "%s\n", line);
}

static void set_number(convene_config *config, const char *key, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    assert_ok(convene_config_set(config, key, text, NULL));
}

void carried_job_open(struct carried_job *job, int size, const char *const *settings) {
    job->size = size;
    for (int rank = 0; rank < size; rank++) {
        convene_error error;
        convene_config *config = convene_config_new();
        set_number(config, "rank", rank);
        set_number(config, "size", size);
        for (const char *const *at = settings; at && *at; at += 2)
            assert_ok(convene_config_set(config, at[0], at[1], NULL));
        assert_ok(convene_config_set_log(config, CONVENE_LOG_INFO, keep_line, job));
        assert_ok(convene_config_set_clock(config, read_clock, NULL));
        assert_ok(convene_config_set_carrier(config, courier_carrier(&job->courier, rank)));
        if (convene_open(config, &job->contexts[rank], &error) != CONVENE_OK)
            fail_msg("%s", error.text);
        convene_config_free(config);
    }
}

void carried_job_turn(struct carried_job *job) {
    if (job->meddle) job->meddle(job);
    bool is_busy = courier_turn(&job->courier);
    struct pollfd fds[COURIER_RANKS];
    bool is_due[COURIER_RANKS];
    for (int rank = 0; rank < job->size; rank++) {
        const convene_context *context = job->contexts[rank];
        fds[rank] = (struct pollfd){context ? convene_fd(context) : -1, POLLIN, 0};
        is_due[rank] = context && convene_poll_timeout(context) == 0;
        is_busy |= is_due[rank];
    }
    poll(fds, (nfds_t)job->size, !is_busy);
    for (int rank = 0; rank < job->size; rank++)
        if (is_due[rank] || fds[rank].revents) convene_progress(job->contexts[rank]);
}

static size_t make_block(unsigned char *block, size_t most, int round, int rank) {
    uint64_t seed = hash_mix((uint64_t)round, (uint64_t)rank);
    size_t size = round % IN_FLIGHT == rank ? most : (size_t)test_random(&seed, (int)most / 8 + 1);
    for (size_t i = 0; i < size; i++) block[i] = (unsigned char)(seed + i + i / 251);
    return size;
}

static void finish(struct carried_job *job, convene_op *op) {
    CARRIED_JOB_UNTIL(job, convene_op_status(op) != CONVENE_EPENDING);
    if (convene_op_status(op) != CONVENE_OK) fail_msg("%s\n%s", convene_op_message(op), job->log);
}

void carried_job_exchange(struct carried_job *job, size_t most) {
    convene_op *ops[IN_FLIGHT][COURIER_RANKS];
    unsigned char *block = malloc(most + 1);
    assert_non_null(block);
    for (int i = 0; i < IN_FLIGHT; i++)
        for (int rank = 0; rank < job->size; rank++)
            assert_ok(convene_allgather(convene_world(job->contexts[rank]), block,
                                        make_block(block, most, job->rounds + i, rank),
                                        &ops[i][rank]));
    for (int i = 0; i < IN_FLIGHT; i++, job->rounds++) {
        for (int rank = 0; rank < job->size; rank++) finish(job, ops[i][rank]);
        for (int from = 0; from < job->size; from++) {
            size_t size = make_block(block, most, job->rounds, from), got;
            for (int rank = 0; rank < job->size; rank++) {
                const void *result = convene_result(ops[i][rank], from, &got);
                assert_true(result && got == size && memcmp(result, block, size) == 0);
            }
        }
        for (int rank = 0; rank < job->size; rank++) convene_op_free(ops[i][rank]);
    }
    free(block);
}

uint64_t carried_job_count(const struct carried_job *job, convene_counter counter) {
    uint64_t sum = 0;
    for (int rank = 0; rank < job->size; rank++) sum += convene_count(job->contexts[rank], counter);
    return sum;
}

void carried_job_close(struct carried_job *job) {
    convene_op *ops[COURIER_RANKS] = {0};
    job->meddle = NULL;
    for (int rank = 0; rank < job->size; rank++)
        if (job->contexts[rank]) assert_ok(convene_shutdown(job->contexts[rank], &ops[rank]));
    for (int rank = 0; rank < job->size; rank++)
        if (ops[rank]) CARRIED_JOB_UNTIL(job, convene_op_status(ops[rank]) != CONVENE_EPENDING);
    for (int rank = 0; rank < job->size; rank++) {
        convene_op_free(ops[rank]);
        convene_close(job->contexts[rank]);
    }
    courier_end(&job->courier);
}
