#!/usr/bin/env bash
# The race's machinery, in miniature. No figure's value is judged.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh
set -o pipefail

race() {
    need python3 mpirun.openmpi mpiexec.mpich
    python3 -B bench/race/race.py --output "$SCRATCH" --rounds 1 --seconds 0.01 --patience 55 "$@"
}

contestants_in() { awk -F, -v cell="$1" '$2 == cell { print $4 }' "$SCRATCH/race.csv" | sort -u | xargs; }

every_contestant_finishes_and_is_published() {
    local plot
    expect_status 0 race --members 3 --cells barrier,1k,uneven,fence,call,startup,memory \
        --only convene,encrypted,forced,openmpi,mpich,gloo,floor
    assert_equal "$(contestants_in barrier)" 'convene encrypted floor forced gloo mpich openmpi'
    assert_equal "$(contestants_in uneven)" 'convene encrypted floor forced gloo mpich openmpi'
    assert_equal "$(contestants_in call)" convene
    assert_equal "$(contestants_in startup)" 'convene mpich openmpi'

    sed '/<!-- begin/a stale' bench/README.md >"$SCRATCH/page"
    python3 -B bench/race/publish.py --results "$SCRATCH" --most 16 "$SCRATCH/page"
    if grep -E '^(stale|Not measured)' "$SCRATCH/page"; then fail "a table was not written"; fi
    assert_contains "$(cat "$SCRATCH/page")" 'The median error is'
    for plot in members sizes simulated; do
        python3 -c 'import sys, xml.dom.minidom as x; x.parse(sys.argv[1])' "$SCRATCH/$plot.svg"
        grep -q '<circle' "$SCRATCH/$plot.svg"
    done
}

# The stand-in for a launcher hangs the first time, deaf to SIGTERM, and then makes up figures.
a_peer_that_hangs_is_ended_and_named() {
    cat >"$SCRATCH/mpiexec.mpich" <<END
#!/bin/sh
[ -e $SCRATCH/pid ] || { trap '' TERM; echo \$\$ >$SCRATCH/pid; exec sleep 100; }
printf 'timed 1 7 7\ntimed 1 7 7\ndone 1 1\n'
END
    chmod +x "$SCRATCH/mpiexec.mpich"
    PATH=$SCRATCH:$PATH expect_status 0 race --members 2 --cells barrier --only mpich --patience 5
    assert_contains "$OUTPUT" 'failed: mpich, 2 members, barrier: silent'
    assert_contains "$(cat "$SCRATCH/race.csv")" 2,barrier,0,mpich,barrier=nb,1,7.00
    [[ ! -e /proc/$(cat "$SCRATCH/pid") ]] || fail "it lives on"
}

a_failure_of_convene_fails_the_race() {
    expect_status 1 race --members 2 --cells barrier --only convene,floor --set colour=red
    assert_contains "$OUTPUT" colour
}

run_cases every_contestant_finishes_and_is_published a_peer_that_hangs_is_ended_and_named \
    a_failure_of_convene_fails_the_race
