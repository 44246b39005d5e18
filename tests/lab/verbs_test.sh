#!/usr/bin/env bash
# Tests verbs;ofi_rxm on soft-RoCE. The script runs itself again inside the lab's virtual machine.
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

SPY=$(realpath "$BUILD/tests/fabric/verbs_spy.so")
export ASAN_OPTIONS=${ASAN_OPTIONS-}:verify_asan_link_order=0

# No body is offered in this job.
nothing_is_exposed_and_late_messages_do_not_crash_the_close() {
    LD_PRELOAD=$SPY SPY_CLOSES_SLOWLY=1 job 0 2 'provider=verbs linger=0 timeout=5m' stagger
    assert_contains "$OUTPUT" 'spy: private'
    assert_equal "$(grep -cE 'spy: (readable|writable)' <<<"$OUTPUT")" 0
}

a_cache_that_the_host_may_need_is_refused() {
    LD_PRELOAD=libfabric.so.1 CONVENE_SIZE=1 CONVENE_TRANSPORT=ofi CONVENE_PROVIDER=verbs \
        CONVENE_KEY=key expect_status 1 "$MEMBER" barrier
    assert_contains "$OUTPUT" 'start this program with FI_MR_CACHE_MAX_COUNT=0'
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

the_conformance_suite_passes() { FI_MR_CACHE_MAX_COUNT=0 conforms 'verbs;ofi_rxm'; }

run_cases it_is_chosen_and_reads_large_blocks a_queue_too_large_for_the_device_is_named \
    nothing_is_exposed_and_late_messages_do_not_crash_the_close \
    a_cache_that_the_host_may_need_is_refused \
    a_low_memlock_limit_is_named ${VERBS_CONFORMANCE:+the_conformance_suite_passes}
