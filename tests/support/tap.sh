# shellcheck shell=bash
# A shell test runs from the top of the tree. It sources this, defines a function for each
# case, and ends with `run_cases FUNCTION...`. A case fails at its first failing command.

BUILD=$(realpath "${BUILD:-build}")
PATH=$BUILD/bin:$PATH:/usr/sbin:/sbin

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*" >"$SCRATCH/.skip"
    exit 77
}

need() {
    local tool
    for tool in "$@"; do command -v "$tool" >/dev/null || skip "$tool is not installed"; done
}

assert_equal() { [[ $1 == "$2" ]] || fail "expected '$2', got '$1'"; }
assert_contains() { [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"; }

# expect_status STATUS COMMAND...: leaves what the command printed in $OUTPUT.
expect_status() {
    local status=0
    OUTPUT=$("${@:2}" 2>&1) || status=$?
    ((status == $1)) || fail "expected status $1, got $status, from ${*:2}: $OUTPUT"
}

# Each case gets a subshell and an empty folder, $SCRATCH. CASE=name runs only that one.
run_cases() {
    local name failed=0
    for name in "$@"; do
        [[ ${CASE:-$name} == "$name" ]] || continue
        SCRATCH=$(mktemp -d)
        (
            set -e
            "$name"
        )
        case $? in
        0) echo "ok - $name" ;;
        77) echo "ok - $name # SKIP $(cat "$SCRATCH/.skip")" ;;
        *) echo "not ok - $name" && failed=1 ;;
        esac
        rm -rf "$SCRATCH"
    done
    return $failed
}
