#!/usr/bin/env bash
# Runs programs that have no setting of their own under the common launchers.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/pmi/lab.sh
source tests/pmi/lab.sh
OPEN_MPI_5=$(tests/lab/conda-prefix openmpi5)
TORCH=$(tests/lab/conda-prefix torch)
# shellcheck disable=SC2119
in_allocation
MEMBER=$BUILD/tests/pmi/member
MPIEXEC=(timeout 120 mpiexec.mpich -launcher fork)
MPIRUN_OPTIONS=(--allow-run-as-root --oversubscribe)
TORCHRUN=$TORCH/bin/torchrun
# With no such folder, a job on several hosts can get its key only from the launcher.
export HOME=/proc/nohome OMP_NUM_THREADS=1 OMPI_MCA_mpi_yield_when_idle=1

# assert_job SIZE COMMAND...
assert_job() {
    local rank lines=()
    for ((rank = 0; rank < $1; rank++)); do lines+=("$rank of $1"); done
    expect_status 0 "${@:2}"
    OUTPUT=$(grep -E '^[0-9]+ of ' <<<"$OUTPUT")
    assert_lines "${lines[@]}"
}

# assert_contexts SIZE LAUNCHER...
assert_contexts() {
    assert_job "$@" "$MEMBER" three
    assert_job "$@" "$MEMBER" brief
}

# build_with_mpi MPICC [FLAG]...
build_with_mpi() {
    need "$1"
    OMPI_CC=cc "$@" ${SANITIZE:+"-fsanitize=$SANITIZE"} -Iinclude -o "$SCRATCH/with_mpi" \
        tests/pmi/with_mpi.c -L"$BUILD/lib" -Wl,-rpath,"$BUILD/lib" -lconvene
}

# assert_either_order SIZE LAUNCHER...
assert_either_order() {
    local steps
    for steps in oibaf iobafob ob; do assert_job "$@" "$SCRATCH/with_mpi" $steps; done
}

srun_with_pmi2_needs_no_setting() {
    assert_contexts 6 step --mpi=pmi2
    CONVENE_ENCRYPT=on assert_job 6 step --mpi=pmi2 -m cyclic "$MEMBER"
}

srun_with_pmix_needs_no_setting() { assert_contexts 6 step --mpi=pmix; }

plain_srun_takes_the_secret_from_the_home_folder() {
    expect_status 2 step --mpi=none "$MEMBER"
    assert_equal "$(grep -c 'set key_file.*cannot make /proc/nohome/.convene' <<<"$OUTPUT")" 6
    CONVENE_KEY=secret assert_job 6 step --mpi=none "$MEMBER"
    CONVENE_ROOT=n1:7000 CONVENE_KEY=secret assert_contexts 6 step --mpi=none
    export HOME=$SCRATCH
    assert_contexts 6 step --mpi=none
    assert_equal "$(stat -c '%a %n' "$HOME"/.convene/*)" "600 $HOME/.convene/secret"
    printf '%s\n' n3 n1 n3 n2 >"$SCRATCH/hosts"
    SLURM_HOSTFILE=$SCRATCH/hosts assert_job 4 step --mpi=none -m arbitrary -n 4 "$MEMBER"
}

an_allocation_is_no_world_of_one() {
    expect_status 2 env "${ALLOCATION[@]}" "$MEMBER"
    assert_contains "$OUTPUT" 'no launcher was found'
}

hydra() {
    need mpiexec.mpich
    assert_contexts 3 "${MPIEXEC[@]}" "$@" -hosts n1,n2 -n 3
    assert_job 1 "${MPIEXEC[@]}" "$@" -n 1 "$MEMBER"
    build_with_mpi mpicc.mpich
    assert_either_order 2 "${MPIEXEC[@]}" "$@" -n 2
    assert_job 2 "${MPIEXEC[@]}" "$@" -hosts n1,n2 -n 2 "$SCRATCH/with_mpi" obiaf
    CONVENE_ROOT=127.0.0.1:7001 assert_job 2 "${MPIEXEC[@]}" "$@" -n 2 "$SCRATCH/with_mpi" oibaf
}

mpiexec_needs_no_setting_even_beside_mpi() {
    hydra
    HOME=$SCRATCH assert_job 2 "${MPIEXEC[@]}" -n 2 "$SCRATCH/with_mpi" iafob
}

mpiexec_with_a_port_needs_no_setting_even_beside_mpi() { hydra -pmi-port; }

a_key_file_overrides_the_launchers_key() {
    need mpiexec.mpich
    umask 077
    echo one >"$SCRATCH/0"
    echo two >"$SCRATCH/1"
    CONVENE_TIMEOUT=3 expect_status 3 "${MPIEXEC[@]}" -disable-auto-cleanup -n 2 \
        sh -c 'CONVENE_KEY_FILE=$1/$PMI_RANK exec "$0"' "$MEMBER" "$SCRATCH"
    assert_contains "$OUTPUT" key
}

srun_serves_both_mpi_and_convene() {
    build_with_mpi mpicc.mpich
    HOME=$SCRATCH assert_either_order 3 step --mpi=pmi2 -n 3 --ntasks-per-node 1
    build_with_mpi mpicc.openmpi
    HOME=$SCRATCH assert_either_order 3 step --mpi=pmix -n 3 --ntasks-per-node 1
}

# open_mpi MPICC MPIRUN
open_mpi() {
    need "$2"
    local mpirun=(timeout 120 "$2" "${MPIRUN_OPTIONS[@]}")
    assert_contexts 3 "${mpirun[@]}" -n 3
    assert_contexts 6 env "${ALLOCATION[@]}" "${mpirun[@]}" -n 6
    build_with_mpi "$1"
    assert_either_order 2 "${mpirun[@]}" -n 2
}

mpirun_4_needs_no_setting_even_beside_mpi() { open_mpi mpicc.openmpi mpirun.openmpi; }
mpirun_5_needs_no_setting_even_beside_mpi() { open_mpi "$OPEN_MPI_5"/bin/mpi{cc,run}; }

without_the_pmix_module_one_host_still_works() {
    local mpirun=(timeout 120 mpirun.openmpi "${MPIRUN_OPTIONS[@]}" -x CONVENE_MODULE_DIR=/none)
    HOME=$SCRATCH assert_job 2 "${mpirun[@]}" -n 2 "$MEMBER"
    expect_status 2 env "${ALLOCATION[@]}" "${mpirun[@]}" -n 6 "$MEMBER"
    assert_contains "$OUTPUT" 'install libpmix'
}

torchrun_needs_no_setting() {
    need "$TORCHRUN"
    export HOME=$SCRATCH
    assert_contexts 3 "$TORCHRUN" --nproc-per-node 3 --no-python
    assert_job 2 "$TORCHRUN" --nproc-per-node 2 --max-restarts 1 --no-python \
        sh -c 'if [ "$TORCHELASTIC_RESTART_COUNT" = 1 ]; then exec "$0"; fi; "$0" >&-; exit 1' "$MEMBER"
}

torch_distributed_runs_under_convene_run() {
    need "$TORCHRUN"
    GLOO_SOCKET_IFNAME=lo assert_job 2 convene-run -n 2 --nodes 2 "$TORCH/bin/python" -c 'if True:
        import torch, torch.distributed as group
        group.init_process_group("gloo")
        count = torch.ones(1, dtype=torch.int32)
        group.all_reduce(count)
        print(group.get_rank(), "of", count.item())
        group.destroy_process_group()'
}

the_innermost_launcher_wins() {
    need "$TORCHRUN"
    export HOME=$SCRATCH
    local one=(-N 1 -n 1 --ntasks-per-node 1) mpiexec
    mpiexec=("$(command -v mpiexec.mpich)" -launcher fork)
    assert_job 6 step --mpi=pmi2 -n 3 --ntasks-per-node 1 sh -c 'exec "$0" --nnodes 3 \
        --node-rank "$SLURM_PROCID" --nproc-per-node 2 --master-addr n1 --no-python "$1"' \
        "$TORCHRUN" "$MEMBER"
    assert_job 3 step --mpi=pmi2 "${one[@]}" env -u SLURM_NODELIST "${mpiexec[@]}" -n 3 "$MEMBER"
    assert_job 3 convene-run -n 1 "${mpiexec[@]}" -n 3 "$MEMBER"
    assert_job 3 convene-run -n 1 sh -c '"$@"; exit' - "${mpiexec[@]}" -n 3 "$MEMBER"
    assert_job 3 convene-run -n 1 sh -c '"$@"; exit' - "$TORCHRUN" --nproc-per-node 3 --no-python \
        "$MEMBER"
    assert_job 6 convene-run -n 1 env "${ALLOCATION[@]}" "$(command -v srun)" --mpi=none "$MEMBER"
    assert_job 3 "${mpiexec[@]}" -n 1 convene-run -n 3 "$MEMBER"
    assert_job 6 env "${ALLOCATION[@]}" convene-run "$MEMBER"
    assert_job 6 env "${ALLOCATION[@]}" timeout 120 mpiexec.mpich -n 6 "$MEMBER"
}

launchers_that_cannot_be_told_apart_are_both_named() {
    export HOME=$SCRATCH MASTER_ADDR=n1 MASTER_PORT=29500
    assert_job 6 step --mpi=none sh -c 'RANK=$SLURM_PROCID WORLD_SIZE=6 exec "$0"' "$MEMBER"
    expect_status 2 step --mpi=none sh -c 'RANK=0 WORLD_SIZE=1 exec "$0"' "$MEMBER"
    assert_equal "$(grep -c 'started by srun (SLURM_PROCID=.* or by torchrun' <<<"$OUTPUT")" 6
}

# Rank 1 of the first job still waits for its rank 0 when the second job starts.
a_leftover_of_an_earlier_job_does_not_join_the_next() {
    export CONVENE_ROOT=127.0.0.1:7003 CONVENE_KEY=same
    "${MPIEXEC[@]}" -n 2 sh -c '[ "$PMI_RANK" = 0 ] || exec "$0"' "$MEMBER" >"$SCRATCH/leftover" 2>&1 &
    assert_job 2 "${MPIEXEC[@]}" -n 2 \
        sh -c '[ "$PMI_RANK" = 0 ] || until [ -s "$1" ]; do sleep 0.05; done; exec "$0"' \
        "$MEMBER" "$SCRATCH/leftover"
    await_status 3
    assert_contains "$(<"$SCRATCH/leftover")" 'job name differs'
}

run_cases srun_with_pmi2_needs_no_setting srun_with_pmix_needs_no_setting \
    plain_srun_takes_the_secret_from_the_home_folder an_allocation_is_no_world_of_one \
    mpiexec_needs_no_setting_even_beside_mpi mpiexec_with_a_port_needs_no_setting_even_beside_mpi \
    a_key_file_overrides_the_launchers_key srun_serves_both_mpi_and_convene \
    mpirun_4_needs_no_setting_even_beside_mpi mpirun_5_needs_no_setting_even_beside_mpi \
    without_the_pmix_module_one_host_still_works torchrun_needs_no_setting \
    the_innermost_launcher_wins launchers_that_cannot_be_told_apart_are_both_named \
    a_leftover_of_an_earlier_job_does_not_join_the_next torch_distributed_runs_under_convene_run
