# shellcheck shell=bash
# The launcher's tests source this in place of tests/support/tap.sh.
# shellcheck source=tests/support/tap.sh
source tests/support/tap.sh
unset "${!SLURM_@}" "${!LSB_@}" PBS_NODEFILE PE_HOSTFILE
HOST=$(uname -n)
# shellcheck disable=SC2034 # the start of a name that --nodes makes
NODE=${HOST%%.*}

# assert_lines LINE...: $OUTPUT is these lines, in any order.
assert_lines() { assert_equal "$(sort <<<"$OUTPUT")" "$(printf '%s\n' "$@" | sort)"; }

# assert_report TEXT: the launcher said one thing, and it holds TEXT.
assert_report() {
    [[ $(grep -c '^convene-run: ' <<<"$OUTPUT") == 1 ]] || fail "not one message in: $OUTPUT"
    assert_contains "$(grep '^convene-run: ' <<<"$OUTPUT")" "$1"
}

# eventually COMMAND...
eventually() {
    local tries
    for ((tries = 0; tries < 3000; tries++)); do
        "$@" && return
        sleep 0.01
    done
    fail "never true: $*"
}

has_lines() { [[ -e $1 && $(wc -l <"$1") -ge $2 ]]; }
state_of() { sed -n 's/^State:\t\(.\).*/\1/p' "/proc/$1/status" 2>/dev/null; }
parent_of() { sed -n 's/^PPid:\t//p' "/proc/$1/status"; }
is_in_state() { [[ $(state_of "$1") == "$2" ]]; }

# all_gone FILE: no process that it lists lives.
all_gone() {
    local pid
    for pid in $(<"$1"); do [[ $(state_of "$pid") == [RSDT] ]] && return 1; done
    return 0
}

# await_status STATUS: the latest background job ends with this status.
await_status() {
    local status=0
    wait $! 2>/dev/null || status=$?
    assert_equal "$status" "$1"
}

# In this script, a task and two descendants that try to get away write their pids to $0.
# shellcheck disable=SC2016,SC2034
BROOD='trap "" TERM HUP; setsid sleep 300 & echo $! >>"$0"
    (sleep 300 & echo $! >>"$0"); echo $$ >>"$0"'
