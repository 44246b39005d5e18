#!/usr/bin/env bash
# Runs convene-status on hung jobs. They have their own namespaces, so that it finds no other job.
# shellcheck disable=SC2016,SC2317
if [[ ! ${IS_APART-} ]] && unshare -rmn true 2>/dev/null; then
    IS_APART=1 exec unshare -rmn "$0"
fi
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh
unset "${!CONVENE_@}"
STRAGGLER=$BUILD/tests/launch/straggler
[[ ! ${IS_APART-} ]] || { mount -t tmpfs tmpfs /dev/shm && ip link set lo up; } || exit

prepare() {
    [[ ${IS_APART-} ]] || skip "user namespaces are not available"
    need convene-status jq
    trap 'kill -KILL $(jobs -p) 2>/dev/null || true; wait 2>/dev/null' EXIT
}

await_members() {
    local rank
    for ((rank = 0; rank < $2; rank++)); do eventually has_lines "$1/$rank" 1; done
}

# hang SIZE LATE_RANK [OPTION...]: starts a job that hangs, under convene-run.
hang() {
    convene-run -n "$1" --set timeout=10m "${@:3}" "$STRAGGLER" "$2" "$SCRATCH" &
    await_members "$SCRATCH" "$1"
}

# hang_by_hand SIZE LATE_RANK [VARIABLE=VALUE...]
hang_by_hand() {
    local rank
    for ((rank = 0; rank < $1; rank++)); do
        env CONVENE_RANK=$rank CONVENE_SIZE="$1" CONVENE_ROOT=127.0.0.1:7000 CONVENE_TIMEOUT=10m \
            "${@:3}" "$STRAGGLER" "$2" "$SCRATCH" &
    done
    await_members "$SCRATCH" "$1"
}

pid_of() { cut -d' ' -f1 "$SCRATCH/$1"; }
address_of() { cut -d' ' -f2 "$SCRATCH/$1"; }

has_each_line() {
    local line
    while IFS= read -r line; do [[ $OUTPUT == *"$line"* ]] || return; done <<<"$1"
}

# shows LINES [OPTION...]: one answer has them all. On a busy machine, a healthy member may be silent
# for a moment.
shows() {
    local tries
    for ((tries = 0; tries < 20; tries++)); do
        OUTPUT=$(convene-status "${@:2}" 2>&1) && has_each_line "$1" && return
    done
    fail "expected '$1' in: $OUTPUT"
}

it_finds_a_hung_job_and_leaves_it_unharmed() {
    prepare
    hang 6 4 --nodes 3
    shows "diagnosis: rank 4 ($NODE-2) late"
    shows "5 waiting     ranks 0-3,5 ($NODE-[0-2])"$'\n'"waits for rank 4 ($NODE-2), running"
    assert_contains "$OUTPUT" 'barrier 11 on world: pending for'
    assert_contains "$OUTPUT" "most often last: rank 4 ($NODE-2) in"
    shows "rank 2 ($NODE-1): barrier 11 on world" --rank 2
    assert_contains "$OUTPUT" 'round trip'
    expect_status 1 convene-status --rank 6
    assert_contains "$OUTPUT" 'the job has no rank 6'
    touch "$SCRATCH/go"
    await_status 0
    expect_status 1 convene-status
    assert_contains "$OUTPUT" 'found no job'
}

another_member_answers_for_a_stopped_rank_0() {
    prepare
    hang 4 0 --set grace=30
    kill -STOP "$(pid_of 0)" "$(pid_of 1)"
    shows '{"state":"silent","ranks":"0-1","count":2,' --json
    assert_contains "$(jq -r '.operations[0].diagnosis.text' <<<"$OUTPUT")" late
    kill -CONT "$(pid_of 0)" "$(pid_of 1)"
    touch "$SCRATCH/go"
    await_status 0
}

it_shows_each_of_several_jobs() {
    prepare
    mkdir "$SCRATCH/other"
    convene-run -n 2 "$STRAGGLER" 1 "$SCRATCH/other" &
    await_members "$SCRATCH/other" 2
    hang 3 1
    expect_status 0 convene-status --json
    assert_equal "$(jq -sc 'map(.size) | sort' <<<"$OUTPUT")" '[2,3]'
    touch "$SCRATCH/go" "$SCRATCH/other/go"
    wait
}

any_address_will_do_but_only_with_the_key() {
    prepare
    (umask 077 && echo right >"$SCRATCH/key" && echo wrong >"$SCRATCH/wrong")
    hang_by_hand 3 1 CONVENE_KEY_FILE="$SCRATCH/key" CONVENE_JOB=hidden
    shows 'job hidden: 3 members, seen from rank 2' --root "$(address_of 2)" --key-file "$SCRATCH/key"
    CONVENE_ROOT=127.0.0.1:7000 CONVENE_KEY=right shows 'seen from rank 0'
    expect_status 1 convene-status --root 127.0.0.1:7000 --key-file "$SCRATCH/wrong"
    assert_equal "$OUTPUT" 'convene-status: 127.0.0.1:7000: the key differs'
    expect_status 1 convene-status --root 127.0.0.1:7000
    assert_contains "$OUTPUT" 'the job has a key'
    kill -STOP "$(pid_of 0)"
    CONVENE_KEY=right expect_status 1 convene-status --root 127.0.0.1:7000
    assert_contains "$OUTPUT" 'stopped or not calling convene'
    CONVENE_KEY=right shows '1 silent      rank 0' --root "127.0.0.1:7000,$(address_of 1)"
}

a_dead_member_and_an_odd_name_are_shown_as_text() {
    prepare
    mkdir "$SCRATCH/listed"
    hang_by_hand 3 0 CONVENE_STATUS_DIR="$SCRATCH/listed" CONVENE_HOST=$'a"\\%n\xc2\x9b2J\xff'
    kill -KILL "$(pid_of 2)"
    wait "$(pid_of 2)" 2>/dev/null || true
    shows '1 dead        rank 2 (a"\%n?2J?)' --status-dir "$SCRATCH/listed"
    shows '"hosts":"a\"\\%n\u009B2J\uFFFD"' --status-dir "$SCRATCH/listed" --json
}

many_observers_at_once_do_not_hold_the_job_up() {
    prepare
    hang 3 1 --set connections=24
    local i observers=()
    for i in {1..24}; do
        convene-status --json --rank $((i % 3)) >>"$SCRATCH/answers" 2>&1 &
        observers+=($!)
    done
    wait "${observers[@]}" || true
    grep -q '"size":3' "$SCRATCH/answers"
    shows '3 members'
    touch "$SCRATCH/go"
    wait %1
}

watch_goes_on_until_the_job_ends() {
    prepare
    hang 2 1
    convene-status --watch=100ms --json >"$SCRATCH/seen" &
    eventually has_lines "$SCRATCH/seen" 3
    touch "$SCRATCH/go"
    await_status 0
}

mistakes_are_named() {
    prepare
    expect_status 1 convene-status --root 127.0.0.1:7001
    assert_contains "$OUTPUT" 'refused'
    expect_status 2 convene-status --root nowhere
    expect_status 2 convene-status --rank many
    expect_status 2 convene-status --key-file "$SCRATCH/none" --root 127.0.0.1:7001
    assert_contains "$OUTPUT" "$SCRATCH/none"
    expect_status 2 convene-status --frobnicate
    assert_contains "$OUTPUT" '--frobnicate: no such option'
}

run_cases it_finds_a_hung_job_and_leaves_it_unharmed another_member_answers_for_a_stopped_rank_0 \
    it_shows_each_of_several_jobs any_address_will_do_but_only_with_the_key \
    a_dead_member_and_an_odd_name_are_shown_as_text many_observers_at_once_do_not_hold_the_job_up \
    watch_goes_on_until_the_job_ends mistakes_are_named
