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
    assert_cmake_finds_a_moved_prefix "$1"
}

# cmake_build FOLDER COMPILER [OPTION]...: builds that project in $SCRATCH/built.
cmake_build() {
    rm -rf "$SCRATCH/built"
    expect_status 0 bare cmake -S "$1" -B "$SCRATCH/built" -D CMAKE_C_COMPILER="$2" "${@:3}"
    expect_status 0 bare cmake --build "$SCRATCH/built"
}

assert_cmake_finds_a_moved_prefix() {
    local moved="$SCRATCH/moved here"
    mv prefix "$moved"
    printf '%s\n' 'cmake_minimum_required(VERSION 3.19)' 'project(hello C)' \
        'find_package(convene 99 QUIET)' 'if(convene_FOUND)' 'message(FATAL_ERROR "99")' 'endif()' \
        'find_package(convene 1.0 REQUIRED)' 'find_package(convene 2.0...<3 REQUIRED)' \
        'add_executable(hello hello.c)' 'target_link_libraries(hello convene::convene)' >CMakeLists.txt
    cmake_build . "$1" -D CMAKE_PREFIX_PATH="$moved"
    assert_contains "$(bare ldd built/hello)" "$moved/lib/libconvene.so.1"
    expect_status 0 bare "$moved/bin/convene-run" -n 3 built/hello
    cmake_build . "$1" -D CMAKE_PREFIX_PATH="$moved" -D convene_USE_STATIC_LIBS=ON
    mv "$moved" prefix
    [[ $(bare ldd built/hello) != *libconvene* ]] || fail "it is not static"
    assert_runs_a_job built/hello
}

assert_staging_is_undone() {
    bare make -s "$@" install DESTDIR="$SCRATCH/stage" PREFIX=/usr >/dev/null
    [[ -x $SCRATCH/stage/usr/bin/convene-run && -f $SCRATCH/stage/usr/lib/libconvene.so ]]
    if grep -E 'rpath|stage' "$SCRATCH/stage/usr/lib/pkgconfig/convene.pc"; then fail "in convene.pc"; fi
    bare make -s "$@" uninstall DESTDIR="$SCRATCH/stage" PREFIX=/usr
    assert_equal "$(find "$SCRATCH/stage" ! -type d -o -name convene)" ''
}

assert_demo_runs() {
    expect_status 0 bare make -s "$@" demo
    assert_contains "$OUTPUT" 'hello from'
}

from_the_tarball_with_gcc_and_nothing_optional() {
    local options=(-C "$SCRATCH/source" CC=gcc CFLAGS=-O0 WERROR=1 WITHOUT='libfabric pmix')
    need gcc mandoc cmake
    bare make -s dist TARBALL="$SCRATCH/release.tar.gz"
    mkdir "$SCRATCH/source"
    tar -xf "$SCRATCH/release.tar.gz" -C "$SCRATCH/source" --strip-components 1
    expect_status 0 bare make -s "${options[@]}" install PREFIX="$SCRATCH/prefix"
    assert_contains "$(grep '^left out' <<<"$OUTPUT")" libfabric
    assert_contains "$(grep '^left out' <<<"$OUTPUT")" libpmix
    assert_staging_is_undone "${options[@]}"
    assert_demo_runs "${options[@]}"
    assert_prefix_works gcc
    expect_status 1 bare prefix/bin/convene-run -n 2 --set transport=ofi prefix/bin/convene-bench barrier
    assert_contains "$OUTPUT" libfabric
    OUTPUT=$(bare prefix/bin/convene-run -n 2 --mpi pmix true 2>&1) && fail "PMIx was accepted"
    assert_contains "$OUTPUT" libpmix
}

from_a_git_url_with_clang_and_the_modules() {
    local options=(-C "$SCRATCH/source" CC=clang CFLAGS=-O0) ucc
    ucc=$(tests/lab/conda-prefix ucc)
    [[ -d $ucc ]] || skip "run tests/lab/conda-prefix ucc ucc"
    need git clang mandoc cmake
    [[ -e .git ]] || skip "this is not a git checkout"
    git clone -q "file://$PWD" "$SCRATCH/source" 2>"$SCRATCH/log" || fail "$(cat "$SCRATCH/log")"
    assert_staging_is_undone "${options[@]}"
    assert_demo_runs "${options[@]}"
    bare make -s "${options[@]}" install PREFIX="$SCRATCH/prefix" >/dev/null
    assert_prefix_works clang
    assert_runs_a_job --set transport=ofi --set 'provider=tcp;ofi_rxm' prefix/bin/convene-bench \
        allgather --iterations 3
    assert_runs_a_job --mpi pmix echo started
    assert_contains "$(pkg-config --libs convene-pmix)" "-L$SCRATCH/prefix/lib"
    cmake_build prefix/share/doc/convene/examples/ucc clang \
        -D CMAKE_PREFIX_PATH="$SCRATCH/prefix;$ucc" -D CMAKE_C_FLAGS='-Wall -Wextra -Werror'
    assert_runs_a_job -x UCX_TLS=self,sm built/ucc_allreduce
    assert_equal "$(grep -c '^UCC adds the ranks up to 3$' <<<"$OUTPUT")" 3
}

# abi_of NAME DECLARATIONS
abi_of() {
    cc -g -shared -fPIC -o "$SCRATCH/lib.so" -x c - <<<"$2"
    abidw --out-file "$SCRATCH/$1" "$SCRATCH/lib.so"
}

the_abi_check_allows_growth_and_nothing_else() {
    need abidw
    local old='struct convene_poller { long size; int a, b; }; struct other { long a; }; enum e { A };
        int f(struct convene_poller *p, struct other *o, enum e e) { return 0; } void g(void) {}' new
    abi_of old "$old"
    for new in "${old/a, b;/a, b, c;}" "${old/A/A, B}" "$old void h(void) {}"; do
        abi_of new "$new"
        src/package/compare-abi "$SCRATCH"/{old,new}
    done
    for new in "${old/a, b;/c, a, b;}" "${old/int a, b;/float a; int b, c;}" "${old/long a;/long a, b;}" \
        "${old/A/B, A}" "${old/void g/void h}" "${old/enum e e/long e}"; do
        abi_of new "$new"
        expect_status 1 src/package/compare-abi "$SCRATCH"/{old,new}
    done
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
    the_abi_check_allows_growth_and_nothing_else a_path_with_a_space_is_refused headers_compile_alone_as_cxx_and_link
