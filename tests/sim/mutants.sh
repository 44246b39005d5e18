#!/usr/bin/env bash
# Breaks a scratch copy of the library in each way that mutants.txt lists, and expects the seeded
# schedules to notice. Runs from the top of the tree.
set -euo pipefail

SCHEDULES=${SCHEDULES:-3000}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r Makefile include src tests "$scratch"
cd "$scratch"

build() { make -s -j2 BUILD=build WERROR= CFLAGS='-O1 -w' build/tests/sim/soak; }
soak() { timeout 600 build/tests/sim/soak 1 "$SCHEDULES" 1 >log 2>&1; }

build
soak || {
    cat log
    echo 'the schedules fail without any mutant' >&2
    exit 1
}

missed=0
while read -r name && read -r file && read -r before && read -r after; do
    original=$(<"$file")
    if [[ $original != *"$before"* ]]; then
        echo "STALE   $name: $file lacks: $before"
        missed=$((missed + 1))
        continue
    fi
    printf '%s\n' "${original/"$before"/"$after"}" >"$file"
    build
    if soak; then
        echo "MISSED  $name"
        missed=$((missed + 1))
    else
        echo "caught  $name: $(head -n 1 log | cut -c 1-90)"
    fi
    printf '%s\n' "$original" >"$file"
done < <(grep -v '^#\|^$' tests/sim/mutants.txt)
((missed == 0))
