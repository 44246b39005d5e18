#!/usr/bin/env bash
# Runs a very small race to check its scripts. No figure's value is checked.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh
set -o pipefail

race() {
    need python3 mpirun.openmpi mpiexec.mpich
    python3 -B bench/race/race.py --output "$SCRATCH" --rounds 1 --seconds 0.01 --patience 55 "$@"
}

contestants_in() {
    awk -F, -v medium="$1" -v cell="$2" '$1 == medium && $3 == cell { print $5 }' "$SCRATCH/race.csv" |
        sort -u | xargs
}

every_contestant_finishes_and_is_published() {
    local plot small=barrier,1k,uneven,into-1k,allreduce-8,alltoall-64,fence,call
    expect_status 0 race --members 3 --cells "$small,startup,memory" \
        --only convene,sealed,forced,openmpi,mpich,gloo,floor
    assert_contains "$OUTPUT" 'Failures: none'
    assert_equal "$(contestants_in tcp barrier)" 'convene floor forced gloo mpich openmpi sealed'
    assert_equal "$(contestants_in tcp uneven)" 'convene floor forced gloo mpich openmpi sealed'
    assert_equal "$(contestants_in host alltoall)" 'convene forced mpich openmpi'
    assert_equal "$(contestants_in host allgather_into)" 'convene forced'
    assert_equal "$(contestants_in host call)" convene
    assert_equal "$(contestants_in host startup)" 'convene mpich openmpi'

    sed '/<!-- begin/a stale' bench/README.md >"$SCRATCH/page"
    python3 -B bench/race/publish.py --results "$SCRATCH" --most 16 "$SCRATCH/page"
    if grep -E '^(stale|Not measured)' "$SCRATCH/page"; then fail "a table was not written"; fi
    if grep -E '^\|.{100}' "$SCRATCH/page"; then fail "a table is too wide"; fi
    assert_contains "$(cat "$SCRATCH/page")" 'the median error is'
    for plot in host tcp simulated; do
        python3 -c 'import sys, xml.dom.minidom as x; x.parse(sys.argv[1])' "$SCRATCH/$plot.svg"
        grep -q '<circle' "$SCRATCH/$plot.svg"
    done
}

# The stand-in for a launcher hangs the first time, ignoring SIGTERM, and then makes up figures.
a_peer_that_hangs_is_ended_and_named() {
    cat >"$SCRATCH/mpiexec.mpich" <<END
#!/bin/sh
[ -e $SCRATCH/pid ] || { trap '' TERM; echo \$\$ >$SCRATCH/pid; exec sleep 100; }
printf 'timed 1 7 7\ntimed 1 7 7\ndone 1 1\n'
END
    chmod +x "$SCRATCH/mpiexec.mpich"
    PATH=$SCRATCH:$PATH expect_status 0 race --media tcp --members 2 --cells barrier --only mpich \
        --patience 5
    assert_contains "$OUTPUT" 'failed: mpich, 2 members by TCP, barrier: silent'
    assert_contains "$(cat "$SCRATCH/race.csv")" 2,barrier,0,mpich,barrier=nb,1,7.00
    [[ ! -e /proc/$(cat "$SCRATCH/pid") ]] || fail "it lives on"
}

a_failure_of_convene_fails_the_race() {
    expect_status 1 race --media tcp --members 2 --cells barrier --only convene,floor --set colour=red
    assert_contains "$OUTPUT" colour
}

run_cases every_contestant_finishes_and_is_published a_peer_that_hangs_is_ended_and_named \
    a_failure_of_convene_fails_the_race
