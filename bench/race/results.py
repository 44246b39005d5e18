"""The race's figures: their file, the goals, and the tables made from them."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, NamedTuple, Optional

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
PUBLISHED = Path(__file__).resolve().parent.parent / "results"
KIB = 1024
MIB = KIB * KIB
NAMES = {
    "openmpi": "Open MPI 4",
    "openmpi5": "Open MPI 5",
    "mpich": "MPICH 4",
    "mpich5": "MPICH 5",
    "gloo": "Gloo",
}
PEERS = tuple(NAMES)
MPIS = PEERS[:4]
MEDIA = {"host": "shared memory", "tcp": "TCP"}


class Cell(NamedTuple):
    operation: str
    size: int = 0

    def __str__(self) -> str:
        name = {"allgather_into": "into"}.get(self.operation, self.operation.replace("_into", ""))
        return f"{name} {size_text(self.size)}" if self.size else name

    def of_peers(self) -> "Cell":
        """The peers have one allgather for both of convene's."""
        return Cell("allgather", self.size) if self.operation == "allgather_into" else self


class Arena(NamedTuple):
    medium: str
    members: int

    def __str__(self) -> str:
        return f"{self.members} members by {MEDIA[self.medium]}"


# They run in this order: the small ones first, before the large ones open more connections.
CELLS = {
    "barrier": Cell("barrier"),
    "1k": Cell("allgather", KIB),
    "uneven": Cell("uneven", KIB),
    "into-1k": Cell("allgather_into", KIB),
    "allreduce-8": Cell("allreduce_into", 8),
    "fence": Cell("fence", 64),
    "call": Cell("call", 64),
    "pingpong-8": Cell("pingpong", 8),
    "alltoall-64": Cell("alltoall", 64),
    "64k": Cell("allgather", 64 * KIB),
    "into-64k": Cell("allgather_into", 64 * KIB),
    "allreduce-64k": Cell("allreduce_into", 64 * KIB),
    "alltoall-16k": Cell("alltoall", 16 * KIB),
    "pingpong-1m": Cell("pingpong", MIB),
    "1m": Cell("allgather", MIB),
    "into-1m": Cell("allgather_into", MIB),
    "allreduce-4m": Cell("allreduce_into", 4 * MIB),
    "bcast-4m": Cell("bcast_into", 4 * MIB),
}
SERVICES = (CELLS["fence"], CELLS["call"])
STARTUP, OWN_MEMORY, RESIDENT = Cell("startup"), Cell("own-memory"), Cell("resident-memory")

# These are the raced cells, and how many times faster than the fastest peer convene should be in
# each of ARENAS. A cell without a goal has 0, and one that is not raced has None.
ARENAS = [Arena(medium, members) for medium in MEDIA for members in (2, 16, 64)]
GOALS: dict[str, tuple[Optional[float], ...]] = {
    "barrier": (1.0, 1.2, 1.5, 1.0, 1.4, 1.5),
    "1k": (1.5, 3.0, 3.0, 1.0, 1.7, 2.2),
    "uneven": (2.0, 5.0, 5.0, 1.2, 2.5, 3.0),
    "64k": (2.0, 5.0, 10.0, 1.0, 1.2, None),
    "1m": (1.5, 5.0, None, 0.95, 0.95, None),
    "into-1k": (1.0, 2.0, None, 0, 0, None),
    "into-64k": (1.0, 1.2, None, 1.0, 1.2, None),
    "into-1m": (1.0, 1.2, None, 0.95, 0.95, None),
    "allreduce-8": (1.0, 1.0, 1.0, 0, 0, None),
    "allreduce-64k": (1.0, 1.3, None, 1.0, 1.0, None),
    "allreduce-4m": (1.0, 1.3, None, 1.0, 1.0, None),
    "bcast-4m": (1.0, 1.2, None, 1.0, 1.0, None),
    "alltoall-64": (None, 1.0, None, None, 1.0, None),
    "alltoall-16k": (None, 1.0, None, None, 1.0, None),
    "pingpong-8": (1.0, None, None, 1.0, None, None),
    "pingpong-1m": (1.0, None, None, 1.0, None, None),
}
CONTESTED = tuple(CELLS[name] for name in GOALS)
# Sealing may cost this factor at most, and in the cells below must not lose to the peers.
SEALED_GOAL = 2.2
SEALED_LEVEL = (CELLS["barrier"], CELLS["1k"])
STARTUP_GOAL = 5.0
MEMORY_GOAL = 3 * KIB


def goal_of(arena: Arena, cell: Cell) -> Optional[float]:
    """With another number of members, a cell is raced if it is at 16, and has no goal."""
    if cell not in CONTESTED:
        return 0
    goals = list(GOALS.values())[CONTESTED.index(cell)]
    if arena in ARENAS:
        return goals[ARENAS.index(arena)]
    return None if goals[ARENAS.index(Arena(arena.medium, 16))] is None else 0


@dataclass(frozen=True)
class Figure:
    """Microseconds, or KiB for memory. With no rounds, it comes from the scouting pass."""

    arena: Arena
    cell: Cell
    contestant: str
    variant: str
    rounds: int
    median: float
    low: float
    high: float
    p99: float


COLUMNS = "medium members operation bytes contestant variant rounds median low high p99".split()


class Results:
    def __init__(self, figures: Iterable[Figure], facts: dict[str, str]) -> None:
        self.figures = list(figures)
        self.facts = facts
        self.arenas = sorted({figure.arena for figure in self.figures})

    @classmethod
    def read(cls, folder: Path) -> "Results":
        if not (folder / "race.csv").exists():
            raise SystemExit(f"{folder} has no race.csv: run `make race` first")
        with open(folder / "race.csv", newline="", encoding="utf-8") as file:
            figures = [
                Figure(
                    Arena(medium, int(members)),
                    Cell(operation, int(size)),
                    who,
                    variant,
                    int(rounds),
                    *map(float, numbers),
                )
                for medium, members, operation, size, who, variant, rounds, *numbers in list(
                    csv.reader(file)
                )[1:]
            ]
        with open(folder / "machine.csv", newline="", encoding="utf-8") as file:
            return cls(figures, {name: fact for name, fact in csv.reader(file)})

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_csv(folder / "machine.csv", self.facts.items())
        write_csv(
            folder / "race.csv",
            [COLUMNS]
            + [
                [
                    *f.arena,
                    *f.cell,
                    f.contestant,
                    f.variant,
                    f.rounds,
                    *(f"{number:.3f}" for number in (f.median, f.low, f.high, f.p99)),
                ]
                for f in self.figures
            ],
        )

    def best(self, arena: Arena, cell: Cell, *contestants: str) -> Optional[Figure]:
        """The fastest of their finalists, or of their scouted variants if they had none."""
        found = [
            f
            for f in self.figures
            if (f.arena, f.cell) == (arena, cell) and f.contestant in contestants
        ]
        return min(found, key=lambda f: (f.rounds == 0, f.median)) if found else None

    def peer(self, arena: Arena, cell: Cell) -> Optional[Figure]:
        return self.best(arena, cell.of_peers(), *PEERS)

    def cells(self, cells: Iterable[Cell], medium: str = "") -> list[tuple[Arena, Cell]]:
        present = {(figure.arena, figure.cell) for figure in self.figures}
        arenas = [arena for arena in self.arenas if medium in ("", arena.medium)]
        return [(arena, cell) for arena in arenas for cell in cells if (arena, cell) in present]


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def size_text(size: float) -> str:
    unit, name = next(pair for pair in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if size >= pair[0])
    return f"{size / unit:g} {name}"
