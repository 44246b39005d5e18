#!/usr/bin/env bash
# Runs each fuzz target briefly from a fixed seed. `make fuzz` runs them for longer.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh

fuzz() {
    need clang
    [[ $BUILT == yes ]] || fail "the fuzz targets do not build"
    tests/fuzz/run "$BUILD/fuzz" "$1" "$SCRATCH" -seed=1 -runs="$2"
}

settings() { fuzz settings 20000; }
rank_sets() { fuzz rankset 20000; }
host_lists() { fuzz hostlist 20000; }
text_files() { fuzz textfile 10000; }
pmi_requests() { fuzz pmi_server 3000; }
pmi_replies() { fuzz pmi_client 5000; }
tcp_frames() { fuzz tcp 2000; }
shared_boards() { fuzz board 3000; }
shared_rings() { fuzz pipe 3000; }
decoders() { fuzz wire 5000; }
handshakes() { fuzz handshake 300; }
messages() { fuzz messages 500; }
status_queries() { fuzz status 300; }

BUILT=no
if command -v clang >/dev/null &&
    MAKEFLAGS='' make -s -j"$(nproc)" fuzzers BUILD="$(realpath --relative-to=. "$BUILD")"; then
    BUILT=yes
fi
run_cases settings rank_sets host_lists text_files pmi_requests pmi_replies tcp_frames \
    shared_boards shared_rings decoders handshakes messages status_queries
