#!/usr/bin/env bash
# Runs convene-run in allocations of a private cluster, whose three nodes have four GPUs each. A
# second cluster of one node binds its steps to processors.
# shellcheck disable=SC2016,SC2317
if [[ -z ${SLURM_LAB-} ]]; then
    if command -v salloc >/dev/null && unshare --net true 2>/dev/null; then
        BINDS=yes tests/lab/slurm-lab -n 1 -d 'Sockets=1 CoresPerSocket=2 ThreadsPerCore=1' \
            -c TaskPlugin=task/affinity "$0" || exit
        exec tests/lab/slurm-lab -n 3 -g 4 "$0"
    fi
    echo "ok - slurm # SKIP needs root and Slurm"
    exit
fi
# shellcheck source=tests/launch/mpi_cases.sh
source tests/launch/mpi_cases.sh
export SLURM_LAB=/run/slurm-lab SLURM_CONF=/run/slurm-lab/slurm.conf
TMPDIR=/tmp # the lab gives each node another
BARE=("${RUN[@]}")
RUN=(salloc --quiet -N 3 --ntasks-per-node 2 "${BARE[@]}")

# tasks_print 'SALLOC-OPTIONS' TEXT [OPTION...]: each task prints its rank, its host and TEXT.
tasks_print() {
    # shellcheck disable=SC2086
    expect_status 0 salloc --quiet $1 "${BARE[@]}" "${@:3}" sh -c "echo \$CONVENE_RANK \$(uname -n) $2"
}

tasks_may_use_every_cpu_of_the_job() {
    local cpus='$(nproc)'
    (($(nproc) > 1)) || skip "needs two processors"
    tasks_print '-n 2 --threads-per-core=1' "$cpus" --bind-to none
    assert_lines {0,1}' n1 2'
    tasks_print '-n 2 --hint=nomultithread' "$cpus" --bind-to none
    assert_lines {0,1}' n1 2'
}

if [[ ${BINDS-} ]]; then
    run_cases tasks_may_use_every_cpu_of_the_job
    exit
fi

tasks_fill_the_allocation() {
    expect_status 0 "${RUN[@]}" sh -c 'echo "$CONVENE_RANK $(uname -n) $1$(cat)"; "$0"' \
        "$BUILD/tests/launch/member" "'\$a b'" <<<' typed'
    assert_lines "0 n1 '\$a b' typed" {"1 n1",{2,3}" n2",{4,5}" n3"}" '\$a b'" {0..5}' of 6'
    expect_status 0 "${RUN[@]}" -n 2 uname -n
    assert_lines n1 n2
}

a_part_of_the_allocation() {
    tasks_print '-N 3 --ntasks-per-node 2' '$SLURM_PROCID $SLURM_LOCALID' -N 2
    assert_lines '0 n1 0 0' '1 n1 1 1' '2 n2 2 0' '3 n2 3 1'
    tasks_print '-N 3 -c 2' '$SLURM_CPUS_PER_TASK' --hosts n3,n1
    assert_lines '0 n3 2' '1 n1 2'
}

a_heterogeneous_allocation() {
    tasks_print '-N 1 -c 2 : -N 2 --ntasks-per-node 1' "\$($BUILD/tests/launch/member)"
    assert_lines '0 n1 0 of 3' '1 n2 1 of 3' '2 n3 2 of 3'
}

gpus_are_shared_out_as_by_srun() {
    local gpus='$CUDA_VISIBLE_DEVICES'
    tasks_print '-N 2 --ntasks-per-node 2 --gpus-per-task 2' "$gpus"
    assert_lines '0 n1 0,1' '1 n1 2,3' '2 n2 0,1' '3 n2 2,3'
    tasks_print '-N 1 -n 4 --ntasks-per-gpu 2' "$gpus"
    assert_lines {0,1}' n1 0' {2,3}' n1 1'
    tasks_print '-N 1 -n 2 --gpus-per-task 1 --gpu-bind none' "$gpus"
    assert_lines {0,1}' n1 0,1'
    tasks_print '-N 2 --gpus 8' "$gpus" -N 1 -n 1
    assert_lines '0 n1 0,1,2,3'
}

no_key_passes_through_srun() {
    printf '#!/bin/sh\n{ env; echo "$@"; } >>"$0.log"; tee -a "$0.log" | %s "$@"\n' \
        "$(command -v srun)" >"$SCRATCH/srun"
    chmod +x "$SCRATCH/srun"
    PATH=$SCRATCH:$PATH CONVENE_KEY=outer-key expect_status 0 "${RUN[@]}" -n 2 printenv CONVENE_KEY
    [[ $OUTPUT =~ ^[0-9a-f]{64} ]] || fail "no key in: $OUTPUT"
    grep -aq CONVENE_JOB "$SCRATCH/srun.log"
    assert_equal "$(grep -acF -e "${OUTPUT:0:64}" -e outer-key "$SCRATCH/srun.log")" 0
}

srun_and_the_launcher_nest() {
    MPICC=mpicc.mpich build_mpi_check
    expect_status 0 "${RUN[@]}" -n 1 sh -c 'srun --mpi=pmi2 -n 6 "$0"' "$BUILD/tests/launch/member"
    assert_lines {0..5}' of 6'
    expect_status 0 salloc --quiet -N 3 srun --mpi=pmi2 -N 1 -n 1 "${BARE[@]}" -n 3 "$PROGRAM"
    assert_lines {0..2}' of 3 with 1'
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
        expect_status 0 "${RUN[@]}" --hosts localhost:2 "$PROGRAM"
        assert_lines {0,1}' of 2 with 2'
    done
    expect_status 7 "${RUN[@]}" -n 3 "$PROGRAM" abort "$SCRATCH"
    assert_report "rank 2 on n3 aborted"
}

slurms_libpmi2_is_served() {
    cc -o "$SCRATCH/client" bench/fence/main.c bench/fence/pmi2.c -lpmi2
    expect_status 0 "${RUN[@]}" "$SCRATCH/client" 6 5000 2
}

nothing_outlives_a_killed_launcher() {
    salloc --quiet -N 3 sh -c 'convene-run sh -c "$1" "$0/notes" & echo $! >"$0/launcher"
        until [ -e "$0/done" ]; do sleep 0.1; done' "$SCRATCH" "$BROOD; wait" &
    eventually has_lines "$SCRATCH/notes" 9
    kill -KILL "$(<"$SCRATCH/launcher")"
    eventually all_gone "$SCRATCH/notes"
    eventually eval '[[ -z $(squeue --steps --noheader) ]]'
    touch "$SCRATCH/done"
    await_status 0
}

a_lost_daemon_is_named() {
    expect_status 125 "${RUN[@]}" -n 3 sh -c '[ $CONVENE_RANK = 1 ] && kill -9 $PPID; sleep 300'
    assert_report "n2"
}

run_cases tasks_fill_the_allocation a_part_of_the_allocation a_heterogeneous_allocation \
    gpus_are_shared_out_as_by_srun no_key_passes_through_srun srun_and_the_launcher_nest \
    output_of_all_nodes_stays_whole both_mpis_span_nodes slurms_libpmi2_is_served \
    nothing_outlives_a_killed_launcher a_lost_daemon_is_named
