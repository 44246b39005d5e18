#!/usr/bin/env bash
# Tests jobs that tasks spawn under convene-run. The tasks are scripts that speak PMI-1.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh

# `spawn TASKS PROGRAM [KEY VALUE]` asks for a job, with a hint, and prints the answer.
export PMI='ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD; }
    spawn() {
        printf "%s\n" mcmd=spawn "nprocs=$1" "execname=$2" "arg1=a b" "info_key_0=$3" \
            "info_val_0=$4" endcmd >&$PMI_FD
        read -r -u $PMI_FD; echo "$REPLY"
    }
    ask init pmi_version=1;'
ANSWER='cmd=spawn_result rc=0'
REFUSAL='cmd=spawn_result rc=1 msg=cannot_start_the_job'

# child SCRIPT: makes $SCRATCH/child.
child() {
    printf '#!/usr/bin/env bash\n%s\n' "$1" >"$SCRATCH/child"
    chmod +x "$SCRATCH/child"
}

# parents STATUS SCRIPT: starts three tasks on two nodes. Rank 1 runs the script.
parents() {
    expect_status "$1" convene-run -n 3 --nodes 2 --time-limit 100 --grace 0 --chdir "$SCRATCH" \
        bash -c "$PMI"' ask barrier_in; if [ $PMI_RANK = 1 ]; then '"$2"'; fi
            ask barrier_in; ask finalize'
}

children_have_a_world_on_the_emptiest_nodes() {
    child 'eval "$PMI"; ask barrier_in; ask finalize
        echo "$PMI_RANK $OMPI_COMM_WORLD_RANK of $PMI_SIZE, $PMI_SPAWNED, $1, on $CONVENE_HOST"'
    parents 0 'spawn 3 child'
    assert_lines "$ANSWER" "0 0 of 3, 1, a b, on $NODE-0" {'1 1','2 2'}" of 3, 1, a b, on $NODE-1"
}

hints_choose_the_host_the_folder_and_the_path() {
    child 'echo "$PWD $CONVENE_HOST"'
    mkdir "$SCRATCH/bin"
    cp "$SCRATCH/child" "$SCRATCH/bin/other"
    parents 0 "spawn 2 child host $NODE-0"
    assert_lines "$ANSWER" "$SCRATCH $NODE-0"{,}
    parents 0 'spawn 1 ./other wdir bin'
    assert_lines "$ANSWER" "$SCRATCH/bin $NODE-1"
    parents 0 'spawn 1 other path "$PWD/bin"'
    assert_lines "$ANSWER" "$SCRATCH $NODE-1"
}

# alone OPTION...: one task asks for the universe's size, and spawns four on a list of three hosts.
alone() {
    printf '#!/bin/sh\necho "$1" >>"$0.log"; exec sh -c "$2"\n' >"$SCRATCH/ssh"
    chmod +x "$SCRATCH/ssh"
    child 'eval "$PMI"; ask barrier_in; ask finalize; echo "$PMI_RANK on ${CONVENE_HOST-a}"'
    expect_status 0 convene-run --ssh "$SCRATCH/ssh" --root-host 127.0.0.1 --time-limit 100 -n 1 \
        --hosts a:1,b:3,c:1 --chdir "$SCRATCH" "$@" bash -c "$PMI"' ask get_universe_size
            echo "${REPLY##* } nodes=$GROUP_WORLD_SIZE"; spawn 4 child; ask finalize'
}

children_fill_the_free_slots_of_hosts_that_had_no_task() {
    alone
    assert_lines 'size=1 nodes=1' "$ANSWER" {0..3}' on a'
    assert_equal "$(<"$SCRATCH/ssh.log")" a
    alone --universe all
    assert_lines 'size=5 nodes=1' "$ANSWER" {0..2}' on b' '3 on c'
    MPIEXEC_UNIVERSE_SIZE=9 alone
    assert_lines 'size=9 nodes=1' "$ANSWER" {0..2}' on b' '3 on c'
}

the_job_lasts_until_its_grandchildren_end() {
    child 'if [ -e born ]; then sleep 0.2; echo last; exit; fi
        touch born; eval "$PMI"; spawn 1 child; ask finalize'
    parents 0 'spawn 1 child'
    assert_lines "$ANSWER"{,} last
}

a_spawn_that_cannot_start_is_the_parents_error() {
    parents 0 'spawn 2 ./absent'
    assert_contains "$OUTPUT" "$REFUSAL"
    assert_report "rank 1 on $NODE-0 cannot spawn: ./absent on $NODE-"
    parents 0 'spawn 1 true host elsewhere; spawn 1 true'
    assert_contains "$OUTPUT" "$REFUSAL"$'\n'"$ANSWER"
    assert_report "cannot spawn: elsewhere is not one of the job's nodes"
    parents 0 'spawn 200000 true'
    assert_report "would run more than 65535 tasks"
}

a_child_that_fails_ends_the_job() {
    child '[ $PMI_RANK = 2 ] && exit 5; sleep 100'
    parents 5 'spawn 3 child'
    assert_report "rank 2 of spawned job 1 on $NODE-1 exited with status 5"
    child '[ $PMI_RANK = 2 ] && exit; eval "$PMI"; sleep 100'
    parents 1 'spawn 3 child'
    assert_report "rank 2 of spawned job 1 on $NODE-1 exited without reaching MPI_Init"
}

run_cases children_have_a_world_on_the_emptiest_nodes hints_choose_the_host_the_folder_and_the_path \
    the_job_lasts_until_its_grandchildren_end a_spawn_that_cannot_start_is_the_parents_error \
    a_child_that_fails_ends_the_job children_fill_the_free_slots_of_hosts_that_had_no_task
