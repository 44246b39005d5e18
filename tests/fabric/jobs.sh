# shellcheck shell=bash
# These functions run jobs of real processes over libfabric, for the quick tests and the lab's.
source tests/support/tap.sh

MEMBER=$BUILD/tests/fabric/member

need_module() { [[ -e $BUILD/lib/convene/convene-ofi.so ]] || skip 'no libfabric'; }

# job STATUS MEMBERS 'KEY=VALUE...' STEP...: the steps are those of member.c.
job() {
    local setting options=(--set transport=ofi --set interface=lo)
    for setting in $3; do options+=(--set "$setting"); done
    expect_status "$1" convene-run -n "$2" "${options[@]}" "$MEMBER" "${@:4}"
}

# whole_job PROVIDER [STEP...]: those steps follow the large blocks.
whole_job() {
    job 0 4 "provider=$1" collectives large "${@:2}" death
    assert_contains "$OUTPUT" "provider $1 on "
    assert_equal "$(grep -c '^allgather.*rank 3.* dead' <<<"$OUTPUT")" 3
}

conforms() { CASE='*' expect_status 0 "$BUILD/tests/fabric/conformance_test" "$1"; }
