#!/usr/bin/env bash
# Runs convene-run over ssh. The test has its own network, where two more namespaces are hosts with
# an sshd each. The hosts' names are aliases that only the client's configuration knows.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/launch/mpi_cases.sh
source tests/launch/mpi_cases.sh

if [[ $$ != 1 ]]; then
    if command -v sshd >/dev/null && unshare --net true 2>/dev/null; then
        exec unshare --net --mount --pid --mount-proc --kill-child "$0"
    fi
    echo "ok - ssh # SKIP needs root and sshd"
    exit
fi

LAB=/run/ssh-lab
mount -t tmpfs -o mode=755 lab /run
mkdir /run/sshd $LAB
ssh-keygen -q -t ed25519 -N '' -f $LAB/host
ssh-keygen -q -t ed25519 -N '' -f $LAB/user
echo "lab $(<$LAB/host.pub)" >$LAB/known_hosts
ip link set lo up
ip link add name hub type bridge
ip address add 10.78.0.254/24 dev hub
ip link set hub up
for i in 1 2; do
    ip netns add h$i
    ip link add name port$i type veth peer name eth0 netns h$i
    ip link set port$i master hub up
    ip -n h$i address add 10.78.0.$i/24 dev eth0
    ip -n h$i link set eth0 up
    ip -n h$i link set lo up
    ip netns exec h$i unshare --uts sh -c 'hostname "$0" && mount -t tmpfs lab /dev/shm && exec "$@"' \
        host$i "$(command -v sshd)" -f /dev/null -h $LAB/host -E $LAB/log -o PidFile=$LAB/pid$i \
        -o AuthorizedKeysFile=$LAB/user.pub -o StrictModes=no -o PasswordAuthentication=no -o UsePAM=yes \
        -o SetEnv=HOME=$LAB -p 22 -p 2222 -o MaxStartups=10
    printf 'Host h%d\nHostName 10.78.0.%d\n' $i $i >>$LAB/config
    eventually test -s $LAB/pid$i
done
printf '%s\n' 'Host many*' 'HostName 10.78.0.1' 'Host closed' 'HostName 10.78.0.1' 'Port 23' 'Host *' "IdentityFile $LAB/user" \
    'HostKeyAlias lab' "UserKnownHostsFile $LAB/known_hosts" 'BatchMode yes' >>$LAB/config
RUN+=(--ssh "ssh -F $LAB/config")

tasks_run_on_their_hosts() {
    printf 'h1 slots=2\nh2:1\n' >"$SCRATCH/hosts"
    local word=$'a  b \'c\' "$HOME" `id` \\'
    expect_status 0 "${RUN[@]}" --hostfile "$SCRATCH/hosts" sh -c \
        'printf "%s\n" "$(uname -n) $(pwd) $1 $(cat)"; "$0"' "$BUILD/tests/launch/member" "$word" <<<typed
    assert_lines "host1 $PWD $word typed" "host"{1,2}" $PWD $word " {0..2}' of 3'
}

the_key_is_on_no_command_line() {
    expect_status 0 "${RUN[@]}" --hosts h1,h2 bash -c 'for file in /proc/[0-9]*/cmdline; do
        all+=$(tr "\0" " " 2>/dev/null <$file); done; [[ $all == *--daemon* && $all != *$CONVENE_KEY* ]]'
}

this_host_may_be_the_first() {
    expect_status 0 "${RUN[@]}" --hosts localhost,h2 "$BUILD/tests/launch/member"
    assert_lines {0,1}' of 2'
}

both_mpis_span_hosts() {
    for MPICC in mpicc.mpich mpicc.openmpi; do
        build_mpi_check
        expect_status 0 "${RUN[@]}" --hosts h1:2,h2 "$PROGRAM"
        assert_lines {0,1}' of 3 with 2' '2 of 3 with 1'
    done
}

nothing_outlives_the_launcher() {
    local signal
    for signal in 2 9; do
        "${RUN[@]}" --hosts h1,h2 --kill-after 0 sh -c "$BROOD; wait" "$SCRATCH/$signal" &
        eventually has_lines "$SCRATCH/$signal" 6
        kill -$signal $!
        await_status $((128 + signal))
        eventually all_gone "$SCRATCH/$signal"
    done
}

a_hostfile_may_give_a_port() {
    echo 'closed port=2222' >"$SCRATCH/hosts"
    expect_status 0 "${RUN[@]}" -f "$SCRATCH/hosts" uname -n
    assert_lines host1
}

more_logins_than_a_server_takes_at_once() {
    expect_status 0 "${RUN[@]}" --hosts 'many[1-30]' --mpi none printenv CONVENE_HOST
    assert_lines many{1..30}
    grep -q MaxStartups $LAB/log
}

one_host_logs_in_to_the_next() {
    expect_status 0 "${RUN[@]}" --hosts h1,h2 --ssh-fanout 1 sh -c \
        'echo "$(uname -n) ${SSH_CLIENT%% *} $("$0")"' "$BUILD/tests/launch/member"
    assert_lines 'host1 10.78.0.254 0 of 2' 'host2 10.78.0.1 1 of 2'
}

a_firewall_may_open_only_a_range() {
    need nft
    local host
    for host in h1 h2; do
        ip netns exec $host nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }
            add rule inet wall in iifname eth0 ct state new tcp dport != { 22, 7000-7019 } reject'
    done
    trap 'ip netns exec h1 nft flush ruleset; ip netns exec h2 nft flush ruleset' EXIT
    local run=("${RUN[@]}" --hosts 'h1:2,h2:2')
    expect_status 1 "${run[@]}" --set timeout=300ms --set grace=100ms --grace 0 "$BUILD/tests/launch/member"
    expect_status 0 "${run[@]}" --set ports=7000-7019 "$BUILD/tests/launch/member"
    assert_lines {0..3}' of 4'
    for MPICC in mpicc.mpich mpicc.openmpi; do
        build_mpi_check
        expect_status 0 "${run[@]}" --set ports=7000-7019 "$PROGRAM"
        assert_lines {0..3}' of 4 with 2'
    done
}

# The other user knows all settings but the key, and connects before the job's own rank 1.
another_user_is_not_admitted() {
    local other=(setpriv --reuid 65534 --regid 65534 --clear-groups) root job folder key
    cp "$BUILD/tests/launch/member" "$SCRATCH"
    chmod 755 "$SCRATCH"
    "${RUN[@]}" -n 2 --nodes 2 --set ports=7000-7009 sh -c '
        [ $CONVENE_RANK = 0 ] && echo $CONVENE_ROOT $CONVENE_JOB $PMIX_SERVER_TMPDIR >"$0/place"
        until [ $CONVENE_RANK = 0 -o -e "$0/go" ]; do sleep 0.05; done; exec "$0/member"' "$SCRATCH" \
        >"$SCRATCH/out" 2>&1 &
    eventually has_lines "$SCRATCH/place" 1
    read -r root job folder <"$SCRATCH/place"
    eventually eval '[[ $(ss -Hltn "sport >= 7000 and sport <= 7009" | wc -l) == 3 ]]'
    for root in $(ss -Hltn 'sport >= 7000 and sport <= 7009' | awk '{ sub(/.*:/, "", $4); print $4 }'); do
        for key in none guessed; do
            for job in "${job%-nodes}" "${job%-nodes}-nodes"; do
                expect_status 1 "${other[@]}" env CONVENE_RANK=1 CONVENE_SIZE=2 CONVENE_KEY=$key \
                    CONVENE_ROOT="127.0.0.1:$root" CONVENE_JOB="$job" CONVENE_TIMEOUT=2s "$SCRATCH/member"
                [[ $OUTPUT =~ key|job\ name ]] || fail "not refused: $OUTPUT"
            done
        done
    done
    expect_status 2 "${other[@]}" ls "$folder"
    touch "$SCRATCH/go"
    await_status 0
    OUTPUT=$(<"$SCRATCH/out")
    assert_lines {0,1}' of 2'
}

failures_name_the_host() {
    expect_status 4 "${RUN[@]}" --hosts h1,h2 sh -c 'exit $((4 * CONVENE_RANK))'
    assert_report "rank 1 on h2 exited with status 4"
    expect_status 125 "${RUN[@]}" --hosts h2,closed true
    assert_report "cannot start on closed"
}

run_cases tasks_run_on_their_hosts the_key_is_on_no_command_line this_host_may_be_the_first \
    both_mpis_span_hosts nothing_outlives_the_launcher a_hostfile_may_give_a_port \
    more_logins_than_a_server_takes_at_once one_host_logs_in_to_the_next \
    a_firewall_may_open_only_a_range another_user_is_not_admitted failures_name_the_host
