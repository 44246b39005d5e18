#!/usr/bin/env bash
# The miniature resource manager goes on when a daemon is killed, and takes a restarted one back.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

# Runs the controller on three daemons, with $SCRATCH/jobs as its input. A job kills its daemon as
# $PPID. With a first argument, a killed daemon is started again.
run_cluster() {
    [[ -x $BUILD/examples/minirm/daemon ]] || skip 'no libuv'
    # shellcheck disable=SC2016 # for the members' shells
    expect_status 0 convene-run -n 4 --keep-going --time-limit 60 --set rejoin=on bash -c '
        if ((CONVENE_RANK == 0)); then exec "$0/controller" a b c <"$1/jobs" >"$1/log"; fi
        "$0/daemon" || [[ -z $2 ]] || exec "$0/daemon"' "$BUILD/examples/minirm" "$SCRATCH" "${1-}"
    LOG=$(<"$SCRATCH/log")
}

# Once the launch has been answered.
KILL="until grep -q 'job 2 launched' \$LOG_FILE; do sleep 0.02; done; kill -9 \$PPID"

it_goes_on_without_a_killed_daemon() {
    export LOG_FILE=$SCRATCH/log
    printf '%s\n' "a,c exit \$CONVENE_RANK" "b $KILL" 'x true' 'all true' >"$SCRATCH/jobs"
    run_cluster
    assert_contains "$LOG" $'job 1 launched, by rank:\n1,3: ok\n'
    assert_contains "$LOG" 'job 1 on a: exit 1'
    assert_contains "$LOG" 'job 1 on c: exit 3'
    assert_contains "$LOG" 'job 2 on b: lost with its daemon'
    assert_contains "$LOG" 'there is no host x'
    assert_contains "$LOG" $'job 3 launched, by rank:\n1,3: ok\n2: dead\n'
    assert_equal "$(grep -c 'job 3 on [ac]: exit 0' <<<"$LOG")" 2
}

it_uses_a_restarted_daemon() {
    export LOG_FILE=$SCRATCH/log
    printf '%s\n' 'all true' "b $KILL" "a until grep -q 'b is back' \$LOG_FILE; do sleep 0.02; done" \
        'b exit 7' >"$SCRATCH/jobs"
    run_cluster restart
    assert_contains "$LOG" 'job 2 on b: lost with its daemon'
    assert_contains "$LOG" 'job 4 on b: exit 7'
}

run_cases it_goes_on_without_a_killed_daemon it_uses_a_restarted_daemon
