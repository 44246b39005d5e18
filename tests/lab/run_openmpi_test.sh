#!/usr/bin/env bash
# Runs Open MPI's programs under convene-run. MPICC may name another Open MPI's compiler.
# shellcheck disable=SC2016,SC2317
MPICC=${MPICC:-mpicc.openmpi}
# shellcheck source=tests/launch/mpi_cases.sh
source tests/launch/mpi_cases.sh

addresses_may_be_fetched_on_demand() {
    build_mpi_check
    expect_status 0 "${RUN[@]}" -n 4 --nodes 2 -x OMPI_MCA_pmix_base_async_modex=1 \
        -x OMPI_MCA_pmix_base_collect_data=0 "$PROGRAM"
    assert_lines {0..3}' of 4 with 2'
}

a_script_may_run_two_programs() {
    build_mpi_check
    expect_status 0 "${RUN[@]}" -n 3 --nodes 2 sh -c '"$0" && "$0"' "$PROGRAM"
    assert_lines {0,1,0,1}' of 3 with 2' {2,2}' of 3 with 1'
}

a_crash_under_a_script_that_lives_on() {
    build_mpi_check
    expect_status 1 "${RUN[@]}" -n 2 --nodes 2 sh -c '"$0" crash "$1"; sleep 300' "$PROGRAM" \
        "$SCRATCH"
    assert_report "rank 1 on $NODE-1 went without finalizing"
}

netpipe_finds_no_fault() { netpipe NPopenmpi; }

mpi4py_runs() {
    local bench=("${RUN[@]}" -n 4 --nodes 2 /usr/bin/python3 -m mpi4py.bench)
    /usr/bin/python3 -c 'import mpi4py' 2>/dev/null || skip "python3-mpi4py is not installed"
    expect_status 0 "${bench[@]}" helloworld
    assert_equal "$(grep -o 'process [0-9]* of [0-9]*' <<<"$OUTPUT" | sort)" \
        "$(printf 'process %d of 4\n' {0..3})"
    expect_status 0 "${bench[@]}" ringtest -n 1024 -l 10
    assert_contains "$OUTPUT" '(4 processes, 1024 bytes)'
}

hpcc_succeeds() {
    need hpcc
    # The input has these lines: two titles, the output, one small problem on a grid of 2 by 2, the
    # variants of HPL, a rule, and no further problems for PTRANS.
    printf '%s\n' convene test HPL.out 8 1 128 1 32 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 \
        '#' 0 0 0 0 >"$SCRATCH/hpccinf.txt"
    expect_status 0 "${RUN[@]}" -n 4 --nodes 2 --chdir "$SCRATCH" hpcc
    OUTPUT=$(grep -E '^(Success|CommWorldProcs|HPL_N)=' "$SCRATCH/hpccoutf.txt")
    assert_lines Success=1 CommWorldProcs=4 HPL_N=128
}

an_error_message_is_shown() {
    build_mpi_check
    OUTPUT=$("${RUN[@]}" -n 1 --mca pml no_such_thing "$PROGRAM" 2>&1) && fail "it ran: $OUTPUT"
    assert_contains "$OUTPUT" no_such_thing
}

# on_libpmix_5 STATUS SCENE TASKS
on_libpmix_5() {
    local library
    library=$(tests/lab/conda-prefix openmpi5)/lib
    [[ -e $library/libpmix.so.2 ]] || skip "run .ci/setup.d/launchers"
    LD_LIBRARY_PATH=$library expect_status "$1" "${RUN[@]}" -n "$3" --nodes 2 \
        "$BUILD/tests/launch/pmix_client" "$2"
}

clients_of_libpmix_5_spawn_and_resolve_their_children() { on_libpmix_5 0 spawn 2; }

# That release tells all clients of a node but one that a failed fence has succeeded.
no_client_of_libpmix_5_passes_a_failed_fence() {
    on_libpmix_5 125 desert 3
    assert_report 'a PMIx fence has failed'
    [[ $OUTPUT != *'fence: passed'* ]] || fail "$OUTPUT"
}

# Open MPI 4 has no sessions.
SINCE_5=(sessions_make_communicators)
[[ $MPICC == mpicc.openmpi ]] && SINCE_5=()

run_cases "${MPI_CASES[@]}" addresses_may_be_fetched_on_demand a_script_may_run_two_programs \
    a_crash_under_a_script_that_lives_on netpipe_finds_no_fault mpi4py_runs hpcc_succeeds \
    programs_spawn_and_connect an_error_message_is_shown \
    no_client_of_libpmix_5_passes_a_failed_fence \
    clients_of_libpmix_5_spawn_and_resolve_their_children "${SINCE_5[@]}"
