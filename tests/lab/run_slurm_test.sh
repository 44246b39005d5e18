#!/usr/bin/env bash
# convene-run inside an allocation of three nodes with two tasks each.
# shellcheck disable=SC2016,SC2317
if [[ -z ${SLURM_LAB-} ]]; then
    if command -v salloc >/dev/null && unshare --net true 2>/dev/null; then
        exec tests/lab/slurm-lab -n 3 salloc --quiet -N 3 --ntasks-per-node 2 "$0"
    fi
    echo "ok - slurm # SKIP needs root and Slurm"
    exit
fi
allocation=$(export -p | grep ' SLURM_')
# shellcheck source=tests/launch/mpi_cases.sh
source tests/launch/mpi_cases.sh
eval "$allocation"
TMPDIR=/tmp # the lab gives each node another

tasks_fill_the_allocation() {
    expect_status 0 "${RUN[@]}" sh -c 'echo "$CONVENE_RANK $(uname -n) $1$(cat)"; "$0"' \
        "$BUILD/tests/launch/member" "'\$a b'" <<<' typed'
    assert_lines "0 n1 '\$a b' typed" {"1 n1",{2,3}" n2",{4,5}" n3"}" '\$a b'" {0..5}' of 6'
    expect_status 0 "${RUN[@]}" -n 2 uname -n
    assert_lines n1 n2
}

output_of_all_nodes_stays_whole() {
    "${RUN[@]}" sh -c 'yes $(printf "%03000d" $CONVENE_RANK) | head -n 300' >"$SCRATCH/out"
    assert_equal "$(sort "$SCRATCH/out" | uniq -c | awk '{ print $1, length($2) }' | uniq -c | xargs)" \
        '6 300 3000'
}

both_mpis_span_nodes() {
    for MPICC in mpicc.mpich mpicc.openmpi; do
        build_mpi_check
        expect_status 0 "${RUN[@]}" -n 4 "$PROGRAM"
        assert_lines {0,1}' of 4 with 2' {2,3}' of 4 with 1'
    done
    expect_status 7 "${RUN[@]}" -n 3 "$PROGRAM" abort
    assert_verdict "rank 2 on n3 aborted"
}

slurms_libpmi2_is_served() {
    cc -o "$SCRATCH/client" bench/fence/main.c bench/fence/pmi2.c -lpmi2
    expect_status 0 "${RUN[@]}" "$SCRATCH/client" 6 5000 2
}

nothing_outlives_a_killed_launcher() {
    "${RUN[@]}" -n 3 sh -c "$BROOD; wait" "$SCRATCH/notes" &
    eventually has_lines "$SCRATCH/notes" 9
    kill -KILL $!
    await_status 137
    eventually all_gone "$SCRATCH/notes"
    eventually eval '[[ -z $(squeue --steps --noheader) ]]'
}

a_lost_daemon_is_named() {
    expect_status 125 "${RUN[@]}" -n 3 sh -c '[ $CONVENE_RANK = 1 ] && kill -9 $PPID; sleep 300'
    assert_verdict "n2"
}

run_cases tasks_fill_the_allocation output_of_all_nodes_stays_whole both_mpis_span_nodes \
    slurms_libpmi2_is_served nothing_outlives_a_killed_launcher a_lost_daemon_is_named
