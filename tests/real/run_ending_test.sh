#!/usr/bin/env bash
# Checks how a job of convene-run ends: statuses, messages, signals, and that nothing is left.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh

the_first_failure_gives_the_status() {
    expect_status 3 convene-run -n 4 --nodes 2 --grace 0 sh -c \
        '[ $CONVENE_RANK = 2 ] && exit 3; trap "exit 9" TERM; sleep 300 & wait'
    assert_report "rank 2 on $NODE-1 exited with status 3"
    expect_status 138 convene-run -n 2 --grace 0 sh -c \
        '[ $CONVENE_RANK = 1 ] && kill -USR1 $$; sleep 300'
    assert_report "rank 1 on $HOST was killed by signal 10"
}

a_program_that_cannot_run() {
    expect_status 127 convene-run -n 4 --nodes 2 no-such-program
    assert_report "cannot run no-such-program: No such file"
    touch "$SCRATCH/plain"
    expect_status 126 convene-run -n 2 "$SCRATCH/plain"
    assert_report "Permission denied"
    expect_status 125 convene-run -n 2 --nodes 2 -C "$SCRATCH/none" true
    assert_report "cannot enter $SCRATCH/none"
    expect_status 125 bash -c 'ulimit -n 60; convene-run -n 64 sleep 300'
    assert_report "Too many open files"
}

survivors_get_to_speak() {
    local status=0
    OUTPUT=$(convene-run -n 3 --grace 60 "$BUILD/tests/launch/member" 1 2>&1) || status=$?
    ((status != 0)) || fail "$OUTPUT"
    assert_equal "$(grep -c '^rank [02]: .*rank 1 .*dead' <<<"$OUTPUT")" 2
}

survivors_may_go_on() {
    expect_status 5 convene-run -n 2 --keep-going --grace 0 --kill-after 0 sh -c \
        '[ $CONVENE_RANK = 0 ] && exit 5; sleep 0.3; echo went on'
    assert_lines "convene-run: rank 0 on $HOST exited with status 5" 'went on'
}

a_time_limit() {
    expect_status 124 convene-run -n 2 --time-limit 100ms sleep 300
    assert_report "time limit"
}

# start_job OPTION... SCRIPT: starts two tasks on two nodes. Each adds $LINES_EACH lines to $NOTES.
start_job() {
    NOTES=$SCRATCH/notes
    rm -f "$NOTES"
    convene-run -n 2 --nodes 2 "${@:1:$#-1}" sh -c "${!#}" "$NOTES" >"$SCRATCH/out" 2>&1 &
    eventually has_lines "$NOTES" $((2 * ${LINES_EACH:-1}))
}

signals_are_forwarded() {
    start_job 'trap "echo usr1 >>$0" USR1; trap "echo saved; exit 0" TERM; echo >>"$0"
        while :; do sleep 300 & wait; done'
    kill -USR1 $!
    eventually has_lines "$NOTES" 4
    kill -TERM $!
    await_status 0
    assert_equal "$(grep -c saved "$SCRATCH/out")" 2
}

an_interrupt_ends_the_job_quietly() {
    start_job 'echo >>"$0"; exec sleep 300'
    kill -INT $!
    await_status 130
    assert_equal "$(<"$SCRATCH/out")" ''
}

tasks_that_ignore_it_are_killed() {
    LINES_EACH=3 start_job --kill-after 100ms "$BROOD; wait"
    kill -TERM $!
    await_status 143
    all_gone "$NOTES"
    LINES_EACH=3 start_job --kill-after 300 "$BROOD; wait"
    kill -HUP $!
    kill -TERM $!
    await_status 129
    all_gone "$NOTES"
}

an_interrupt_works_while_nobody_reads() {
    mkfifo "$SCRATCH/pipe"
    exec 3<>"$SCRATCH/pipe"
    convene-run -n 2 --kill-after 100ms sh -c 'echo $$ >>"$0"; exec yes' "$SCRATCH/notes" >&3 &
    eventually has_lines "$SCRATCH/notes" 2
    sleep 0.2
    kill -INT $!
    await_status 130
    eventually all_gone "$SCRATCH/notes"
}

a_failure_ends_the_job_while_nobody_reads() {
    mkfifo "$SCRATCH/pipe"
    exec 3<>"$SCRATCH/pipe"
    convene-run -n 2 --grace 0 sh -c 'echo $$ >>"$0"; [ $CONVENE_RANK = 0 ] && exec yes
        sleep 0.5; exit 3' "$SCRATCH/notes" >"$SCRATCH/pipe" 2>"$SCRATCH/err" 3>&- &
    eventually grep -q "rank 1 on $HOST exited with status 3" "$SCRATCH/err"
    all_gone "$SCRATCH/notes"
    exec 3>&-
    await_status 3
}

the_job_can_be_suspended() {
    start_job 'echo $$ >>"$0"; exec sleep 300'
    kill -TSTP $!
    eventually is_in_state "$(tail -n 1 "$NOTES")" T
    eventually is_in_state $! T
    kill -CONT $!
    eventually is_in_state "$(tail -n 1 "$NOTES")" S
    kill -TERM $!
    await_status 143
}

nothing_outlives_a_job_that_ends_well() {
    LINES_EACH=3 start_job "$BROOD"'; echo "$PMIX_SERVER_TMPDIR"; touch "${PMIX_SERVER_TMPDIR:-$0.}/f" || true'
    await_status 0
    all_gone "$NOTES"
    [[ ! -e $(head -n 1 "$SCRATCH/out") ]] || fail "a folder was left"
}

nothing_outlives_a_killed_launcher() {
    LINES_EACH=4 start_job "$BROOD"'; echo $PPID >>"$0"; wait'
    kill -KILL $!
    await_status 137
    eventually all_gone "$NOTES"
}

nothing_outlives_a_killed_daemon_or_guard() {
    local note='[ $CONVENE_RANK = 1 ] && echo $PPID >"$0.daemon";'
    LINES_EACH=3 start_job --kill-after 0 "$note $BROOD; wait"
    kill -KILL "$(<"$NOTES.daemon")"
    await_status 125
    all_gone "$NOTES"
    OUTPUT=$(<"$SCRATCH/out")
    assert_report "$NODE-1"

    LINES_EACH=3 start_job --kill-after 0 "$note $BROOD; wait"
    kill -KILL "$(parent_of "$(<"$NOTES.daemon")")"
    await_status 143
    all_gone "$NOTES"
}

# This script for a task defines a function that asks the PMI server.
PMI='ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD; }
    init() { ask init pmi_version=1 pmi_subversion=1; };'

a_task_that_never_reaches_mpi_init() {
    expect_status 1 convene-run -n 3 --nodes 3 --set timeout=5m bash -c "$PMI"'
        [ $CONVENE_RANK = 2 ] && exit; init; ask barrier_in'
    assert_report "rank 2 on $NODE-2 exited without reaching MPI_Init"
    expect_status 1 convene-run -n 4 --time-limit 60 --set timeout=200ms bash -c "$PMI"'
        [ $CONVENE_RANK = 0 ] || sleep 300; init; ask barrier_in'
    assert_report "ranks 1-3 on $HOST did not reach MPI_Init within 0.2 s"
}

a_task_that_leaves_mpi_badly() {
    local start="$PMI"' init; [ $CONVENE_RANK = 0 ] && ask barrier_in;'
    expect_status 1 convene-run -n 2 --nodes 2 --grace 0 --keep-going bash -c "$start exit 0"
    assert_report "rank 1 on $NODE-1 exited without calling MPI_Finalize"
    expect_status 7 convene-run -n 2 --nodes 2 bash -c "$start ask abort exitcode=7"
    assert_report "rank 1 on $NODE-1 aborted the job with code 7"
    expect_status 1 convene-run -n 2 bash -c "$start ask abort exitcode=256"
    expect_status 1 convene-run -n 2 bash -c "$start"' echo junk >&$PMI_FD; sleep 300'
    assert_report "rank 1 on $HOST broke the PMI protocol: a word is not"
}

# Rank 1's daemon is stopped, so rank 0's failure is always heard first.
a_killed_task_comes_before_the_failure_that_follows() {
    local failure daemon task
    for failure in 'exit 3' 'ask abort exitcode=15'; do
        rm -f "$SCRATCH"/[01] "$SCRATCH/go"
        convene-run -n 2 --nodes 2 --grace 0 --kill-after 300 bash -c "$PMI"'
            init; echo $PPID $$ >"$0/$CONVENE_RANK"; [ $CONVENE_RANK = 1 ] && exec sleep 300
            until [ -e "$0/go" ]; do sleep 0.01; done;'"$failure" "$SCRATCH" >"$SCRATCH/out" 2>&1 &
        eventually has_lines "$SCRATCH/0" 1
        eventually has_lines "$SCRATCH/1" 1
        read -r daemon task <"$SCRATCH/1"
        kill -STOP "$daemon"
        eventually is_in_state "$daemon" T
        kill -KILL "$task"
        eventually is_in_state "$task" Z
        touch "$SCRATCH/go"
        read -r _ task <"$SCRATCH/0"
        eventually test ! -e "/proc/$task"
        sleep 0.1
        kill -CONT "$daemon"
        await_status 137
        OUTPUT=$(<"$SCRATCH/out")
        assert_report "rank 1 on $NODE-1 was killed by signal 9"
    done
}

a_crash_that_follows_a_failure_is_not_its_cause() {
    local start="$PMI"' trap "kill -KILL $$" TERM; init; ask barrier_in
        [ $CONVENE_RANK = 1 ] && { sleep 300 & wait; };'
    expect_status 3 convene-run -n 2 --nodes 2 --grace 0 bash -c "$start exit 3"
    expect_status 7 convene-run -n 2 --nodes 2 bash -c "$start ask abort exitcode=7"
}

a_task_that_finishes_while_others_wait_in_a_fence() {
    local slow
    for slow in 0 1; do
        expect_status 1 convene-run -n 2 --nodes 2 --time-limit 60 bash -c "$PMI"'
            init; ask barrier_in; [ $CONVENE_RANK = $0 ] && sleep 0.1
            [ $CONVENE_RANK = 0 ] && ask barrier_in; ask finalize' $slow
        assert_report "rank 1 on $NODE-1 left while other tasks wait for it"
    done
}

run_cases the_first_failure_gives_the_status a_program_that_cannot_run survivors_get_to_speak \
    survivors_may_go_on a_time_limit signals_are_forwarded an_interrupt_ends_the_job_quietly \
    tasks_that_ignore_it_are_killed an_interrupt_works_while_nobody_reads the_job_can_be_suspended \
    a_failure_ends_the_job_while_nobody_reads \
    nothing_outlives_a_job_that_ends_well nothing_outlives_a_killed_launcher \
    nothing_outlives_a_killed_daemon_or_guard a_task_that_never_reaches_mpi_init \
    a_killed_task_comes_before_the_failure_that_follows \
    a_crash_that_follows_a_failure_is_not_its_cause \
    a_task_that_leaves_mpi_badly a_task_that_finishes_while_others_wait_in_a_fence
