#!/usr/bin/env bash
# Compiles the C code in the manual.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

# extract PAGE: writes each whole program to $SCRATCH/PAGE.N.c, and each example of a section 3 page,
# with its statements in a function, to $SCRATCH/PAGE.N.part.c.
extract() {
    awk -v to="$SCRATCH/${1##*/}" '
        /^\.Sh/ { section = $2 }
        /^\.Bd -literal/ { inside = 1; whole = top = body = ""; next }
        /^\.Ed/ && whole ~ /^#include/ { printf "%s", whole >(to "." ++n ".c") }
        /^\.Ed/ && whole !~ /^#include/ && whole ~ /\(.*;/ && section == "EXAMPLES" && to ~ /3$/ {
            printf "%sint example(void) {\n%sreturn 0;\n}\n", top, body >(to "." ++n ".part.c")
        }
        /^\.Ed/ { inside = 0; whole = "" }
        !inside || /^\\&\.\.\./ { next }
        { gsub(/\\e/, "\\"); whole = whole $0 "\n" }
        /^static / { is_top = 1 }
        { if (is_top) top = top $0 "\n"; else body = body $0 "\n" }
        /^}/ { is_top = 0 }' "$1"
}

every_example_compiles() {
    local page
    for page in man/*.3; do extract "$page"; done
    local parts=("$SCRATCH"/*.part.c)
    ((${#parts[@]} > 25)) || fail "only ${#parts[@]} examples were found"
    cc -fsyntax-only -Wall -Werror -Wno-unused -Iinclude \
        -include tests/real/manual_names.h "${parts[@]}"
}

build() {
    cc -Wall -Werror ${SANITIZE:+"-fsanitize=$SANITIZE"} -Iinclude -o "${1%.c}" "$1" \
        -L"$BUILD/lib" -Wl,-rpath,"$BUILD/lib" -lconvene
}

the_guide_for_runtimes_runs() {
    extract man/convene-runtimes.7
    build "$SCRATCH/convene-runtimes.7.1.c"
    expect_status 0 convene-run -n 3 "$SCRATCH/convene-runtimes.7.1"
    assert_contains "$OUTPUT" "rank 1 connects to nic2/"
}

run_cases every_example_compiles the_guide_for_runtimes_runs
