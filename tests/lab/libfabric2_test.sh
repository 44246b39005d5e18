#!/usr/bin/env bash
# Runs the module, without a rebuild, on libfabric 2.x, which keeps the binary interface of 1.x.
# shellcheck disable=SC2317 # the cases are called by name
source tests/fabric/jobs.sh

use_libfabric2() {
    need_module
    LD_LIBRARY_PATH=$(tests/lab/libfabric2)/lib
    [[ -e $LD_LIBRARY_PATH/libfabric.so.1 ]] || skip 'run tests/lab/libfabric2 --install'
    export LD_LIBRARY_PATH
}

passes() {
    use_libfabric2
    conforms "$1"
    whole_job "$@"
    assert_contains "$OUTPUT" 'libfabric 2.'
}

tcp() { passes tcp was_read; }
rxm() { passes 'tcp;ofi_rxm' was_read; }
sockets() { passes sockets was_read; }
shm() { passes shm; }
rxd() { passes 'udp;ofi_rxd' was_read; }
lnx() { FI_LNX_PROV_LINKS=tcp:lo passes lnx; }

the_strict_provider() {
    use_libfabric2
    CASE='*' expect_status 0 "$BUILD/tests/fabric/rules_test"
    CASE='*' expect_status 0 "$BUILD/tests/fabric/choice_test"
}

run_cases tcp rxm sockets shm rxd lnx the_strict_provider
