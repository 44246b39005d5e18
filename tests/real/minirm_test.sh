#!/usr/bin/env bash
# Runs the miniature resource manager, and the program of convene-daemon(7), as their users would.
# shellcheck disable=SC2016 # for the tasks' shells
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

HOSTS=(a b c d)
PIDS=() # by rank
ME=$(id -un)
HOLD='until [ -e ../go ] || [ ! -e ../key ]; do sleep 0.05; done'

# A daemon that is killed leaves its jobs' folders behind, and they are made here.
set_up() {
    chmod 755 "$SCRATCH"
    (umask 077 && head -c 32 /dev/urandom | base64 >"$SCRATCH/key")
    # The address is this test's own, and the port is below those that the kernel hands out.
    export CONVENE_ROOT=127.77.$((BASHPID / 250 % 250)).$((BASHPID % 250 + 1)):$((20000 + BASHPID % 9000))
    export CONVENE_SIZE=5 CONVENE_KEY_FILE=$SCRATCH/key CONVENE_LINGER=1 TMPDIR=$SCRATCH
    : >"$SCRATCH/log"
    mkfifo "$SCRATCH/input"
    exec 7<>"$SCRATCH/input"
    trap 'kill "${PIDS[@]}" 2>/dev/null || true; wait' EXIT
}

start() {
    local minirm=$BUILD/examples/minirm rank
    [[ -x $minirm/daemon ]] || skip 'no libuv or no libpmix'
    for rank in "$@"; do
        if ((rank == 0)); then
            CONVENE_RANK=0 "$minirm/controller" "$SCRATCH/journal" "${HOSTS[@]}" \
                <"$SCRATCH/input" >>"$SCRATCH/log" 2>&1 7>&- &
        else
            CONVENE_RANK=$rank "$minirm/daemon" "$SCRATCH/${HOSTS[rank - 1]}" >>"$SCRATCH/log" 2>&1 7>&- &
        fi
        PIDS[rank]=$!
    done
}

# stop RANK SIGNAL
stop() {
    kill "-$2" "${PIDS[$1]}"
    wait "${PIDS[$1]}" 2>/dev/null || true
    unset "PIDS[$1]"
}

say() { printf '%s\n' "$@" >&7; }

# await PATTERN [COUNT [FILE]]
await() {
    local until=$((SECONDS + ${PATIENCE:-60}))
    until (($(grep -c -- "$1" "$SCRATCH/${3:-log}") >= ${2:-1})); do
        ((SECONDS < until)) || fail "no '$1' in: $(cat "$SCRATCH/${3:-log}")"
        sleep 0.05
    done
}

nodes_come_and_go_and_a_file_is_sent() {
    set_up
    start 2 0 1
    await '[ab] is up' 2
    head -c 3000000 /dev/urandom >"$SCRATCH/file"
    say nodes "send all $SCRATCH/file" "run all 2 $ME "'cmp file ../file && [ -z "$CONVENE_KEY_FILE" ]'
    await 'job 1 on [ab]: exit 0' 2
    await '^c: unseen'
    say "run b,c 1 $ME $HOLD"
    start 3
    await 'job 2 is launched'
    stop 2 TERM
    await 'job 2 on b: lost'
    await 'job 2 on c: exit 137'
    say "run x 1 $ME true" 'run a 0' 'send a /nowhere' "run a,b 1 $ME true" wait 'quit all'
    await 'job 3 on b: lost'
    await 'there is no host x'
    await '[ac] has left' 2
}

a_kill_may_follow_its_launch_at_once() {
    set_up
    start 0 1 2
    say "run a,b 2 $ME $HOLD" 'kill 1'
    await 'job 1 on [ab]: exit 137' 2
}

jobs_outlast_the_controller() {
    set_up
    start 0 1 2
    say "run a 1 $ME $HOLD; echo finished; exit 5" "run b 1 $ME $HOLD"
    await 'is launched' 2
    stop 0 KILL
    stop 2 TERM
    touch "$SCRATCH/go"
    await finished
    printf 'end 1' >>"$SCRATCH/journal"
    start 2 0
    await 'job 1 on a: exit 5'
    await 'job 2 on b: lost'
}

mpi_jobs_of_two_users_run_at_once() {
    need mpicc.mpich mpicc.openmpi
    ((EUID == 0)) || skip 'only root can run the jobs of two users'
    set_up
    mpicc.mpich -o "$SCRATCH/mpich" tests/launch/mpi_check.c
    mpicc.openmpi -o "$SCRATCH/openmpi" tests/launch/mpi_check.c
    start 0 1 2
    say "send a,b $SCRATCH/"{mpich,openmpi} "run a,b 2 nobody id -un; $HOLD; ./mpich" \
        "run a,b 1 daemon id -un; $HOLD; ./openmpi"
    await '^nobody$' 4
    await '^daemon$' 2
    stop 0 KILL
    touch "$SCRATCH/go"
    start 0
    await 'job 1 on [ab]: exit 0' 2
    await 'job 2 on [ab]: exit 0' 2
    await '^[0-3] of 4 with' 4
    await '^[01] of 2 with' 2
    mkdir -m 777 "$SCRATCH/resting"
    say "run a,b 1 nobody ./mpich abort $SCRATCH/resting"
    await 'job 3 on b: task 1 aborts with code 7'
    await 'job 3 is over'
}

# Each task leaves a line. SEED and ROUNDS in the environment pick another history.
every_job_ends_once_through_random_restarts() {
    local round rank job ranks signals=(KILL TERM)
    set_up
    RANDOM=${SEED:-1}
    start 0 1 2 3 4
    await 'is up' 4
    for ((round = 1; round <= ${ROUNDS:-12}; round++)); do
        say "run ${HOSTS[RANDOM % 4]},${HOSTS[RANDOM % 4]} 1 $ME echo $round >>ran; sleep 0.$((RANDOM % 3))"
        await '^job' $round journal
        sleep "0.0$((RANDOM % 10))"
        rank=$((RANDOM % 3 ? RANDOM % 5 : 0))
        stop $rank "${signals[RANDOM % 2]}"
        sleep "0.0$((RANDOM % 10))"
        start $rank
    done
    while read -r _ job ranks; do
        for rank in $ranks; do
            await "^end $job $rank " 1 journal
            assert_equal "$(grep -c "^end $job $rank " "$SCRATCH/journal")" 1
            ! grep -qx "end $job $rank 0" "$SCRATCH/journal" ||
                grep -qx "$job" "$SCRATCH/${HOSTS[rank - 1]}/ran" || fail "job $job did not run"
        done
    done < <(grep '^job' "$SCRATCH/journal")
    for rank in "${HOSTS[@]}"; do assert_equal "$(sort "$SCRATCH/$rank/ran" 2>/dev/null | uniq -d)" ''; done
    # A launch to a node whose return the controller has yet to hear of is lost.
    for ((job = round; job < round + 20; job++)); do
        say "run a,b,c,d 1 $ME true"
        await "job $job is over"
        (($(grep -c "^end $job . 0$" "$SCRATCH/journal") < 4)) || return 0
        sleep 0.5
    done
    fail "the nodes did not come back: $(cat "$SCRATCH/log")"
}

beacon() {
    CONVENE_RANK=$1 "$SCRATCH/beacon" >>"$SCRATCH/log" &
    PIDS[$1]=$!
}

the_manuals_daemon_works() {
    set_up
    sed -n '/^\.Bd -literal -offset indent/,/^\.Ed/{/^\./d;s/\\e/\\/g;p}' man/convene-daemon.7 |
        cc -Wall -Wextra -Werror -Iinclude ${SANITIZE:+"-fsanitize=$SANITIZE"} -o "$SCRATCH/beacon" \
            -x c - -L"$BUILD/lib" -Wl,-rpath,"$BUILD/lib" -lconvene
    beacon 3
    beacon 0
    await 'node 3 reports'
    stop 3 KILL
    await 'node 3 is dead'
    beacon 3
    await 'node 3 reports' 2
    stop 0 KILL
    beacon 0
    await 'node 3 reports' 3
}

run_cases nodes_come_and_go_and_a_file_is_sent a_kill_may_follow_its_launch_at_once \
    jobs_outlast_the_controller mpi_jobs_of_two_users_run_at_once \
    every_job_ends_once_through_random_restarts the_manuals_daemon_works
