#!/usr/bin/env bash
# Checks that convene-bench does what its manual page says.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh
set -o pipefail

bench() { convene-run -n "$1" convene-bench "${@:2}"; }

every_operation_gives_a_row_for_each_size() {
    local name
    for name in bcast gather scatter allgather uneven allreduce alltoall bcast_into allgather_into \
        allreduce_into pingpong fence call; do
        bench 3 "$name" --sizes 0,5,100K --iterations 4 --format csv >"$SCRATCH/out"
        assert_equal "$(cut -d, -f1-4 "$SCRATCH/out" | xargs)" \
            "operation,members,bytes,iterations $name,3,0,4 $name,3,5,4 $name,3,102400,4"
        awk -F, 'NR > 1 && !(0 < $8 && $8 <= $5 && $5 <= $6 && $6 <= $9) { exit 1 }' "$SCRATCH/out"
    done
}

a_barrier_has_one_row_and_finds_its_own_count() {
    expect_status 0 bench 2 barrier --seconds 0.01
    assert_contains "$OUTPUT" 'barrier, 2 members, times in microseconds'
    assert_equal "$(awk 'NR > 2 { print $1, ($2 >= 10) }' <<<"$OUTPUT")" '0 1'
}

json_has_this_shape() {
    local row='{"bytes":N,"iterations":N,"median_us":N,"pN_us":N,"mean_us":N,"min_us":N,"max_us":N}'
    expect_status 0 bench 2 allgather --sizes 1,1m --iterations 2 --format json
    assert_equal "$(tr -d ' \n' <<<"$OUTPUT" | sed -E 's/[0-9][0-9.]*/N/g')" \
        "{\"version\":\"N\",\"operation\":\"allgather\",\"members\":N,\"results\":[$row,$row]}"
}

it_runs_alone_without_a_launcher() {
    expect_status 0 convene-bench uneven --iterations 1 --set size=1
    assert_contains "$OUTPUT" 'uneven, 1 member,'
}

settings_reach_the_library() {
    expect_status 1 convene-bench barrier --set size=2 --set rank=0 --set root=127.0.0.1:0 \
        --set timeout=100ms
    assert_contains "$OUTPUT" 'rank 1'
}

refuses() {
    expect_status 2 convene-bench "${@:2}"
    assert_contains "$OUTPUT" "$1"
}

wrong_arguments_are_refused_by_name() {
    local sizes
    refuses 'name an operation'
    refuses 'unknown operation reduce' reduce
    refuses 'unexpected argument bcast' barrier bcast
    refuses 'unknown option --fast' barrier --fast
    refuses 'unknown option -x' barrier -xy
    refuses 'a value must follow --sizes' bcast --sizes
    for sizes in '' '1,' 1x 1kk -1 2g 99999999999999999999999 "$(seq -s, 65)"; do
        refuses --sizes bcast --sizes "$sizes"
    done
    refuses 'not xml' bcast --format xml
    refuses 'not nan' bcast --seconds nan
    refuses 'not 0' bcast --iterations 0
    refuses KEY=VALUE bcast --set encrypt
    refuses colour bcast --set colour=red
}

a_full_disk_is_an_error() {
    expect_status 1 bash -c 'convene-bench barrier --iterations 1 --set size=1 >/dev/full'
    assert_contains "$OUTPUT" 'cannot write'
}

run_cases every_operation_gives_a_row_for_each_size a_barrier_has_one_row_and_finds_its_own_count \
    json_has_this_shape it_runs_alone_without_a_launcher settings_reach_the_library \
    wrong_arguments_are_refused_by_name a_full_disk_is_an_error
