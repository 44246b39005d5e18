#!/usr/bin/env bash
# Installs as a user would, outside the checkout, removes the sources, and runs jobs from there.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh
set -o pipefail

bare() { env -i PATH=/usr/bin:/bin "$@"; }

assert_runs_a_job() {
    expect_status 0 bare "$SCRATCH/prefix/bin/convene-run" -n 3 "$@"
    [[ -n $OUTPUT ]] || fail "$1 printed nothing"
}

# With the sources gone, builds and runs hello against each library, and the benchmark.
assert_prefix_works() {
    local flags
    cd "$SCRATCH"
    rm -rf source
    cp prefix/share/doc/convene/examples/hello.c .
    grep -ohE 'Pa share/[a-z_./]+' prefix/share/man/man?/* | while read -r _ cited; do
        [[ -e prefix/$cited ]] || fail "the manual cites $cited"
    done
    export PKG_CONFIG_PATH=$SCRATCH/prefix/lib/pkgconfig
    read -ra flags <<<"$(pkg-config --cflags --libs convene)"
    "$1" -o hello hello.c "${flags[@]}"
    assert_contains "$(bare ldd hello)" "$SCRATCH/prefix/lib/libconvene.so.1"
    assert_runs_a_job ./hello
    read -ra flags <<<"$(pkg-config --static --cflags --libs convene)"
    "$1" -static -o hello hello.c "${flags[@]}" 2>log || fail "$(cat log)"
    assert_runs_a_job ./hello
    assert_runs_a_job prefix/bin/convene-bench allgather --iterations 3
    assert_equal "convene-bench $(pkg-config --modversion convene)" \
        "$(bare prefix/bin/convene-bench --version)"
    assert_contains "$(mandoc -Tascii prefix/share/man/man3/convene_close.3 | sed 's/.\x08//g')" \
        convene_close
}

assert_staging_is_undone() {
    bare make -s "$@" install DESTDIR="$SCRATCH/stage" PREFIX=/usr >/dev/null
    [[ -x $SCRATCH/stage/usr/bin/convene-run && -f $SCRATCH/stage/usr/lib/libconvene.so ]]
    if grep -E 'rpath|stage' "$SCRATCH/stage/usr/lib/pkgconfig/convene.pc"; then fail "in convene.pc"; fi
    bare make -s "$@" uninstall DESTDIR="$SCRATCH/stage" PREFIX=/usr
    assert_equal "$(find "$SCRATCH/stage" ! -type d -o -name convene)" ''
}

from_the_tarball_with_gcc_and_nothing_optional() {
    local options=(-C "$SCRATCH/source" CC=gcc CFLAGS=-O0 WERROR=1 WITHOUT='libfabric pmix')
    need gcc mandoc
    bare make -s dist TARBALL="$SCRATCH/release.tar.gz"
    mkdir "$SCRATCH/source"
    tar -xf "$SCRATCH/release.tar.gz" -C "$SCRATCH/source" --strip-components 1
    expect_status 0 bare make -s "${options[@]}" install PREFIX="$SCRATCH/prefix"
    assert_contains "$(grep '^left out' <<<"$OUTPUT")" libfabric
    assert_contains "$(grep '^left out' <<<"$OUTPUT")" libpmix
    assert_staging_is_undone "${options[@]}"
    assert_prefix_works gcc
    expect_status 1 bare prefix/bin/convene-run -n 2 --set transport=ofi prefix/bin/convene-bench barrier
    assert_contains "$OUTPUT" libfabric
    OUTPUT=$(bare prefix/bin/convene-run -n 2 --mpi pmix true 2>&1) && fail "PMIx was accepted"
    assert_contains "$OUTPUT" libpmix
}

from_a_git_url_with_clang_and_the_modules() {
    local options=(-C "$SCRATCH/source" CC=clang CFLAGS=-O0)
    need git clang mandoc
    [[ -e .git ]] || skip "this is not a git checkout"
    git clone -q "file://$PWD" "$SCRATCH/source" 2>"$SCRATCH/log" || fail "$(cat "$SCRATCH/log")"
    assert_staging_is_undone "${options[@]}"
    bare make -s "${options[@]}" install PREFIX="$SCRATCH/prefix" >/dev/null
    assert_prefix_works clang
    assert_runs_a_job --set transport=ofi --set 'provider=tcp;ofi_rxm' prefix/bin/convene-bench \
        allgather --iterations 3
    assert_runs_a_job --mpi pmix echo started
    assert_contains "$(pkg-config --libs convene-pmix)" "-L$SCRATCH/prefix/lib"
}

a_path_with_a_space_is_refused() {
    expect_status 2 bare make uninstall PREFIX="$SCRATCH/a $SCRATCH/b"
    assert_contains "$OUTPUT" 'has a space in it'
}

headers_compile_alone_as_cxx_and_link() {
    local compiler header
    need g++ clang++
    for compiler in g++ clang++; do
        for header in include/*.h include/convene/*.h; do
            "$compiler" -std=c++11 -pedantic -Wall -Wextra -Werror -fsyntax-only -Iinclude -x c++ - \
                <<<"#include <${header#include/}>"
        done
    done
    g++ -Iinclude -o "$SCRATCH/program" -x c++ - -L"$BUILD/lib" -lconvene \
        <<<$'#include <convene.h>\nint main() { return !convene_version(); }'
}

run_cases from_the_tarball_with_gcc_and_nothing_optional from_a_git_url_with_clang_and_the_modules \
    a_path_with_a_space_is_refused headers_compile_alone_as_cxx_and_link
