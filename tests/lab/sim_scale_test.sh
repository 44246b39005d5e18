#!/usr/bin/env bash
# Runs the simulator at the size of a cluster. Each run must stay under 4 GiB.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

# Leaves the run's figures in FIGURES, by their names in the CSV header.
simulate() {
    local names values i
    [[ -n ${SANITIZE:-} ]] || ulimit -v $((4 * 1024 * 1024))
    expect_status 0 convene-sim "$@" --format csv
    { IFS=, read -ra names && IFS=, read -ra values; } <<<"$OUTPUT"
    declare -gA FIGURES=()
    for i in "${!names[@]}"; do FIGURES[${names[i]}]=${values[i]}; done
}

at_most() { ((FIGURES[$1] <= $2)) || fail "$1 is ${FIGURES[$1]}, more than $2"; }

a_barrier_of_65536() {
    simulate barrier --members 65536
    assert_equal "${FIGURES[succeeded]}" 65536
    at_most idle_memory 32768
}

an_allgather_of_4096() {
    simulate allgather --members 4096 --size 64
    assert_equal "${FIGURES[succeeded]}" 4096
}

a_diagnosis_of_16384_burdens_nobody() {
    simulate barrier --members 1024 --warmup 0 --fault crash:1
    local small=${FIGURES[busiest_messages]}
    simulate barrier --members 16384 --warmup 0 --fault crash:1
    assert_equal "${FIGURES[failed]}" 16383
    at_most busiest_messages $((2 * small))
}

a_lost_rack_of_640_is_named_in_full() {
    simulate barrier shrink barrier --members 4096 --per-host 128 --fault poweroff:1024-1663
    assert_equal "${FIGURES[failed]}" 3456
    assert_equal "${FIGURES[succeeded]}" $((2 * 3456))
}

the_root_of_65536_works_in_proportion() {
    simulate barrier:on=0 --members 65536 --warmup 0 --wireup root
    at_most wireup_root_frames $((16 * 65536))
}

the_root_of_32768_works_for_each_host() {
    simulate barrier --members 32768 --per-host 128 --warmup 0 --wireup root
    at_most wireup_root_frames $((16 * 12 + 256 * 10))
}

run_cases a_barrier_of_65536 an_allgather_of_4096 a_diagnosis_of_16384_burdens_nobody \
    a_lost_rack_of_640_is_named_in_full the_root_of_65536_works_in_proportion \
    the_root_of_32768_works_for_each_host
