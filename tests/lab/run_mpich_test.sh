#!/usr/bin/env bash
# MPICH's programs under convene-run. MPICC may name another MPICH's compiler.
# shellcheck disable=SC2317
MPICC=${MPICC:-mpicc.mpich}
# shellcheck source=tests/launch/mpi_cases.sh
source tests/launch/mpi_cases.sh

netpipe_finds_no_fault() { netpipe NPmpich2; }

run_cases "${MPI_CASES[@]}" netpipe_finds_no_fault
