#!/usr/bin/env bash
# Opens several contexts in each process, which all take their settings from the environment.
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
    export HOME=$SCRATCH WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT=$((20000 + $$ % 9000))
    expect_status 0 xargs -P 3 -I @ env RANK=@ "$MEMBER" three <<<$'0\n1\n2'
    assert_lines {0..2}' of 3'
}

run_cases two_at_once_and_a_third_under_convene_run two_at_once_and_a_third_under_torchruns_variables
