/* A host's messaging with libfabric beside it, which the strict module makes fail. */
#include <errno.h>

#include "fabric/module.h"
#include "support/carried_job.h"

static struct strict *strict;

static void open_job(struct carried_job *job) {
    static const char *const settings[] = {"transport", "ofi", NULL};
    carried_job_open(job, 2, settings);
}

static void exchange_until_direct(struct carried_job *job) {
    CARRIED_JOB_UNTIL(job, (job->courier.largest = 0, carried_job_exchange(job, 200000),
                            job->courier.largest < KIB));
}

TEST(data_moves_to_the_fabric_falls_back_and_returns) {
    *strict = (struct strict){.local = true, .virtual_addresses = true, .provider_keys = true};
    struct carried_job job = {0};
    open_job(&job);
    exchange_until_direct(&job);
    assert_contains(job.log, "provider tcp");
    assert_int_not_equal(carried_job_count(&job, CONVENE_COUNT_RDMA_BYTES), 0);
    static const char *const calls[] = {"fi_read", "fi_send"};
    for (size_t i = 0; i < LENGTH_OF(calls); i++) {
        uint64_t fallbacks = carried_job_count(&job, CONVENE_COUNT_FALLBACKS);
        strict->failing = calls[i];
        strict->error = EIO;
        carried_job_exchange(&job, 200000);
        assert_true(carried_job_count(&job, CONVENE_COUNT_FALLBACKS) > fallbacks);
        strict->failing = NULL;
        exchange_until_direct(&job);
    }
    carried_job_close(&job);
    assert_int_equal(strict->regions, 0);
}

TEST(a_fabric_that_swallows_messages_is_given_up) {
    *strict = (struct strict){0};
    struct carried_job job = {0};
    open_job(&job);
    exchange_until_direct(&job);
    strict->losses = INT_MAX;
    carried_job_exchange(&job, 200000);
    CARRIED_JOB_UNTIL(&job, carried_job_count(&job, CONVENE_COUNT_FALLBACKS) >= 2);
    assert_contains(job.log, "the direct channel stands still");
    carried_job_close(&job);
}

TEST(a_low_memlock_limit_is_logged_and_the_host_carries_on) {
    *strict = (struct strict){.failing = "fi_send", .error = ENOMEM};
    struct carried_job job = {0};
    open_job(&job);
    CARRIED_JOB_UNTIL(&job, (carried_job_exchange(&job, 1000), strstr(job.log, "RLIMIT_MEMLOCK")));
    carried_job_exchange(&job, 200000);
    assert_int_equal(carried_job_count(&job, CONVENE_COUNT_DIRECT_FRAMES), 0);
    carried_job_close(&job);
}

TEST(a_fabric_that_cannot_be_opened_is_logged_and_the_host_carries_on) {
    *strict = (struct strict){.failing = "fi_enable", .error = EIO};
    struct carried_job job = {0};
    open_job(&job);
    carried_job_exchange(&job, 1000);
    assert_contains(job.log, "fi_enable failed");
    carried_job_close(&job);
}

int main(void) {
    const struct CMUnitTest cases[] = {
        CASE(data_moves_to_the_fabric_falls_back_and_returns),
        CASE(a_fabric_that_swallows_messages_is_given_up),
        CASE(a_low_memlock_limit_is_logged_and_the_host_carries_on),
        CASE(a_fabric_that_cannot_be_opened_is_logged_and_the_host_carries_on),
    };
    strict = module_make_strict();
    test_filter();
    return cmocka_run_group_tests(cases, NULL, NULL);
}
