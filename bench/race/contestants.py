"""Who races: how each is launched, and the variants among which scouting finds its best."""

import os
import shutil
from typing import NamedTuple

from results import BUILD, KIB, SERVICES, Cell

CORES = len(os.sched_getaffinity(0))
RACERS = BUILD / "race"
# "encrypted" and "forced" are convene too, with encrypt=on and with each algorithm.
OURS = ("convene", "encrypted", "forced")
LAUNCHERS = {"openmpi": "mpirun.openmpi", "mpich": "mpiexec.mpich", "gloo": "chrt"}

OPENMPI = (
    "pml=ob1 btl=tcp,self btl_tcp_if_include=lo oob_tcp_if_include=lo "
    "coll_tuned_use_dynamic_rules=1"
)
EAGER = "btl_tcp_eager_limit=4194304"
EPOLL = "opal_event_include=epoll"
BASIC = "coll=basic,libnbc,self"
# MPI_T takes MPICH's algorithms by number.
MPICH_ALGORITHMS = {"brucks": "1", "nb": "2", "recursive_doubling": "3", "ring": "4"}
OPENMPI_ALGORITHMS = {
    "barrier": {"linear": "1", "recursive_doubling": "3", "bruck": "4", "tree": "6"},
    "allgather": {
        "linear": "1",
        "bruck": "2",
        "recursive_doubling": "3",
        "ring": "4",
        "neighbor": "5",
    },
    "gather": {"basic_linear": "1"},
    "bcast": {"basic_linear": "1", "knomial": "7"},
}


class Entrant(NamedTuple):
    contestant: str
    variant: str = ""  # chosen within a launch, like "algorithm=tree fanout=8"
    flags: str = ""  # need a launch of their own

    def label(self) -> str:
        return f"{self.variant} {self.flags}".strip()

    def argument(self) -> str:
        """The variant as the racer takes it."""
        pairs = [pair.split("=") for pair in self.variant.split()]
        if self.contestant == "openmpi":
            pairs = [
                [f"coll_tuned_{operation}_algorithm", OPENMPI_ALGORITHMS[operation][name]]
                for operation, name in pairs
            ]
        if self.contestant == "mpich":
            pairs = [
                [
                    f"MPIR_CVAR_{operation.upper()}_INTRA_ALGORITHM",
                    "1" if operation == "barrier" else MPICH_ALGORITHMS[name],
                ]
                for operation, name in pairs
            ]
        return ",".join(map("=".join, pairs))


def is_installed(contestant: str) -> bool:
    racer = RACERS / ("convene" if contestant in OURS else contestant)
    return racer.exists() and (
        contestant not in LAUNCHERS or bool(shutil.which(LAUNCHERS[contestant]))
    )


def command(contestant: str, flags: str, members: int, settings: list[str]) -> list[str]:
    """Starts the racer, whose arguments follow. `settings` are for convene."""
    count, racer, shared_cores = ["-n", str(members)], str(RACERS / contestant), members > CORES
    if contestant in OURS:
        settings = settings + ["encrypt=on"] * (contestant == "encrypted")
        return [
            str(BUILD / "bin/convene-run"),
            *count,
            *(word for setting in settings for word in ("--set", setting)),
            str(RACERS / "convene"),
        ]
    if contestant == "openmpi":
        chosen = dict(
            pair.split("=")
            for pair in f"{OPENMPI} mpi_yield_when_idle={int(shared_cores)} {flags}".split()
        )
        binding = chosen.pop("bind", "none")
        return [
            LAUNCHERS[contestant],
            "--allow-run-as-root",
            "--oversubscribe",
            "--bind-to",
            binding,
            *(word for pair in chosen.items() for word in ("--mca", *pair)),
            *count,
            racer,
        ]
    if contestant == "mpich":
        return [
            "env",
            "MPIR_CVAR_NOLOCAL=1",
            "UCX_TLS=tcp,self",
            LAUNCHERS[contestant],
            "-disable-auto-cleanup",
            *(["-bind-to", "core"] if flags == "bind=core" else []),
            *(["-genv", "LD_PRELOAD", str(RACERS / "yield.so")] if shared_cores else []),
            *count,
            racer,
        ]
    return [LAUNCHERS[contestant], "-b", "0", racer] if contestant == "gloo" else [racer]


def own_algorithms(cell: Cell, members: int) -> list[str]:
    widths = sorted({max(2, min(width, members - 1)) for width in (2, 4, 8, 16, members)})
    rings = ["algorithm=ring"] if cell.size else []  # a ring is no barrier worth a try
    return [f"algorithm=tree fanout={width}" for width in widths] + ["algorithm=doubling"] + rings


def openmpi_entrants(cell: Cell, members: int) -> list[Entrant]:
    # The linear allgathers are a gather and a bcast, which can be forced in turn.
    linear = [
        f"allgather=linear{tree}"
        for tree in (
            "",
            " gather=basic_linear bcast=basic_linear",
            " gather=basic_linear bcast=knomial",
        )
    ]
    if cell.operation != "uneven":
        forced = [f"{cell.operation}={name}" for name in OPENMPI_ALGORITHMS[cell.operation]]
        return [Entrant("openmpi", variant) for variant in ["", *forced, *linear * (cell.size > 0)]]
    # Only a launch can force an allgatherv: 1 is linear, 2 Bruck's, 3 ring and 4 neighbour.
    return [Entrant("openmpi")] + [
        Entrant("openmpi", sizes, f"coll_tuned_allgatherv_algorithm={number}")
        for number in ((1, 2, 3, 4) if members <= 4 else (1, 2))
        for sizes in ["allgather=recursive_doubling", *linear * (number == 1)]
    ]


def variants(contestant: str, cell: Cell, members: int) -> list[str]:
    if contestant in ("floor", "forced"):
        return own_algorithms(cell, members)
    if contestant == "mpich":
        operation = "allgatherv" if cell.operation == "uneven" else cell.operation
        names = ["brucks", "recursive_doubling", "ring"] if cell.size else ["nb"]
        return [""] + [f"{operation}={name}" for name in names]
    if contestant == "gloo" and cell.operation == "barrier":
        waits = ["thread", "sleep"] + ["spin"] * (members <= CORES)
        names = ["all_to_one"] + ["all_to_all"] * (members <= 4)
        return [""] + [f"algorithm={name} wait={wait}" for wait in waits for name in names]
    return [""]


def is_hopeless(entrant: Entrant, cell: Cell, members: int) -> bool:
    """Rings send members / log2(members) times the messages, which small blocks cannot repay."""
    is_ring = entrant.variant.endswith(("=ring", "=neighbor"))
    return is_ring and members > 16 and cell.size <= KIB


def first_entrants(contestant: str, cell: Cell, members: int) -> list[Entrant]:
    if cell in SERVICES and contestant != "convene":
        return []
    if contestant == "openmpi":
        entrants = openmpi_entrants(cell, members)
    else:
        entrants = [Entrant(contestant, variant) for variant in variants(contestant, cell, members)]
    return [entrant for entrant in entrants if not is_hopeless(entrant, cell, members)]


def refinements(entrant: Entrant, members: int) -> list[Entrant]:
    """What else to try with one of a contestant's fastest algorithms."""
    own_cores = members <= CORES
    if entrant.contestant == "floor":
        return [
            entrant._replace(variant=f"{entrant.variant} wait={wait}")
            for wait in ["yield"] + ["spin"] * own_cores
        ]
    if entrant.contestant == "openmpi":
        more = (
            [f"{EAGER} bind=core", "mpi_yield_when_idle=1"] if own_cores else [f"{EAGER} {EPOLL}"]
        )
        return [
            entrant._replace(flags=f"{entrant.flags} {flags}".strip()) for flags in [EAGER, *more]
        ] + [Entrant("openmpi", flags=BASIC)]
    return [entrant._replace(flags="bind=core")] * (entrant.contestant == "mpich" and own_cores)
