#!/usr/bin/env bash
# More of the services' seeded fault schedules than the quick tests have time for.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

more_schedules_break_no_promise() {
    SEEDS=1000,2000 CASE='seeded*' "$BUILD/tests/sim/service_schedules_test" >"$SCRATCH/log" 2>&1 ||
        fail "$(<"$SCRATCH/log")"
    assert_contains "$(<"$SCRATCH/log")" '1 test(s) run'
}

run_cases more_schedules_break_no_promise
