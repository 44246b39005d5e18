#!/usr/bin/env bash
# Tests the command line and the output of convene-sim.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

reports_the_cost_and_the_culprit() {
    expect_status 0 convene-sim allgather --members 12 --size 1k
    assert_contains "$OUTPUT" 'simulated time'
    assert_contains "$OUTPUT" 'ok: 12 right results, 0 right reports'
    expect_status 0 convene-sim barrier --members 12 --fault crash:5
    assert_contains "$OUTPUT" 'rank 5 (node5) dead'
    assert_contains "$OUTPUT" 'ok: 0 right results, 11 right reports'
}

the_same_seed_gives_the_same_bytes() {
    local run
    for run in 7a 7b 8a; do
        convene-sim allgather shrink barrier -n 12 --seed "${run%?}" --sim jitter=1ms -v \
            --fault crash:3:at=50us --trace "$SCRATCH/$run.json" >"$SCRATCH/$run.txt" 2>&1
    done
    cmp "$SCRATCH"/7[ab].json
    cmp "$SCRATCH"/7[ab].txt
    if cmp -s "$SCRATCH"/[78]a.json; then fail 'another seed gave the same run'; fi
}

the_trace_and_the_report_are_json() {
    need jq
    convene-sim barrier -n 5 --fault late:2 --format json --trace "$SCRATCH/trace" >"$SCRATCH/report"
    assert_equal "$(jq -c '[.members, .failed, .reports[0].members]' "$SCRATCH/report")" '[5,4,4]'
    assert_equal "$(jq -c '[.traceEvents[].ph] | unique' "$SCRATCH/trace")" \
        '["M","X","b","e","f","i","s"]'
    assert_equal "$(jq '[.traceEvents[] | select(.ph == "b" and (.name | test("late")))] | length' \
        "$SCRATCH/trace")" 4
}

a_csv_row_matches_its_header() {
    assert_equal "$(convene-sim barrier -n 3 --format csv | awk -F, '{ print NF }' | uniq -c |
        awk '{ print $1 }')" 2
}

# No fault explains a timeout that is too short for the data.
a_broken_promise_gives_status_1() {
    expect_status 1 convene-sim allgather:size=4m:timeout=1ms -n 4 --warmup 0 --set grace=1ms
    assert_contains "$OUTPUT" 'WRONG: broke "'
}

mistakes_are_named() {
    local arguments words
    while IFS='|' read -r arguments words; do
        # shellcheck disable=SC2086
        expect_status 2 convene-sim $arguments
        assert_contains "$OUTPUT" "$words"
    done <<'END'
-n 4|name an operation
barrier|--members is missing
barier -n 4|there are barrier, bcast
barrier -n 0|--members
barrier -n 99999999999|--members
barrier -n|needs a value
barrier -n 4 --colour|--colour: no such option
barrier -n 4 --size 1q|"1q" is not a size
barrier:rot=1 -n 4|takes no "rot"
barrier -n 4 --fault crash|say whom
barrier -n 4 --fault crash:4|crash:4:
barrier -n 4 --fault crash:1:for=2s|takes no "for"
barrier -n 4 --fault late:1:step=1|step
barrier -n 4 --fault partition:0-3|nobody is on the other side
barrier -n 4 --set fanuot=2|fanuot
barrier -n 4 --set fanout|KEY=VALUE
barrier -n 4 --model token-ring|ethernet
barrier -n 4 --trace /dev/full|cannot write /dev/full
END
}

run_cases reports_the_cost_and_the_culprit the_same_seed_gives_the_same_bytes \
    the_trace_and_the_report_are_json a_csv_row_matches_its_header a_broken_promise_gives_status_1 \
    mistakes_are_named
