#!/usr/bin/env bash
# Runs the examples that need nothing but convene-run, and the program in the README.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

hello_gathers_every_greeting() {
    expect_status 0 convene-run -n 3 "$BUILD/examples/hello"
    assert_equal "$OUTPUT" "$(printf 'hello from rank %d of 3\n' 0 1 2)"
}

hello_without_a_launcher_says_what_is_missing() {
    expect_status 1 env -i "$BUILD/examples/hello"
    assert_contains "$OUTPUT" rank
}

a_host_loop_runs_to_its_end() {
    expect_status 0 convene-run -n 4 "$BUILD/examples/own_loop"
    assert_equal "$(sort -k3n <<<"$OUTPUT")" "$(printf 'total load %d\n' 4 8 12)"
}

survivors_name_the_dead_and_go_on() {
    expect_status 137 convene-run -n 4 --keep-going "$BUILD/examples/survive"
    [[ $OUTPUT =~ barrier\ 2\ on\ world\ failed.*rank\ 2\ \(.*\)\ dead ]] || fail "$OUTPUT"
    assert_contains "$OUTPUT" "going on with 3 members"
}

an_id_starts_a_job_without_a_launcher() {
    expect_status 0 "$BUILD/examples/by_id"
    assert_equal "$OUTPUT" "the ranks add up to 6"
}

the_readme_program_runs() {
    awk '/^```/ { inside = $0 == "```c"; next } inside' README.md >"$SCRATCH/readme.c"
    # shellcheck disable=SC2086 # CC may have several words
    ${CC:-cc} -Wall -Werror ${SANITIZE:+"-fsanitize=$SANITIZE"} -Iinclude -o "$SCRATCH/readme" \
        "$SCRATCH/readme.c" -L"$BUILD/lib" -Wl,-rpath,"$BUILD/lib" -lconvene
    expect_status 0 convene-run -n 3 "$SCRATCH/readme"
    assert_contains "$OUTPUT" "rank 2 heard: hello from 0"
}

run_cases hello_gathers_every_greeting hello_without_a_launcher_says_what_is_missing \
    a_host_loop_runs_to_its_end survivors_name_the_dead_and_go_on \
    an_id_starts_a_job_without_a_launcher \
    the_readme_program_runs
