"""Who races: how each is launched, and the variants among which scouting finds its best."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from results import BUILD, KIB, MIB, MPIS, SERVICES, Arena, Cell

CORES = len(os.sched_getaffinity(0))
RACERS = BUILD / "race"
PREFIXES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "convene"
# "sealed" and "forced" are convene too, with encrypt=on and with each algorithm.
OURS = ("convene", "sealed", "forced")
LAUNCHERS = {
    "openmpi": "mpirun.openmpi",
    "openmpi5": str(PREFIXES / "openmpi5/bin/mpirun"),
    "mpich": "mpiexec.mpich",
    "mpich5": str(PREFIXES / "mpich5/bin/mpiexec"),
    "gloo": "chrt",
}

OPENMPI = "pml=ob1 btl_tcp_if_include=lo oob_tcp_if_include=lo coll_tuned_use_dynamic_rules=1"
EAGER = "btl_tcp_eager_limit=4194304"
EPOLL = "opal_event_include=epoll"
BOUND = "bind=core"
PATIENT = "YIELD_AFTER=16"
SHARED_COLLECTIVES = "coll_sm_priority=100"

# MPI_T takes the algorithms by number.
OPENMPI_ALGORITHMS = {
    "barrier": {"linear": 1, "recursive_doubling": 3, "bruck": 4, "tree": 6},
    "allgather": {"linear": 1, "bruck": 2, "recursive_doubling": 3, "ring": 4, "neighbor": 5},
    "allreduce": {"linear": 1, "tree": 2, "recursive_doubling": 3, "ring": 4, "rabenseifner": 6},
    "alltoall": {"linear": 1, "pairwise": 2, "bruck": 3},
    "gather": {"linear": 1},
    "bcast": {"linear": 1, "pipeline": 3, "binomial": 6, "knomial": 7, "scatter_allgather": 8},
}
MPICH_ALGORITHMS = {
    "barrier": {"nb": 1},
    "allgather": {"bruck": 1, "recursive_doubling": 3, "ring": 4},
    "allgatherv": {"bruck": 1, "recursive_doubling": 3, "ring": 4},
    "allreduce": {"recursive_doubling": 3, "rabenseifner": 4},
    "alltoall": {"bruck": 1, "pairwise": 3, "scattered": 5},
    "bcast": {"binomial": 1, "scatter_allgather": 4},
}
MPICH5_ALGORITHMS = MPICH_ALGORITHMS | {
    "allgather": {"bruck": 1, "recursive_doubling": 4, "ring": 5},
    "allreduce": {"recursive_doubling": 3, "rabenseifner": 5, "ring": 8},
    "alltoall": {"bruck": 1, "pairwise": 4, "scattered": 6},
}
ALGORITHMS = dict(
    zip(MPIS, (OPENMPI_ALGORITHMS, OPENMPI_ALGORITHMS, MPICH_ALGORITHMS, MPICH5_ALGORITHMS))
)
# Open MPI's linear allgathers are a gather and a bcast, which can be forced in turn.
LINEAR = [
    "allgather=linear",
    "allgather=linear gather=linear bcast=linear",
    "allgather=linear gather=linear bcast=knomial",
]


def is_openmpi(contestant: str) -> bool:
    return contestant.startswith("openmpi")


class Entrant(NamedTuple):
    contestant: str
    variant: str = ""  # chosen within a launch, like "algorithm=tree fanout=8"
    flags: str = ""  # need a launch of their own

    def label(self) -> str:
        return f"{self.variant} {self.flags}".strip()

    def control_variable(self, operation: str, name: str) -> str:
        if name == "release_gather":
            return f"MPIR_CVAR_{operation.upper()}_POSIX_INTRA_ALGORITHM=1"
        number = ALGORITHMS[self.contestant][operation][name]
        if is_openmpi(self.contestant):
            return f"coll_tuned_{operation}_algorithm={number}"
        return f"MPIR_CVAR_{operation.upper()}_INTRA_ALGORITHM={number}"

    def argument(self) -> str:
        """The variant as the racer takes it."""
        pairs = self.variant.split()
        if self.contestant in MPIS:
            pairs = [self.control_variable(*pair.split("=")) for pair in pairs]
        return ",".join(pairs)


def is_installed(contestant: str) -> bool:
    racer = RACERS / ("convene" if contestant in OURS else contestant)
    return racer.exists() and (
        contestant not in LAUNCHERS or bool(shutil.which(LAUNCHERS[contestant]))
    )


def convene_launch(contestant: str, arena: Arena, settings: list[str]) -> list[str]:
    chosen = ["shared_memory=off"] * (arena.medium == "tcp") + settings
    chosen += ["encrypt=on"] * (contestant == "sealed")
    return [str(BUILD / "bin/convene-run"), *(word for pair in chosen for word in ("--set", pair))]


def openmpi_launch(contestant: str, arena: Arena, flags: str) -> list[str]:
    btl = "tcp" if arena.medium == "tcp" else "vader" if contestant == "openmpi" else "sm"
    yields = int(arena.members > CORES)
    pairs = f"{OPENMPI} btl={btl},self mpi_yield_when_idle={yields} {flags}".split()
    chosen = dict(pair.split("=") for pair in pairs)
    binding = chosen.pop("bind", "none")
    return [
        LAUNCHERS[contestant],
        *("--allow-run-as-root", "--oversubscribe", "--bind-to", binding),
        *(word for pair in chosen.items() for word in ("--mca", *pair)),
    ]


def mpich_launch(contestant: str, arena: Arena, flags: str) -> list[str]:
    by_tcp = arena.medium == "tcp"
    return [
        "env",
        *(["MPIR_CVAR_NOLOCAL=1", "UCX_TLS=tcp,self"] if by_tcp else ["UCX_TLS=sm,self"]),
        LAUNCHERS[contestant],
        "-disable-auto-cleanup",
        *["-bind-to", "core"] * (flags == BOUND),
        *["-genv", *PATIENT.split("=")] * (flags == PATIENT),
        *["-genv", "LD_PRELOAD", str(RACERS / "yield.so")] * (arena.members > CORES),
    ]


def command(contestant: str, flags: str, arena: Arena, settings: list[str]) -> list[str]:
    """Starts the racer, whose arguments follow. `settings` are for convene."""
    racer = str(RACERS / ("convene" if contestant in OURS else contestant))
    if contestant in OURS:
        launch = convene_launch(contestant, arena, settings)
    elif contestant in MPIS:
        launch = (openmpi_launch if is_openmpi(contestant) else mpich_launch)(
            contestant, arena, flags
        )
    else:
        return [LAUNCHERS[contestant], "-b", "0", racer] if contestant == "gloo" else [racer]
    return [*launch, "-n", str(arena.members), racer]


def own_algorithms(cell: Cell, members: int) -> list[str]:
    widths = sorted({max(2, min(width, members - 1)) for width in (2, 4, 8, 16, members)})
    rings = ["algorithm=ring"] if cell.size else []  # a ring is no barrier worth a try
    return [f"algorithm=tree fanout={width}" for width in widths] + ["algorithm=doubling"] + rings


def mpi_variants(contestant: str, cell: Cell, arena: Arena) -> list[str]:
    operation = "allgatherv" if cell.operation == "uneven" else cell.operation.replace("_into", "")
    forced = [f"{operation}={name}" for name in ALGORITHMS[contestant].get(operation, ())]
    if is_openmpi(contestant) and operation == "allgather" and cell.size <= KIB:
        forced += LINEAR[1:]
    if not is_openmpi(contestant) and arena.medium == "host":
        forced += [f"{operation}=release_gather"] * (operation in ("barrier", "bcast", "allreduce"))
    return ["", *forced]


def openmpi_uneven(contestant: str) -> list[Entrant]:
    """Only a launch can force an allgatherv: 1 is linear, and 2 is Bruck's."""
    return [
        Entrant(contestant, sizes, f"coll_tuned_allgatherv_algorithm={number}")
        for number in (1, 2)
        for sizes in ["allgather=recursive_doubling", *LINEAR * (number == 1)]
    ]


def variants(contestant: str, cell: Cell, arena: Arena) -> list[str]:
    if contestant == "convene":
        return [""]
    if cell in SERVICES or (contestant not in OURS and cell != cell.of_peers()):
        return []
    if contestant == "forced":
        return own_algorithms(cell, arena.members)
    if contestant in MPIS:
        return mpi_variants(contestant, cell, arena)
    if arena.medium != "tcp":
        return []
    if contestant == "sealed":
        return [""]
    if cell.operation not in ("barrier", "allgather", "uneven"):
        return []
    if contestant == "floor":
        return own_algorithms(cell, arena.members)[-2 if cell.size > KIB else 0 :]
    if cell.size:
        return [""] * (cell.size < MIB and arena.members <= 16)
    waits = ["thread", "sleep"] + ["spin"] * (arena.members <= CORES)
    names = ["all_to_one"] + ["all_to_all"] * (arena.members <= 4)
    return [""] + [f"algorithm={name} wait={wait}" for wait in waits for name in names]


def is_hopeless(entrant: Entrant, cell: Cell, members: int) -> bool:
    """Rings send members / log2(members) times the messages, which small blocks cannot repay."""
    is_ring = entrant.variant.endswith(("=ring", "=neighbor", "=rabenseifner"))
    return is_ring and members >= 16 and cell.size <= KIB


def first_entrants(contestant: str, cell: Cell, arena: Arena) -> list[Entrant]:
    entrants = [Entrant(contestant, variant) for variant in variants(contestant, cell, arena)]
    if is_openmpi(contestant) and cell.operation == "uneven":
        entrants += openmpi_uneven(contestant)
    return [entrant for entrant in entrants if not is_hopeless(entrant, cell, arena.members)]


def refinements(entrant: Entrant, cell: Cell, arena: Arena) -> list[Entrant]:
    """What else to try with one of a contestant's fastest algorithms."""
    own_cores = arena.members <= CORES
    if entrant.contestant == "floor":
        return [
            entrant._replace(variant=f"{entrant.variant} wait={wait}")
            for wait in ["yield"] + ["spin"] * own_cores
        ]
    more = [BOUND] * (own_cores and entrant.contestant in MPIS)
    if entrant.contestant.startswith("mpich") and not own_cores:
        more = [PATIENT]
    others = []
    if is_openmpi(entrant.contestant) and arena.medium == "tcp":
        more = [EAGER] * (not entrant.flags) + [f"{EAGER} {BOUND if own_cores else EPOLL}"]
    elif is_openmpi(entrant.contestant) and cell.operation.startswith(("b", "allreduce")):
        others = [Entrant(entrant.contestant, "", " ".join([SHARED_COLLECTIVES, *more]))]
    return others + [entrant._replace(flags=f"{entrant.flags} {flags}".strip()) for flags in more]
