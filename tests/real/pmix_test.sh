#!/usr/bin/env bash
# Tests libconvene-pmix with real clients of libpmix, under convene-run and the test's own host.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh
CLIENT=$BUILD/tests/launch/pmix_client

# Some releases log what they refuse.
drop_libpmix_lines() { OUTPUT=$(sed '/^\[[^ ]*:[0-9]*\] /d' <<<"$OUTPUT"); }

# play STATUS SCENE OPTION...
play() {
    [[ -x $CLIENT ]] || skip "this build has no libpmix"
    expect_status "$1" convene-run --time-limit 100 "${@:3}" "$CLIENT" "$2"
    drop_libpmix_lines
}

clients_learn_their_place() {
    play 0 place -n 3 --nodes 2 --cyclic
    assert_lines {0..2}' of 3' '0 is 0 of 2 among 0,2 on node 0' '1 is 0 of 1 among 1 on node 1' \
        '2 is 1 of 2 among 0,2 on node 0'
}

fences_collect() {
    play 0 collect -n 5 --nodes 3
    assert_lines {0..4}' of 5'
    play 0 collect -n 2 --mpi pmix
    assert_lines {0..1}' of 2'
}

fences_over_subsets_overlap() {
    play 0 subsets -n 5 --nodes 3
    assert_lines {0..4}' of 5'
}

data_is_fetched_without_a_fence() {
    play 0 modex -n 4 --nodes 3
    assert_lines {0..3}' of 4'
}

what_is_not_offered_is_refused() {
    play 0 unoffered -n 2 --nodes 2
    assert_lines {0..1}' of 2'
}

clients_get_the_keys_that_the_standard_requires() {
    play 0 facts -n 1 --nodes 2 --bind-to core --chdir /tmp "$CLIENT" facts : -n 2
    assert_lines {0..2}' of 3' '0 is 0 of 1 in program 0 of 2, led by 0, in /tmp, 2 on its node' \
        '1 is 0 of 2 in program 1 of 2, led by 1, in /tmp, 2 on its node' \
        '2 is 1 of 2 in program 1 of 2, led by 1, in /tmp, 1 on its node'
}

a_get_waits_for_its_key() {
    play 0 late-key -n 2 --nodes 2
    assert_lines {0..1}' of 2'
}

names_groups_events_and_logs_cross_nodes() {
    local scene
    for scene in names groups events; do
        play 0 "$scene" -n 3 --nodes 2
        assert_lines {0..2}' of 3'
    done
    play 0 groups -n 3
    assert_lines {0..2}' of 3'
    play 0 log -n 2 --nodes 2
    assert_lines {0..1}' of 2' {0..1}' has a %s complaint'
}

a_client_spawns_across_nodes() {
    play 0 spawn -n 2 --nodes 2
    assert_lines {0..1}' of 2' {0..2}' of 3'
    play 0 broods -n 1
}

a_program_is_a_process_set() {
    play 0 set -n 2 --pset workers "$CLIENT" set : -n 1
    assert_lines {0..2}' of 3'
}

# The task finds its node's server among the children of its parent.
a_server_that_is_stopped_or_killed_holds_nothing_up() {
    [[ -x $CLIENT ]] || skip "this build has no libpmix"
    local script='for pid in $(<"/proc/$PPID/task/$PPID/children"); do
        [[ $(<"/proc/$pid/comm") == convene-pmixd ]] && kill "-$0" "$pid" && exec sleep "$1"; done'
    expect_status 0 convene-run -n 1 --time-limit 100 bash -c "$script" STOP 0
    expect_status 125 convene-run -n 1 --time-limit 100 bash -c "$script" KILL 200
    assert_report "convene-pmixd, the process that serves PMIx, was lost"
}

one_task_may_have_a_second_session() {
    play 0 again -n 2
    assert_lines {0..1}' of 2'
}

nothing_waits_for_a_task_that_has_exited() {
    play 0 outlive-client -n 3 --nodes 2 --cyclic
    assert_lines {0..2}' of 3'
}

a_client_that_leaves_badly_ends_the_job() {
    play 7 abort -n 3 --nodes 2
    assert_report "rank 2 on $NODE-1 aborted the job with code 7: out of %s?luck"
    play 137 crash -n 4 --nodes 2 --grace 0
    assert_report "rank 3 on $NODE-1 was killed by signal 9"
    play 1 vanish -n 2 --nodes 2 --grace 0
    assert_report "rank 1 on $NODE-1 exited without calling MPI_Finalize"
}

a_fence_with_a_node_that_has_finished_fails() {
    play 0 desert -n 2 --nodes 2
    assert_lines {0..1}' of 2' 'fence: failed'
}

no_client_runs_alone_where_pmix_is_not_served() {
    play 125 place -n 2 --mpi pmi2
    assert_report "on $HOST needs PMIx, but --mpi has ruled it out"
}

# embed SCRIPT: starts three members of the test's own host. Each runs `host CLIENT SCENE...`.
embed() {
    [[ -x $CLIENT ]] || skip "this build has no libpmix"
    expect_status 0 convene-run -n 3 --mpi none --time-limit 100 -x "CLIENT=$CLIENT" sh -c \
        'folder=$(mktemp -d -p "$1"); host() { exec "$0" "$folder" "$@"; }; '"$1" \
        "$BUILD/tests/launch/pmix_host" "$SCRATCH"
    drop_libpmix_lines
}

another_host_embeds_the_glue() {
    embed 'host "$CLIENT" collect'
    assert_lines {0..2}' of 3' {init,finalize}' '{0..2}
    embed 'host "$CLIENT" crash'
    assert_lines {0..1}' of 3' 'init '{0..2} 'finalize '{0..1} 'lost 2' 'fence: failed' 'fence: failed'
}

# Task 1 lives, and stays away until another has given up.
a_failed_fence_names_the_tasks() {
    printf '#!/bin/sh\nuntil [ -e "$1" ]; do sleep 0.05; done\n' >"$SCRATCH/absent"
    printf '#!/bin/sh\n"%s" collect; touch "$1"\n' "$CLIENT" >"$SCRATCH/present"
    chmod +x "$SCRATCH/absent" "$SCRATCH/present"
    embed '[ $CONVENE_RANK = 1 ] && host "$1/absent" "$1/over"; host "$1/present" "$1/over" 100ms'
    # A slow machine may have a second task late.
    local tasks='(task 1|some of tasks (0-1|1-2))'
    grep -qE "^a PMIx fence failed without $tasks; among the nodes, " <<<"$OUTPUT" || fail "$OUTPUT"
}

nothing_waits_for_a_task_that_never_connected() {
    embed '[ $CONVENE_RANK = 2 ] && host /bin/true absent; host "$CLIENT" outlive-absent'
    assert_lines {0..1}' of 3' {init,finalize}' '{0..1}
}

# run_daemon SCENE [USER...]: starts the test's own daemon, which other users can reach.
run_daemon() {
    [[ -x $CLIENT ]] || skip "this build has no libpmix"
    chmod 755 "$SCRATCH"
    cp "$CLIENT" "$SCRATCH"
    expect_status 0 "$BUILD/tests/launch/pmix_jobs" "$SCRATCH" "$SCRATCH/pmix_client" "$@"
    drop_libpmix_lines
}

one_daemon_serves_jobs_at_once_and_in_turn() {
    run_daemon many
    assert_equal "$(grep -c '^[01] of 2$' <<<"$OUTPUT")" 24
}

a_host_starts_what_a_client_spawns() {
    run_daemon spawn
    assert_lines '0 of 1' {0..2}' of 3'
}

a_daemon_that_is_root_keeps_users_apart() {
    ((EUID == 0)) || skip "only root can run tasks as other users"
    run_daemon users 61001 61002
    assert_lines {0,1,0,1}' of 2'
}

# The task is root's, and hands its PMI socket to another user.
another_user_cannot_use_a_pmi_socket() {
    ((EUID == 0)) || skip "only root can run tasks as other users"
    expect_status 1 convene-run -n 1 setpriv --reuid 61001 \
        bash -c 'echo cmd=init pmi_version=1 >&"$PMI_FD"; sleep 100'
    assert_report "user 61001 wrote to the socket, and the job is user 0's"
}

pmix_is_not_served_to_an_unmapped_user() {
    [[ -x $CLIENT ]] || skip "this build has no libpmix"
    unshare --user true 2>/dev/null || skip "there are no user namespaces"
    expect_status 0 unshare --user convene-run -n 2 true
    expect_status 125 unshare --user convene-run -n 1 --mpi pmix "$CLIENT" place
    [[ $OUTPUT == *"cannot serve PMIx: user "*" does not map"* ]]
    OUTPUT=$(unshare --user convene-run -n 1 --time-limit 100 "$CLIENT" place 2>&1) || true
    [[ $OUTPUT == *"a PMIx client is turned away"* ]]
}

run_cases clients_learn_their_place fences_collect fences_over_subsets_overlap \
    data_is_fetched_without_a_fence what_is_not_offered_is_refused \
    a_client_that_leaves_badly_ends_the_job a_fence_with_a_node_that_has_finished_fails \
    no_client_runs_alone_where_pmix_is_not_served another_host_embeds_the_glue \
    a_failed_fence_names_the_tasks clients_get_the_keys_that_the_standard_requires \
    a_get_waits_for_its_key names_groups_events_and_logs_cross_nodes \
    nothing_waits_for_a_task_that_has_exited nothing_waits_for_a_task_that_never_connected \
    one_daemon_serves_jobs_at_once_and_in_turn a_host_starts_what_a_client_spawns \
    a_daemon_that_is_root_keeps_users_apart another_user_cannot_use_a_pmi_socket \
    a_client_spawns_across_nodes one_task_may_have_a_second_session a_program_is_a_process_set \
    a_server_that_is_stopped_or_killed_holds_nothing_up pmix_is_not_served_to_an_unmapped_user
