#!/usr/bin/env bash
# Several contexts in each process, which all take their settings from the environment.
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh
MEMBER=$BUILD/tests/pmi/member

two_at_once_and_a_third_under_convene_run() {
    expect_status 0 convene-run -n 4 "$MEMBER" three
    assert_lines {0..3}' of 4'
    expect_status 0 convene-run -n 4 --nodes 2 "$MEMBER" three
    assert_lines {0..3}' of 4'
}

two_at_once_and_a_third_under_torchruns_variables() {
    HOME=$SCRATCH expect_status 0 tests/pmi/torchrun --nproc-per-node 3 --no-python "$MEMBER" three
    assert_lines {0..2}' of 3'
}

run_cases two_at_once_and_a_third_under_convene_run two_at_once_and_a_third_under_torchruns_variables
