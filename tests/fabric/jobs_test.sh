#!/usr/bin/env bash
# shellcheck disable=SC2317 # the cases are called by name
source tests/fabric/jobs.sh

collectives_large_blocks_and_a_death() {
    need_module
    whole_job 'tcp;ofi_rxm' was_read
}

# Both members are on one host, so no TCP channel is sealed.
sealed_over_the_best_provider() {
    need_module
    DEBUG=1 job 0 2 '' collectives
    assert_contains "$OUTPUT" 'provider tcp'
    assert_contains "$OUTPUT" 'the channel is sealed'
    DEBUG=1 job 0 2 encrypt=off barrier
    [[ $OUTPUT != *'the channel is sealed'* ]] || fail "$OUTPUT"
}

# each_with COMMAND: runs it in each task's shell first, to make the members differ.
each_with() {
    expect_status "$1" convene-run -n 2 --set transport=ofi --set interface=lo --set timeout=20 \
        bash -c "$2; exec \"\$0\" barrier" "$MEMBER"
}

# shellcheck disable=SC2016 # for the task's shell
members_agree_on_a_provider_that_all_have() {
    need_module
    each_with 0 '((CONVENE_RANK == 0)) || export FI_PROVIDER=sockets'
    assert_equal "$(grep -c 'provider sockets on ' <<<"$OUTPUT")" 2
    each_with 1 'providers=(sockets udp,ofi_rxd); export FI_PROVIDER=${providers[CONVENE_RANK]}'
    assert_contains "$OUTPUT" 'provider'
    [[ $OUTPUT != *'after 20'* ]] || fail "it waited for the deadline: $OUTPUT"
    each_with 1 'providers=(sockets tcp); export CONVENE_PROVIDER=${providers[CONVENE_RANK]}'
    assert_contains "$OUTPUT" 'provider'
    [[ $OUTPUT != *'after 20'* ]] || fail "it waited for the deadline: $OUTPUT"
}

listeners_stay_within_ports() {
    need_module
    local provider
    for provider in 'tcp;ofi_rxm' sockets 'udp;ofi_rxd'; do
        job 0 2 "provider=$provider ports=23400-23499" barrier
        assert_equal "$(grep -c '127.0.0.1:234[0-9][0-9], of' <<<"$OUTPUT")" 2
    done
}

errors_reach_the_user() {
    CONVENE_MODULE_DIR=$SCRATCH job 1 1 '' barrier
    assert_contains "$OUTPUT" "convene-ofi.so, which is not in $SCRATCH"
    echo text >"$SCRATCH/convene-ofi.so"
    CONVENE_MODULE_DIR=$SCRATCH job 1 1 '' barrier
    assert_contains "$OUTPUT" "cannot load $SCRATCH/convene-ofi.so"
    need_module
    job 1 1 provider=verbz barrier
    assert_contains "$OUTPUT" "no provider 'verbz'"
}

run_cases collectives_large_blocks_and_a_death sealed_over_the_best_provider \
    members_agree_on_a_provider_that_all_have listeners_stay_within_ports errors_reach_the_user
