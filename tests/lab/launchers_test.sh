#!/usr/bin/env bash
# Programs with no setting of their own, under the launchers that people have.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/pmi/lab.sh
source tests/pmi/lab.sh
# shellcheck disable=SC2119
in_allocation
MEMBER=$BUILD/tests/pmi/member
TAKEN='the one PMI connection of this process was taken by another context'

srun_with_pmi2_needs_no_setting() {
    expect_status 0 step --mpi=pmi2 "$MEMBER"
    assert_lines {0..5}' of 6'
    CONVENE_ENCRYPT=on expect_status 0 step --mpi=pmi2 -m cyclic "$MEMBER"
    assert_lines {0..5}' of 6'
    expect_status 0 step --mpi=pmi2 "$MEMBER" twice
    assert_equal "$(grep -c "$TAKEN" <<<"$OUTPUT")" 6
}

plain_srun_tells_rank_and_size() {
    expect_status 2 step --mpi=none "$MEMBER"
    assert_equal "$(grep -c 'missing settings: root or peers.*CONVENE_ROOT=n1:' <<<"$OUTPUT")" 6
    CONVENE_ROOT=n1:7000 CONVENE_KEY=secret expect_status 0 step --mpi=none "$MEMBER"
    assert_lines {0..5}' of 6'
}

an_allocation_is_no_world_of_one() {
    expect_status 2 env "${ALLOCATION[@]}" "$MEMBER"
    assert_contains "$OUTPUT" 'no launcher was found'
}

hydra() {
    need mpiexec.mpich
    local run=(timeout 120 mpiexec.mpich -launcher fork "$@")
    expect_status 0 "${run[@]}" -n 4 "$MEMBER"
    assert_lines {0..3}' of 4'
    expect_status 0 "${run[@]}" -hosts n1,n2 -n 3 "$MEMBER"
    assert_lines {0..2}' of 3'
    expect_status 0 "${run[@]}" -n 1 "$MEMBER"
    assert_lines '0 of 1'
    expect_status 0 "${run[@]}" -n 2 "$MEMBER" twice
    assert_equal "$(grep -c "$TAKEN" <<<"$OUTPUT")" 2
}

mpiexec_needs_no_setting() { hydra; }
mpiexec_with_a_port_needs_no_setting() { hydra -pmi-port; }

a_key_file_overrides_the_launchers_key() {
    need mpiexec.mpich
    umask 077
    echo one >"$SCRATCH/0"
    echo two >"$SCRATCH/1"
    CONVENE_TIMEOUT=3 expect_status 3 mpiexec.mpich -launcher fork -disable-auto-cleanup -n 2 \
        sh -c 'CONVENE_KEY_FILE=$1/$PMI_RANK exec "$0"' "$MEMBER" "$SCRATCH"
    assert_contains "$OUTPUT" key
}

a_root_leaves_pmi_to_mpi() {
    need mpicc.mpich
    mpicc.mpich ${SANITIZE:+"-fsanitize=$SANITIZE"} -DWITH_CONVENE -Iinclude -o "$SCRATCH/both" \
        tests/launch/mpi_check.c "$BUILD/lib/libconvene.a" -lsodium -lcrypto
    for port in '' -pmi-port; do
        CONVENE_ROOT=127.0.0.1:7001 expect_status 0 \
            timeout 120 mpiexec.mpich -launcher fork $port -n 2 "$SCRATCH/both"
        assert_lines {0,1}' of 2 with 2'
    done
}

mpirun_tells_rank_and_size() {
    need mpirun.openmpi
    local run=(timeout 120 mpirun.openmpi --allow-run-as-root --oversubscribe -n 3)
    expect_status 2 "${run[@]}" "$MEMBER"
    assert_contains "$OUTPUT" "missing settings: root or peers"
    assert_contains "$OUTPUT" "-x CONVENE_ROOT"
    expect_status 0 "${run[@]}" -x CONVENE_ROOT=127.0.0.1:7002 "$MEMBER"
    assert_lines {0..2}' of 3'
}

run_cases srun_with_pmi2_needs_no_setting plain_srun_tells_rank_and_size \
    an_allocation_is_no_world_of_one mpiexec_needs_no_setting mpiexec_with_a_port_needs_no_setting \
    a_key_file_overrides_the_launchers_key a_root_leaves_pmi_to_mpi mpirun_tells_rank_and_size
