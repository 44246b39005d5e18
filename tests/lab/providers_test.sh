#!/usr/bin/env bash
# Tests libfabric's software providers, except tcp;ofi_rxm, which the quick tests cover.
# shellcheck disable=SC2317 # the cases are called by name
source tests/fabric/jobs.sh

passes() {
    need_module
    conforms "$1"
    whole_job "$1" was_read
    # See CAVEATS in convene-transports(7).
    [[ $1 == shm ]] || job 0 3 "provider=$1" sudden_death
}

net() { passes net; }
sockets() { passes sockets; }
shm() { passes shm; }
rxd() { passes 'udp;ofi_rxd'; }

a_death_in_mid_transfer_on_rxm() {
    need_module
    job 0 3 'provider=tcp;ofi_rxm' sudden_death
}

the_race_prints_a_ratio() {
    need_module
    need fi_pingpong
    ROUNDS=1 SIZES=8 TRIPS=50 expect_status 0 bench/fabric/race
    grep -qE '^tcp;ofi_rxm +8 +[0-9.]+( +[0-9.]+ +[0-9.]+x){2}$' <<<"$OUTPUT" || fail "$OUTPUT"
}

run_cases net sockets shm rxd a_death_in_mid_transfer_on_rxm the_race_prints_a_ratio
