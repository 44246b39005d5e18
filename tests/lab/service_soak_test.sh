#!/usr/bin/env bash
# Runs the services under more faults and failing allocations than the quick tests have time for.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

more_schedules_break_no_promise() {
    SEEDS=1000,2000 EVERY=1 CASE='*' CMOCKA_MESSAGE_OUTPUT=TAP \
        expect_status 0 "$BUILD/tests/sim/service_schedules_test"
    assert_equal "$(grep -c '^ok ' <<<"$OUTPUT")" 2
}

run_cases more_schedules_break_no_promise
