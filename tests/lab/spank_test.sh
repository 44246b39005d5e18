#!/usr/bin/env bash
# Runs the example SPANK plugin inside a real slurmstepd on each of three nodes.
# shellcheck disable=SC2016,SC2317
if [[ ${SANITIZE-} ]]; then
    echo "ok - spank # SKIP slurmstepd cannot load a plugin with sanitizers"
    exit
fi
# shellcheck source=tests/pmi/lab.sh
source tests/pmi/lab.sh
BUILD=$(realpath "${BUILD:-build}")
echo "required $BUILD/examples/spank_convene.so ports=21000-21099 timeout=8" >"$BUILD/plugstack.conf"
in_allocation -p "$BUILD/plugstack.conf"

build_mpi_check() {
    need mpicc.mpich
    mpicc.mpich -o "$SCRATCH/mpi_check" tests/launch/mpi_check.c
}

# Checks that the plugin killed the step, and printed this text.
expect_killed() {
    OUTPUT=$(step --mpi=none "${@:2}" 2>&1) && fail "the step succeeded: $OUTPUT"
    (($? != 124)) || fail "the step hung: $OUTPUT"
    assert_contains "$OUTPUT" "convene: $1"
}

mpich_starts_without_slurms_pmi() {
    build_mpi_check
    expect_status 0 step --mpi=none "$SCRATCH/mpi_check"
    assert_lines {0..5}' of 6 with 2'
}

libpmi2_sees_the_placement() {
    expect_status 0 step --mpi=none "$BUILD/tests/pmi/libpmi2_client" '(vector,(0,3,2))'
    assert_lines {0..5}' of 6'
    expect_status 0 step --mpi=none -m cyclic "$BUILD/tests/pmi/libpmi2_client" '(vector,(0,3,1))'
    assert_lines {0..5}' of 6'
}

convene_programs_start_too() {
    expect_status 0 step --mpi=none "$BUILD/tests/pmi/member"
    assert_lines {0..5}' of 6'
}

a_step_may_export_nothing() {
    expect_status 0 step --mpi=none --export=NONE "$BUILD/tests/pmi/member"
    assert_lines {0..5}' of 6'
}

# srun's prolog sees the environment that srun sends to the nodes.
only_root_can_open_the_key_that_srun_sends() {
    printf '#!/bin/sh\nprintenv SLURM_CONVENE_KEY >"$0.sent"\n' >"$SCRATCH/prolog"
    chmod +x "$SCRATCH/prolog"
    expect_status 0 step --mpi=none --prolog "$SCRATCH/prolog" true
    OUTPUT=$(setpriv --reuid 61001 unmunge <"$SCRATCH/prolog.sent" 2>&1) && fail "$OUTPUT"
    assert_contains "$OUTPUT" Unauthorized
}

other_steps_are_left_alone() {
    expect_status 0 step --mpi=none sh -c 'echo "$PMI_RANK${SLURM_CONVENE_KEY-}"'
    assert_lines {0..5}
    expect_status 0 step --mpi=pmi2 "$BUILD/tests/pmi/member"
    assert_lines {0..5}' of 6'
}

an_abort_ends_the_step() {
    build_mpi_check
    expect_killed 'task 5 aborted with status 7' "$SCRATCH/mpi_check" abort "$SCRATCH"
}

a_task_that_never_comes_is_named() {
    expect_killed 'task 3 left while other tasks wait' \
        sh -c '[ $PMI_RANK = 3 ] || exec "$0"' "$BUILD/tests/pmi/member"
}

# This script for a task begins PMI and defines `fence`.
PMI='ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD; }
    fence() { ask barrier_in; }; ask init pmi_version=1;'

only_the_first_fence_has_a_deadline() {
    step --mpi=none --overlap bash -c "$PMI"' fence; [ $PMI_RANK = 3 ] && sleep 11; fence
        ask finalize' &
    expect_killed 'a PMI fence failed' --overlap bash -c "$PMI"' [ $PMI_RANK = 3 ] && sleep 60; fence'
    assert_contains "$OUTPUT" 'task 3'
    wait $!
}

run_cases mpich_starts_without_slurms_pmi libpmi2_sees_the_placement convene_programs_start_too \
    a_step_may_export_nothing other_steps_are_left_alone an_abort_ends_the_step a_task_that_never_comes_is_named \
    only_the_first_fence_has_a_deadline only_root_can_open_the_key_that_srun_sends
