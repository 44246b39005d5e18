#!/usr/bin/env bash
# Runs MPICH's programs under convene-run. MPICC may name another MPICH's compiler.
# shellcheck disable=SC2317
MPICC=${MPICC:-mpicc.mpich}
# shellcheck source=tests/launch/mpi_cases.sh
source tests/launch/mpi_cases.sh

netpipe_finds_no_fault() { netpipe NPmpich2; }

# MPICH has no ports over UCX, which is all that Debian's can use.
export MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp
OVER_OFI=(programs_spawn_and_connect)
[[ $MPICC == mpicc.mpich ]] && OVER_OFI=() && unset MPIR_CVAR_CH4_NETMOD FI_PROVIDER

run_cases "${MPI_CASES[@]}" netpipe_finds_no_fault sessions_make_communicators "${OVER_OFI[@]}"
