#!/usr/bin/env bash
# verbs;ofi_rxm on soft-RoCE. It runs itself again inside the lab's virtual machine.
# VERBS_CONFORMANCE=1 adds the conformance suite, which is slow there.
# shellcheck disable=SC2317 # the cases are called by name
source tests/fabric/jobs.sh

if [[ ${1-} != --inside ]]; then
    if [[ ! -e $BUILD/lib/convene/convene-ofi.so ]]; then
        echo 'ok - verbs # SKIP no libfabric'
    elif [[ ! -e ${RDMA_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdma-lab}/initrd.cpio ]]; then
        echo "ok - verbs # SKIP run tests/lab/rdma-lab --install"
    else
        exec tests/lab/rdma-lab -t 500 "$0" --inside
    fi
    exit
fi

it_is_chosen_and_reads_large_blocks() {
    job 0 3 timeout=5m collectives large_leaves_nothing_pinned was_read death
    assert_contains "$OUTPUT" 'provider verbs;ofi_rxm on rxe0'
    assert_equal "$(grep -c '^allgather.*rank 2.* dead' <<<"$OUTPUT")" 2
}

a_queue_too_large_for_the_device_is_named() {
    FI_UNIVERSE_SIZE=1024 job 1 1 provider=verbs barrier
    assert_contains "$OUTPUT" 'set FI_UNIVERSE_SIZE below'
}

a_low_memlock_limit_is_named() {
    expect_status 1 prlimit --memlock=8388608 setpriv --bounding-set=-ipc_lock \
        convene-run -n 2 --set interface=lo --set transport=ofi --set provider=verbs "$MEMBER" barrier
    assert_contains "$OUTPUT" '8192 KiB (RLIMIT_MEMLOCK)'
}

the_conformance_suite_passes() { conforms 'verbs;ofi_rxm'; }

run_cases it_is_chosen_and_reads_large_blocks a_queue_too_large_for_the_device_is_named \
    a_low_memlock_limit_is_named ${VERBS_CONFORMANCE:+the_conformance_suite_passes}
