#!/usr/bin/env bash
# More of the services' fault schedules and failing allocations than the quick tests have time for.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

more_schedules_break_no_promise() {
    SEEDS=1000,2000 EVERY=1 CASE='*' "$BUILD/tests/sim/service_schedules_test" >"$SCRATCH/log" 2>&1 ||
        fail "$(<"$SCRATCH/log")"
    assert_contains "$(<"$SCRATCH/log")" '2 test(s) run'
}

run_cases more_schedules_break_no_promise
