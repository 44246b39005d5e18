#!/usr/bin/env bash
# Tests host lists and files, the placing of ranks, and hosts behind a stand-in for ssh.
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
    places "$HOST 0-4" --hosts "localhost,$HOST,127.0.0.1,::1,LocalHost"
    places 'a 0-1; b 2' -H a -H A -H b
    places 'n1 0; n3 1' --hosts 'n[1-4],^n[2,4]'
    places 'a 0-1; b 2-3' --hosts a,a,a,b -npernode 2
    places 'a 0-2; b 3-5' --hosts a,b --map-by ppr:3:node
    places 'a 0,2; b 1,3' --hosts a:2,b:2 --map-by node
    places 'a 0-1; b 2' --hosts a:2,b:2 --map-by slot:OVERSUBSCRIBE --ntasks=3
}

programs_share_hosts_or_have_their_own() {
    places 'a 0-1; b 2-3' --hosts a:2,b:2 -n 1 x : -n 3 y
    places 'a 0; b 1' --hosts a,b x : y
    places 'a 0-1,4; b 2-3' -host a:2 x : -n 2 -host b y : -host a z
}

other_schedulers_give_the_hosts() {
    printf 'a\nb\na\nc\n' >"$SCRATCH/pbs"
    PBS_NODEFILE=$SCRATCH/pbs places 'a 0-1; b 2; c 3'
    PBS_NODEFILE=$SCRATCH/pbs places 'a 0-1' -n 2
    PBS_NODEFILE=$SCRATCH/pbs places 'a 0; b 1' -n 2 -N 2
    LSB_MCPU_HOSTS='a 1 b 2 a 1 ' places 'a 0-1; b 2-3'
    printf 'a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,0:0,1\na 1 big.q@a <NULL>\n' >"$SCRATCH/pe"
    PE_HOSTFILE=$SCRATCH/pe places 'a 0-2; b 3'
    PE_HOSTFILE=$SCRATCH/pe places 'c 0' --hosts c
    PE_HOSTFILE=$SCRATCH/none expect_status 2 convene-run true
    assert_report PE_HOSTFILE
    PBS_NODEFILE=$SCRATCH/pbs expect_status 2 convene-run -N 4 true
    assert_report 'the allocation has 3'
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

srun_gets_names_that_old_releases_can_read() {
    printf '#!/bin/sh\necho "$@" >&2; exit 1\n' >"$SCRATCH/srun"
    chmod +x "$SCRATCH/srun"
    PATH=$SCRATCH:$PATH SLURM_JOB_ID=1 SLURM_JOB_NODELIST='n[1-2]-ib' expect_status 125 convene-run true
    assert_contains "$OUTPUT" ' --nodelist=n1-ib,n2-ib '
    assert_report 'cannot start on n[1-2]-ib: srun exited with status 1'
}

hostfiles_in_every_form() {
    local text
    for text in 'a slots=2\nb slots=1\n' 'a:2\nb:1' 'a\na\nb\n' 'a:2,b\n' 'a max_slots=2\nb\n' \
        '# ours\r\n\r\n  a\tSLOTS = 2 max-slots=4 # big\r\nb#small\r\n' '\xef\xbb\xbfa : 2\nb\n' \
        'c slots=0\na slots_max=2\nb count-max=1\n' '^c\na:2\nc:4\nb\n' \
        '// ours\na /* big\nand old */ \na // too\n/**/b\n' 'a 2 all.q@a UNDEFINED\nb 1 q@b\n' \
        'a:2 binding=core\nb cpu=1\n' '\xff\xfea\0:\0002\0\n\0b\0'; do
        printf '%b' "${text//\\0002/\\x002}" >"$SCRATCH/hosts"
        places 'a 0-1; b 2' --hostfile "$SCRATCH/hosts"
    done
    printf 'a slots=1 max_slots=2 user=me\nb\n' >"$SCRATCH/hosts"
    places 'me@a 0,2; b 1,3-5' --hostfile "$SCRATCH/hosts" -n 6
    printf 'a port=2222 slots=2000\na port = 2223\n' >"$SCRATCH/hosts"
    places 'a port=2222 0-1999; a port=2223 2000' -f "$SCRATCH/hosts"
}

bad_hostfiles_are_refused_by_line() {
    local text expected
    while IFS='|' read -r text expected; do
        printf '%b' "$text" >"$SCRATCH/hosts"
        expect_status 2 convene-run --dry-run -n 3 --hostfile "$SCRATCH/hosts"
        assert_report "$expected"
    done <<'END'
a\nb slots=two|hosts:2: 'two' is no number
a:0|names no host that may be used
a:2222|hosts:1: is 2222 a port
a port=70000|hosts:1: '70000' is no port
a slots=1 slots=2|given twice
a\n/* b\nc|hosts:2: this comment has no end
rank 0=a slot=1|hosts:1: this is a rankfile
a^b|hosts:1: '^' can only begin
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
    assert_report "$SCRATCH/none"
}

# Acts like a login: it greets without a newline, changes the folder and empties the environment.
make_ssh() {
    cat >"$SCRATCH/ssh" <<'END'
#!/bin/sh
echo "$*" >>"$0.log"
case $1 in
down) echo "no route to down" >&2; exit 255 ;;
mute) exec sleep 300 ;;
slow) until [ -e "$0.go" ]; do sleep 0.05; done ;;
outer*) [ -z "$FROM" ] || { echo "Permission denied" >&2; exit 255; } ;;
stuck*) [ -z "$FROM" ] || exec sleep 300 ;;
busy*) mkdir "$0.$1" 2>/dev/null && { echo "kex_exchange_identification: closed" >&2; exit 255; } ;;
tapped) tee "$0.tap" | sh -c "$2"; exit ;;
big) set -- "$1" "HWLOC_SYNTHETIC='package:3 core:2 pu:1' $2" ;;
small) set -- "$1" "HWLOC_SYNTHETIC='package:1 core:2 pu:1' $2" ;;
esac
[ -n "$QUIET" ] || printf 'Welcome'
cd / && exec env -i HOME=/remote FROM="$FROM/$1" QUIET="$QUIET" sh -c "$2"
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

# This script for a task prints its host, and the logins that led to its daemon.
ROUTE='echo $CONVENE_HOST $FROM'

many_hosts_are_reached_through_each_other() {
    make_ssh
    QUIET=1 expect_status 0 "${RUN[@]}" --ssh-fanout 2 --hosts 'h[1-4],localhost,h[5-7]' sh -c \
        "$ROUTE"' $(cat) $("$0")' "$BUILD/tests/launch/member" <<<typed
    assert_lines 'h1 /h1 typed 0 of 8' 'h2 /h1/h2 1 of 8' 'h3 /h1/h3 2 of 8' 'h4 /h4 3 of 8' \
        "$HOST 4 of 8" 'h5 /h4/h5 5 of 8' 'h6 /h4/h6 6 of 8' 'h7 /h4/h6/h7 7 of 8'
}

the_launcher_reaches_what_a_host_cannot() {
    make_ssh
    export QUIET=1
    expect_status 0 "${RUN[@]}" --ssh-fanout 1 --hosts a,b,outer,c sh -c "$ROUTE"
    assert_lines 'a /a' 'b /a/b' 'outer /outer' 'c /c'
    expect_status 125 "${RUN[@]}" --ssh-fanout 1 --hosts a,down,b true
    assert_lines 'no route to down' 'convene-run: cannot start on down: ssh exited with status 255'
    expect_status 0 "${RUN[@]}" --ssh-fanout 1 --start-timeout 6 --hosts a,stuck sh -c "$ROUTE"
    assert_lines 'a /a' 'stuck /stuck'
}

a_lost_relay_ends_the_job() {
    make_ssh
    "${RUN[@]}" --ssh-fanout 1 --hosts a,b,c --kill-after 0 sh -c \
        '[ $CONVENE_HOST = b ] && echo $PPID >"$0.daemon";'"$BROOD; wait" "$SCRATCH/notes" \
        >"$SCRATCH/out" 2>&1 &
    eventually has_lines "$SCRATCH/notes" 9
    kill -KILL "$(parent_of "$(parent_of "$(<"$SCRATCH/notes.daemon")")")"
    await_status 125
    eventually all_gone "$SCRATCH/notes"
    OUTPUT=$(<"$SCRATCH/out")
    assert_report 'lost b: ssh was killed by signal 9'
}

logins_that_were_turned_away_are_tried_again() {
    make_ssh
    QUIET=1 expect_status 0 "${RUN[@]}" --hosts 'busy[1-12]' printenv CONVENE_HOST
    assert_lines busy{1..12}
}

no_key_reaches_a_host_in_clear() {
    make_ssh
    local option
    for option in --label --set=key=chosen-by-hand -env=CONVENE_KEY=chosen-by-hand; do
        expect_status 0 "${RUN[@]}" "$option" --hosts tapped sh -c 'echo $CONVENE_KEY >"$0"' \
            "$SCRATCH/key"
        [[ $option == --label || $(<"$SCRATCH/key") == chosen-by-hand ]] || fail "another key"
        grep -aq CONVENE_JOB "$SCRATCH/ssh.tap"
        assert_equal "$(grep -acFf "$SCRATCH/key" "$SCRATCH/ssh.tap")" 0
    done
}

each_host_is_asked_for_its_sockets() {
    make_ssh
    export QUIET=1
    places 'big 0-5; small 6-7' "${RUN[@]:1}" --hosts big,small --map-by ppr:2:socket
}

a_slow_launch_shows_what_it_waits_for() {
    need script
    make_ssh
    TERM=xterm script -qfec "${RUN[*]} --hosts a,slow true" /dev/null >"$SCRATCH/out" &
    eventually grep -aq '1 of 2 nodes are up; waiting for slow' "$SCRATCH/out"
    touch "$SCRATCH/ssh.go"
    await_status 0
    [[ $(sed -n 's/.*waiting for slow.*\x1b8//p' "$SCRATCH/out") == $'\e[J'* ]] || fail "not erased"
}

a_host_that_cannot_be_reached() {
    make_ssh
    expect_status 125 "${RUN[@]}" --hosts a,down touch "$SCRATCH/ran"
    assert_report "cannot start on down: ssh exited with status 255"
    assert_contains "$OUTPUT" "no route to down"
    expect_status 125 "${RUN[@]}" --hosts mute --start-timeout 100ms touch "$SCRATCH/ran"
    assert_report "cannot start on mute: no answer within 0.1 s"
    [[ ! -e $SCRATCH/ran ]] || fail "a task was started"
}

run_cases ranks_are_placed programs_share_hosts_or_have_their_own an_allocation_is_used \
    srun_gets_names_that_old_releases_can_read \
    other_schedulers_give_the_hosts hostfiles_in_every_form bad_hostfiles_are_refused_by_line \
    remote_tasks_get_arguments_environment_and_folder input_reaches_a_remote_rank_0 \
    many_hosts_are_reached_through_each_other the_launcher_reaches_what_a_host_cannot \
    a_lost_relay_ends_the_job logins_that_were_turned_away_are_tried_again \
    no_key_reaches_a_host_in_clear each_host_is_asked_for_its_sockets \
    a_slow_launch_shows_what_it_waits_for a_host_that_cannot_be_reached
