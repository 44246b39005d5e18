# shellcheck shell=bash disable=SC2016
# Every MPI must pass these cases under convene-run. $MPICC is its compiler.
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh
RUN=(convene-run --time-limit 120)

# build_mpi_check [FLAG...]: makes $PROGRAM.
build_mpi_check() {
    need "$MPICC"
    PROGRAM=$SCRATCH/mpi_check
    "$MPICC" -o "$PROGRAM" tests/launch/mpi_check.c "$@"
}

worlds_have_the_right_shape() {
    build_mpi_check
    expect_status 0 "${RUN[@]}" -n 2 "$PROGRAM"
    assert_lines {0,1}' of 2 with 2'
    expect_status 0 "${RUN[@]}" -n 5 --nodes 3 "$PROGRAM"
    assert_lines {0..3}' of 5 with 2' '4 of 5 with 1'
    expect_status 0 "${RUN[@]}" -n 3 --nodes 2 --cyclic sh -c '"$0"; exit' "$PROGRAM"
    assert_lines {0,2}' of 3 with 2' '1 of 3 with 1'
}

the_guide_for_jobs_runs() {
    need "$MPICC"
    sed -n '/^#include <mpi.h>/,/^}/{s/\\e/\\/;p}' man/convene-jobs.7 >"$SCRATCH/sum.c"
    "$MPICC" -o "$SCRATCH/sum" "$SCRATCH/sum.c"
    expect_status 0 "${RUN[@]}" -n 4 "$SCRATCH/sum"
    assert_equal "$OUTPUT" 'the ranks add up to 6'
}

a_program_may_use_convene_too() {
    [[ -z ${SANITIZE-} ]] || skip "the MPI program has no sanitizer's runtime"
    build_mpi_check -DWITH_CONVENE -Iinclude "$BUILD/lib/libconvene.so" \
        "-Wl,-rpath,$BUILD/lib${LD_RUN_PATH:+:$LD_RUN_PATH}"
    expect_status 0 "${RUN[@]}" -n 2 --nodes 2 "$PROGRAM"
    assert_lines {0,1}' of 2 with 1'
}

failures_end_the_job_with_one_message() {
    build_mpi_check
    local run=("${RUN[@]}" -n 3 --nodes 2 --grace 0)
    expect_status 7 "${run[@]}" "$PROGRAM" abort "$SCRATCH"
    assert_report "rank 2 on $NODE-1 aborted the job with code 7"
    expect_status 137 "${run[@]}" "$PROGRAM" crash "$SCRATCH"
    assert_report "rank 2 on $NODE-1 was killed by signal 9"
    expect_status 1 "${run[@]}" sh -c '[ $CONVENE_RANK = 1 ] || exec "$0"' "$PROGRAM"
    assert_report "rank 1 on $NODE-0 exited without reaching MPI_Init"
}

no_choice_of_protocol_makes_worlds_of_one() {
    build_mpi_check
    local kind status
    for kind in pmi2 pmix; do
        status=0
        OUTPUT=$("${RUN[@]}" -n 2 --mpi "$kind" "$PROGRAM" 2>&1) || status=$?
        if ((status == 0)); then assert_lines {0,1}' of 2 with 2'; else assert_report "needs PMIx"; fi
    done
}

# dynamic SCENE [NODES]
dynamic() {
    need "$MPICC"
    "$MPICC" -o "$SCRATCH/mpi_dynamic" tests/launch/mpi_dynamic.c
    expect_status 0 "${RUN[@]}" -n 2 --nodes "${2:-2}" "$SCRATCH/mpi_dynamic" "$1"
}

programs_spawn_and_connect() {
    dynamic spawn
    assert_lines 'parent '{0,1}' of program 0 meets 3' 'only child 0 of program 0 meets 2' \
        'twin '{1,2}' of program 1 meets 2'
    printf '#!/bin/sh\nexec sh -c "$2"\n' >"$SCRATCH/ssh"
    chmod +x "$SCRATCH/ssh"
    expect_status 0 "${RUN[@]}" -v -n 1 --ssh "$SCRATCH/ssh" --root-host 127.0.0.1 --hosts a,b:2,c \
        --mca btl_tcp_if_include lo "$SCRATCH/mpi_dynamic" spawn
    assert_lines 'a 0' {b,c}' spare' 'parent 0 of program 0 meets 3' \
        'only child 0 of program 0 meets 1' 'twin '{1,2}' of program 1 meets 1'
    dynamic names
    assert_lines 'client 0 of program 0 meets 1' 'server 1 of program 0 meets 1'
}

sessions_make_communicators() {
    dynamic sessions
    assert_lines {0,1}' in a session of 2'
    dynamic sessions 1
    assert_lines {0,1}' in a session of 2'
}

# shellcheck disable=SC2034
MPI_CASES=(the_guide_for_jobs_runs
    worlds_have_the_right_shape a_program_may_use_convene_too
    failures_end_the_job_with_one_message no_choice_of_protocol_makes_worlds_of_one)

# netpipe PROGRAM
netpipe() {
    need "$1"
    expect_status 0 "${RUN[@]}" -n 2 --nodes 2 "$1" -i -n 10 -u 65536 -o "$SCRATCH/np.out"
    assert_equal "$(grep -c 'Integrity check passed' <<<"$OUTPUT")" 28
}
