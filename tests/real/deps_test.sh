#!/usr/bin/env bash
# Runs `make deps` on made-up machines, whose PATH has only a few tools and stand-ins.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

# Makes a stand-in for a tool from the shell code on standard input.
tool() {
    printf '#!/bin/sh\n%s\n' "$(cat)" >"$SCRATCH/$1"
    chmod +x "$SCRATCH/$1"
}

# The made-up machine has the libraries that $SCRATCH/has lists.
machine() {
    local name
    for name in bash cat cc dirname env grep make objcopy; do
        ln -s "$(PATH=/usr/bin:/bin:$PATH command -v "$name")" "$SCRATCH"
    done
    printf '%s\n' "$@" >"$SCRATCH/has"
    tool pkg-config <<<"grep -qx \"\$2\" $SCRATCH/has"
}

with_apt() {
    tool sudo <<<'exec "$@"'
    tool apt-get <<<"echo \"\$*\" >>$SCRATCH/calls; $1"
}

make_there() { env -i PATH="$SCRATCH" make "$@"; }

elsewhere_it_names_what_is_missing() {
    machine libfabric pmix hwloc
    expect_status 2 make_there deps
    assert_contains "$OUTPUT" 'install these packages (named as in Debian): libssl-dev'
    assert_contains "$OUTPUT" libcmocka-dev
}

optional_packages_can_be_done_without() {
    machine libcrypto hwloc
    expect_status 0 make_there deps GOALS=demo
    assert_contains "$OUTPUT" 'without the optional libfabric-dev libpmix-dev'
}

it_installs_only_what_the_goal_lacks() {
    machine libfabric pmix hwloc jansson
    with_apt "echo libcrypto >>$SCRATCH/has"
    expect_status 0 make_there deps GOALS=demo
    assert_equal "$(sed -n 's/.* install --no-install-recommends //p' "$SCRATCH/calls")" libssl-dev
    rm "$SCRATCH/calls"
    expect_status 0 make_there deps GOALS=demo
    [[ ! -e $SCRATCH/calls ]] || fail "apt-get ran with nothing to install"
}

the_next_goal_does_not_run_after_a_failure() {
    machine libfabric pmix hwloc
    with_apt 'exit 100'
    expect_status 2 make_there -j4 deps all BUILD="$SCRATCH/build"
    assert_contains "$OUTPUT" libssl-dev
    [[ ! -e $SCRATCH/build ]] || fail "the build began"
}

run_cases elsewhere_it_names_what_is_missing optional_packages_can_be_done_without \
    it_installs_only_what_the_goal_lacks the_next_goal_does_not_run_after_a_failure
