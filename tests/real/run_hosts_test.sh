#!/usr/bin/env bash
# Host lists and files, the placing of ranks, and hosts behind a stand-in for ssh.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh

# places EXPECTED OPTION...
places() {
    expect_status 0 convene-run --dry-run "${@:2}"
    assert_equal "${OUTPUT//$'\n'/; }" "$1"
}

ranks_are_placed() {
    places 'a 0; b 1' --hosts a,b
    places 'a 0-2; b 3-4' --hosts a,b -n 5
    places 'a 0-1; b 2' --hosts a,a,b
    places 'a 0' --hosts a,b -n 1
    places 'a 0-1; b 2' --hosts a:2,b:4,c -n 3
    places 'a 0-1,3-4; b 2' --hosts a:2,b -n 5
    places 'n08 0-1; n09 2-3; n10 4-5' -host 'n[08-10]:2' -np 6
    places 'a 0-2; b 3-5' --hosts a:1,b -ppn 3
    places 'a 0,2,4; b 1,3' --hosts a,b -n 5 --cyclic
    places 'a 0,2-3; b 1' --hosts a:3,b:1 --cyclic
    places 'me@fd00::1 0-1; 10.0.0.1 2' --hosts 'me@[fd00::1]:2,10.0.0.1'
    places "$HOST 0-1" --hosts "localhost,$HOST"
}

an_allocation_is_used() {
    export SLURM_JOB_ID=1 SLURM_JOB_NODELIST='n[1-3]' SLURM_TASKS_PER_NODE='2(x2),1'
    places 'n1 0-1; n2 2-3; n3 4'
    places 'n1 0; n2 1; n3 2' -n 3
    places 'n1 0-1; n2 2-3' -N 2
    places 'n1 0; n2 1' -N 2 -n 2
    places "$HOST 0-1" --hosts localhost -n 2
    SLURM_TASKS_PER_NODE='2(x9)' places 'n1 0; n2 1; n3 2'
}

hostfiles_in_every_form() {
    local text
    for text in 'a slots=2\nb slots=1\n' 'a:2\nb:1' 'a\na\nb\n' 'a:2,b\n' 'a max_slots=2\nb\n' \
        '# ours\r\n\r\n  a\tSLOTS = 2 max-slots=4 # big\r\nb#small\r\n' '\xef\xbb\xbfa : 2\nb\n' \
        'a:2 binding=core\nb cpu=1\n' '\xff\xfea\0:\0002\0\n\0b\0'; do
        printf '%b' "${text//\\0002/\\x002}" >"$SCRATCH/hosts"
        places 'a 0-1; b 2' --hostfile "$SCRATCH/hosts"
    done
    printf 'a slots=1 max_slots=2 user=me\nb\n' >"$SCRATCH/hosts"
    places 'me@a 0,2; b 1,3-5' --hostfile "$SCRATCH/hosts" -n 6
}

bad_hostfiles_are_refused_by_line() {
    local text expected
    while IFS='|' read -r text expected; do
        printf '%b' "$text" >"$SCRATCH/hosts"
        expect_status 2 convene-run --dry-run -n 3 --hostfile "$SCRATCH/hosts"
        assert_verdict "$expected"
    done <<'END'
a\nb slots=two|hosts:2: 'two' is no number
a:0|names no host that may be used
a 4|hosts:1: '4' is unexpected
a slot=4|hosts:1: 'slot' is unknown
a:2 slots=3|given twice
a slots=3 max_slots=2|more slots than max_slots
a max_slots=2|allow 2 tasks, not 3
-oProxyCommand|hosts:1:
a user=-l|no user name
a$b|hosts:1:
@other|hosts:1:
# nothing|names no host
END
    expect_status 2 convene-run --hostfile "$SCRATCH/none" true
    assert_verdict "$SCRATCH/none"
}

# Like a login on another host: a greeting without a newline, another folder, an empty environment.
make_ssh() {
    cat >"$SCRATCH/ssh" <<'END'
#!/bin/sh
echo "$*" >>"$0.log"
case $1 in
down) echo "no route to down" >&2; exit 255 ;;
mute) exec sleep 300 ;;
esac
printf 'Welcome'
cd / && exec env -i HOME=/remote sh -c "$2"
END
    chmod +x "$SCRATCH/ssh"
    RUN=(convene-run --ssh "$SCRATCH/ssh" --root-host 127.0.0.1)
}

remote_tasks_get_arguments_environment_and_folder() {
    make_ssh
    cp "$BUILD/bin/convene-run" "$SCRATCH/it's \$here"
    cd "$SCRATCH"
    expect_status 0 env NOTE='x y' "${RUN[@]}" --remote-program "$SCRATCH/it's \$here" --hosts a,b \
        sh -c 'echo "$CONVENE_HOST,$1,$NOTE,$HOME,$(pwd)"; grep -c $CONVENE_KEY ssh.log; "$0"' \
        "$BUILD/tests/launch/member" "'\$(a b)\""
    assert_lines {a,b}",'\$(a b)\",x y,/remote,$SCRATCH" {0,1}' of 2' 0 0 Welcome Welcome
}

input_reaches_a_remote_rank_0() {
    make_ssh
    head -c 1000000 /dev/urandom >"$SCRATCH/in"
    "${RUN[@]}" --hosts a,b cat <"$SCRATCH/in" >"$SCRATCH/out" 2>/dev/null
    cmp "$SCRATCH/in" "$SCRATCH/out"
    yes | "${RUN[@]}" --hosts a head -n 1 2>/dev/null | cmp - <(echo y)
}

a_host_that_cannot_be_reached() {
    make_ssh
    expect_status 125 "${RUN[@]}" --hosts a,down touch "$SCRATCH/ran"
    assert_verdict "cannot start on down: ssh exited with status 255"
    assert_contains "$OUTPUT" "no route to down"
    expect_status 125 "${RUN[@]}" --hosts mute --start-timeout 100ms touch "$SCRATCH/ran"
    assert_verdict "cannot start on mute: no answer within 0.1 s"
    [[ ! -e $SCRATCH/ran ]] || fail "a task was started"
}

run_cases ranks_are_placed an_allocation_is_used hostfiles_in_every_form \
    bad_hostfiles_are_refused_by_line remote_tasks_get_arguments_environment_and_folder \
    input_reaches_a_remote_rank_0 a_host_that_cannot_be_reached
