# shellcheck shell=bash
# in_allocation [SLURM-LAB-OPTION]...: runs the calling script again, in an allocation of three
# nodes of a private cluster, and there sources the launcher tests' support.
in_allocation() {
    if [[ -z ${SLURM_LAB-} ]]; then
        if ! command -v salloc >/dev/null || ! unshare --net true 2>/dev/null; then
            echo "ok - $(basename "$0") # SKIP needs root and Slurm"
            exit
        fi
        tests/lab/slurm-lab -n 3 "$@" salloc --quiet -N 3 --ntasks-per-node 2 "$0"
        exit
    fi
    unset TMPDIR # each node has its own, and all must see $SCRATCH
    mapfile -t ALLOCATION < <(env | grep ^SLURM_)
    # shellcheck source=tests/launch/support.sh
    source tests/launch/support.sh
}

# Only srun sees the allocation, so that the other launchers start their tasks right here.
step() { env "${ALLOCATION[@]}" timeout 120 srun "$@"; }
