#!/usr/bin/env bash
# Runs the examples about transports as their comments say.
# shellcheck disable=SC2317 # the cases are called by name
source tests/support/tap.sh

# daemons SETTING...: runs three daemons, the first one late. Each must see the same three pids.
daemons() {
    local rank pids=() expected=
    for rank in 2 1 0; do
        ((rank)) || sleep 0.1
        "$BUILD/examples/carried_daemon" "$SCRATCH" "$rank" 3 "$@" >"$SCRATCH/out$rank" &
        pids+=($!) expected=" $!$expected"
    done
    for rank in 0 1 2; do wait "${pids[rank]}"; done
    for rank in 0 1 2; do assert_equal "$(<"$SCRATCH/out$rank")" "daemon $rank sees$expected"; done
}

daemons_meet_over_unix_sockets() {
    daemons
    daemons transport=tcp preconnect=on # among the names that the first three left behind
}

a_daemon_names_one_that_never_came() {
    expect_status 1 "$BUILD/examples/carried_daemon" "$SCRATCH" 0 2 timeout=100ms grace=100ms
    assert_contains "$OUTPUT" 'rank 1'
}

a_transport_of_ones_own_carries_an_allreduce() {
    expect_status 0 "$BUILD/examples/own_transport"
    assert_equal "$(grep -c 'the ranks add up to 6$' <<<"$OUTPUT")" 4
}

a_libfabric_program_finds_its_peers() {
    [[ -x $BUILD/examples/fabric_bootstrap ]] || skip 'no libfabric'
    expect_status 0 convene-run -n 3 --set interface=lo \
        "$BUILD/examples/fabric_bootstrap" 'tcp;ofi_rxm' 127.0.0.1
    local rank
    for rank in 0 1 2; do
        assert_contains "$OUTPUT" "rank $rank heard from rank $(((rank + 2) % 3)) over tcp;ofi_rxm"
    done
}

run_cases daemons_meet_over_unix_sockets a_daemon_names_one_that_never_came \
    a_transport_of_ones_own_carries_an_allreduce a_libfabric_program_finds_its_peers
