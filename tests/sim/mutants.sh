#!/usr/bin/env bash
# usage: tests/sim/mutants.sh [PATTERN]
# Breaks a scratch copy of the library in each way that mutants.txt lists, or in those whose names
# match, and expects a test to notice. Runs from the top of the tree, and speaks TAP.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r Makefile include src tests "$scratch"
cd "$scratch"

build() { MAKEFLAGS='' make -s -j2 BUILD=build SANITIZE= WERROR= CFLAGS='-O0 -w' "build/tests/$1"; }

# Stops at the first case that fails, and leaves the output so far in `log`.
passes() {
    local status=0
    CMOCKA_TEST_ABORT=1 timeout 300 "build/tests/$1" </dev/null >log 2>&1 || status=$?
    ((status != 124)) || echo "# $1 never ends" >log
    return $status
} 2>/dev/null

declare -A is_sound=()
missed=0
while read -r name && read -r test && read -r file && read -r before && read -r after; do
    [[ $name =~ ${1-.} ]] || continue
    if [[ ! -v is_sound[$test] ]]; then
        build "$test"
        passes "$test" || { cat log && echo "not ok - $test fails without a mutant" && exit 1; }
        is_sound[$test]=1
    fi
    original=$(<"$file")
    printf '%s\n' "${original/"$before"/"$after"}" >"$file"
    if [[ $original != *"$before"* ]]; then
        echo "not ok - $name: $file lacks: $before"
        missed=1
    elif ! build "$test" || passes "$test"; then
        echo "not ok - $name: it does not build, or $test misses it"
        missed=1
    else
        echo "ok - $name"
        grep -aE -m 1 'moves break|^seed|Assertion|never ends' log | cut -c 1-160 | sed 's/^[# ]*/# /' || true
    fi
    printf '%s\n' "$original" >"$file"
done < <(grep -v '^#\|^$' tests/sim/mutants.txt)
exit $missed
