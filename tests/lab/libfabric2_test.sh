#!/usr/bin/env bash
# The module, as it was built, on libfabric 2.x, which keeps the binary interface of 1.x.
# shellcheck disable=SC2317 # the cases are called by name
source tests/fabric/jobs.sh

passes() {
    need_module
    LD_LIBRARY_PATH=$(tests/lab/libfabric2)/lib
    [[ -e $LD_LIBRARY_PATH/libfabric.so.1 ]] || skip 'run tests/lab/libfabric2 --install'
    export LD_LIBRARY_PATH
    conforms "$1"
    whole_job "$@"
    assert_contains "$OUTPUT" 'libfabric 2.'
}

tcp() { passes tcp was_read; }
rxm() { passes 'tcp;ofi_rxm' was_read; }
sockets() { passes sockets was_read; }
shm() { passes shm; }
rxd() { passes 'udp;ofi_rxd' was_read; }

run_cases tcp rxm sockets shm rxd
