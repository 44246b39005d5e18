#!/usr/bin/env bash
# Checks what the tasks of convene-run get on one machine, and what becomes of their output.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh
MEMBER=$BUILD/tests/launch/member

tasks_form_a_world() {
    expect_status 0 convene-run -n 3 "$MEMBER"
    assert_lines {0..2}' of 3'
    expect_status 0 convene-run -n 4 --nodes 3 sh -c '"$0" && "$0"' "$MEMBER"
    assert_lines {0..3}' of 4' {0..3}' of 4'
}

tasks_learn_their_place() {
    expect_status 0 convene-run -n 3 --nodes 2 sh -c \
        'echo $CONVENE_RANK/$CONVENE_SIZE $CONVENE_LOCAL_RANK/$CONVENE_LOCAL_SIZE $CONVENE_HOST'
    assert_lines "0/3 0/2 $NODE-0" "1/3 1/2 $NODE-0" "2/3 0/1 $NODE-1"
}

arguments_arrive_unchanged() {
    local words=('' 'a b' "it's" '"q"' '$HOME' '`id`' '*' $'x\ny' '%s%n' -n --help $'\xff')
    expect_status 0 convene-run printf '<%s>' "${words[@]}"
    assert_equal "$OUTPUT" "$(printf '<%s>' "${words[@]}")"
}

settings_variables_and_folder() {
    expect_status 0 env KEPT=yes CONVENE_PEERS=stale:1 PMI_PORT=stale PMIX_ID=stale convene-run \
        --set fanout=4 -x 'NEW=a b' -C "$SCRATCH" sh -c \
        'echo "$CONVENE_FANOUT,$NEW,$KEPT,$CONVENE_PEERS$PMI_PORT$PMIX_ID$HWLOC_SYNTHETIC,$PWD"'
    assert_equal "$OUTPUT" "4,a b,yes,,$SCRATCH"
}

each_job_has_a_key_of_its_own() {
    local first second
    first=$(CONVENE_KEY=old convene-run -n 2 printenv CONVENE_KEY | uniq)
    second=$(convene-run printenv CONVENE_KEY)
    [[ $first =~ ^[0-9a-f]{64}$ && $first != "$second" ]] || fail "keys: $first $second"
}

tasks_inherit_no_stray_descriptor_or_signal_mask() {
    local own
    own=$(ls /proc/self/fd)
    expect_status 0 convene-run -n 2 --nodes 2 bash -c 'exec ls /proc/self/fd {PMI_FD}>&-'
    assert_lines "$own" "$own"
    expect_status 0 convene-run grep SigBlk /proc/self/status
    assert_contains "$OUTPUT" 0000000000000000
}

lines_stay_whole() {
    convene-run -n 4 --nodes 2 bash -c 'printf -v piece "%0500d" 0; piece=${piece//0/$CONVENE_RANK}
        for line in {1..5}; do for i in {1..300}; do printf $piece; done; echo; done' |
        cat >"$SCRATCH/out"
    assert_equal "$(grep -cxE '0+|1+|2+|3+' "$SCRATCH/out") $(wc -lc <"$SCRATCH/out" | xargs)" \
        "20 20 $((20 * 150001))"
}

labels_and_streams() {
    convene-run -n 2 --label sh -c 'echo a; echo; echo b >&2; printf end' \
        >"$SCRATCH/out" 2>"$SCRATCH/err"
    OUTPUT=$(<"$SCRATCH/out")
    assert_lines {0,1}': a' {0,1}': ' {0,1}': end'
    OUTPUT=$(<"$SCRATCH/err")
    assert_lines {0,1}': b'
}

a_line_that_redraws_is_shown_before_its_end() {
    convene-run -n 2 sh -c '[ $CONVENE_RANK = 0 ] || exit 0; printf "10%%\r20%%"
        until [ -e "$0" ]; do sleep 0.05; done; echo' "$SCRATCH/seen" >"$SCRATCH/out" &
    eventually grep -q 20% "$SCRATCH/out"
    touch "$SCRATCH/seen"
    await_status 0
    assert_equal "$(<"$SCRATCH/out")" $'10%\r20%'
}

input_goes_to_rank_0_and_bytes_stay_bytes() {
    head -c 6000000 /dev/urandom >"$SCRATCH/in"
    convene-run -n 3 --nodes 2 sh -c '[ $CONVENE_RANK = 0 ] && exec cat; ! read -r line' \
        <"$SCRATCH/in" >"$SCRATCH/out"
    cmp "$SCRATCH/in" "$SCRATCH/out"
    assert_equal "$(printf 'a\nb\n' | { convene-run true && cat; })" $'a\nb'
    convene-run -n 2 cat <&-
}

a_terminal_is_passed_on() {
    need script
    mkfifo "$SCRATCH/keys"
    script -qec "convene-run -n 2 sh -c 'test -t 1 && test \$CONVENE_RANK = 0 || exit 0
        printf name?; read x; echo got \$x; sleep 300'" /dev/null <"$SCRATCH/keys" >"$SCRATCH/out" &
    exec 3>"$SCRATCH/keys"
    eventually grep -q 'name?' "$SCRATCH/out"
    echo me >&3
    eventually grep -q 'got me' "$SCRATCH/out"
    printf '\003' >&3
    await_status 130
}

output_that_cannot_be_written_ends_the_job() {
    convene-run -n 2 yes 2>"$SCRATCH/err" | head -n 1 >/dev/null
    assert_equal "${PIPESTATUS[0]}$(<"$SCRATCH/err")" 141
    expect_status 125 sh -c 'convene-run echo lost >/dev/full'
    assert_report "cannot write the tasks' output: No space left"
}

more_tasks_than_the_soft_limit_has_descriptors() {
    ulimit -Sn 40
    expect_status 0 convene-run -n 20 sh -c 'ulimit -n; test "$PMI_FD" -lt 40'
    assert_equal "$(uniq -c <<<"$OUTPUT" | xargs)" '20 40'
}

mistakes_are_named() {
    local words expected
    while IFS='|' read -r words expected; do
        # shellcheck disable=SC2086
        expect_status 2 convene-run $words
        assert_report "$expected"
    done <<'END'
-n 0 true|-n takes a number from 1
-n 2x true|not '2x'
-n|-n needs a value
-n 2|no program
--frobnicate true|unknown option --frobnicate
-d true|unknown option -d
--time 1 true|unknown option --time
-nolocal true|unknown option -nolocal
--label=yes true|--label takes no value
-genv NAME|-genv needs a name and a value
true :|no program was given after ':'
--bind-to board7 true|not 'board7'
--map-by ppr:2 true|not 'ppr:2'
--map-by socket:span true|'span' is not supported
--outfile-pattern out.%j true|'%j' is unknown
--set ports=9-8 true|ports
-n 2 --nodes 3 true|3 nodes need at least as many tasks
--nodes 2 --hosts a true|exclude each other
--mpi pmi3 true|not 'pmi3'
--set colour=red true|colour
--set fanout=x true|fanout
--set rank=1 true|use -n
--set fanout true|KEY=VALUE
--grace soon true|not 'soon'
-x NO_SUCH_VARIABLE true|no such variable
END
}

run_cases tasks_form_a_world tasks_learn_their_place arguments_arrive_unchanged \
    settings_variables_and_folder each_job_has_a_key_of_its_own \
    tasks_inherit_no_stray_descriptor_or_signal_mask lines_stay_whole labels_and_streams \
    a_line_that_redraws_is_shown_before_its_end \
    input_goes_to_rank_0_and_bytes_stay_bytes a_terminal_is_passed_on \
    output_that_cannot_be_written_ends_the_job more_tasks_than_the_soft_limit_has_descriptors \
    mistakes_are_named
