"""The race's figures: their file, the goals, and the tables made from them."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, Optional

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
PUBLISHED = Path(__file__).resolve().parent.parent / "results"
KIB = 1024
MIB = KIB * KIB
NAMES = {"openmpi": "Open MPI", "mpich": "MPICH", "gloo": "Gloo"}
PEERS = tuple(NAMES)


class Cell(NamedTuple):
    operation: str
    size: int = 0

    def __str__(self) -> str:
        if self.size == 0:
            return self.operation
        prefix = "" if self.operation == "allgather" else self.operation + " "
        return prefix + size_text(self.size)


# In the order that they run: the small ones first, before the large ones open more connections.
CELLS = {
    "barrier": Cell("barrier"),
    "1k": Cell("allgather", KIB),
    "uneven": Cell("uneven", KIB),
    "fence": Cell("fence", 64),
    "call": Cell("call", 64),
    "64k": Cell("allgather", 64 * KIB),
    "1m": Cell("allgather", MIB),
}
SERVICES = (CELLS["fence"], CELLS["call"])
CONTESTED = tuple(cell for cell in CELLS.values() if cell not in SERVICES)
STARTUP, OWN_MEMORY, RESIDENT = Cell("startup"), Cell("own-memory"), Cell("resident-memory")

# How many times faster than the fastest peer convene is meant to be.
GOALS = {
    2: {"barrier": 1.0, "1k": 1.0, "uneven": 1.2, "1m": 0.95},
    16: {"barrier": 1.4, "1k": 1.7, "uneven": 2.5, "64k": 1.2, "1m": 0.95},
    64: {"barrier": 1.5, "1k": 2.2, "uneven": 3.0},
}
FLOOR_GOAL = 1.25
STARTUP_GOAL = 5.0
MEMORY_GOAL = 3 * KIB


@dataclass(frozen=True)
class Figure:
    """Microseconds, or KiB for memory. With no rounds, it comes from the scouting pass."""

    members: int
    cell: Cell
    contestant: str
    variant: str
    rounds: int
    median: float
    low: float
    high: float
    p99: float


COLUMNS = "members operation bytes contestant variant rounds median low high p99".split()


class Results:
    def __init__(self, figures: Iterable[Figure], facts: dict[str, str]) -> None:
        self.figures = list(figures)
        self.facts = facts
        self.member_counts = sorted({figure.members for figure in self.figures})

    @classmethod
    def read(cls, folder: Path) -> "Results":
        if not (folder / "race.csv").exists():
            raise SystemExit(f"{folder} has no race.csv: run `make race` first")
        with open(folder / "race.csv", newline="", encoding="utf-8") as file:
            figures = [
                Figure(
                    int(members),
                    Cell(operation, int(size)),
                    who,
                    variant,
                    int(rounds),
                    *map(float, numbers),
                )
                for members, operation, size, who, variant, rounds, *numbers in list(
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
                    f.members,
                    *f.cell,
                    f.contestant,
                    f.variant,
                    f.rounds,
                    *(f"{number:.2f}" for number in (f.median, f.low, f.high, f.p99)),
                ]
                for f in self.figures
            ],
        )

    def best(self, members: int, cell: Cell, *contestants: str) -> Optional[Figure]:
        """The fastest of their finalists, or of their scouted variants if they had none."""
        found = [
            f
            for f in self.figures
            if (f.members, f.cell) == (members, cell) and f.contestant in contestants
        ]
        return min(found, key=lambda f: (f.rounds == 0, f.median)) if found else None

    def cells(self, cells: Iterable[Cell]) -> list[tuple[int, Cell]]:
        present = {(figure.members, figure.cell) for figure in self.figures}
        return [(n, cell) for n in self.member_counts for cell in cells if (n, cell) in present]


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def size_text(size: float) -> str:
    unit, name = next(pair for pair in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if size >= pair[0])
    return f"{size / unit:g} {name}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def shown(figure: Optional[Figure], unit: float = 1) -> str:
    if not figure:
        return "-"
    return number(figure.median / unit) if figure.rounds else f"({number(figure.median / unit)})"


def ratio(above: Optional[Figure], below: Optional[Figure]) -> str:
    return f"{above.median / below.median:.2f}x" if above and below else "-"


def verdict(
    above: Optional[Figure], below: Optional[Figure], goal: Optional[float], at_most: bool = False
) -> str:
    if not (above and below and goal):
        return "-"
    reached = above.median / below.median
    return f"{goal:g}x " + (
        "met" if (reached <= goal if at_most else reached >= goal) else "MISSED"
    )


def table(head: list[str], rows: list[list[str]]) -> str:
    """Markdown that also reads well in a terminal; empty if there is no row."""
    if not rows:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(head, *rows)]
    rule = ["-" * (width - 1) + ":" for width in widths]
    return "\n".join(
        "| " + " | ".join(map(str.rjust, row, widths)) + " |" for row in [head, rule, *rows]
    )


def race_table(results: Results) -> str:
    rows = []
    for members, cell in results.cells(CONTESTED):
        ours, floor = (results.best(members, cell, who) for who in ("convene", "floor"))
        peer = results.best(members, cell, *PEERS)
        goal = {CELLS[name]: goal for name, goal in GOALS.get(members, {}).items()}.get(cell)
        rows.append(
            [
                str(members),
                str(cell),
                shown(ours),
                *(shown(results.best(members, cell, who)) for who in PEERS),
                shown(floor),
                ratio(peer, ours),
                verdict(peer, ours, goal),
                ratio(ours, floor),
                verdict(ours, floor, FLOOR_GOAL, at_most=True),
            ]
        )
    return table(
        [
            "members",
            "operation",
            "convene",
            *NAMES.values(),
            "floor",
            "peer / convene",
            "at least",
            "convene / floor",
            "at most",
        ],
        rows,
    )


def detail_table(results: Results) -> str:
    def variant(figure: Optional[Figure]) -> str:
        return (figure.variant or "defaults") if figure else "-"

    rows = []
    for members, cell in results.cells(CONTESTED):
        ours, peer = results.best(members, cell, "convene"), results.best(members, cell, *PEERS)
        rows.append(
            [
                str(members),
                str(cell),
                f"{number(ours.low)} to {number(ours.high)}" if ours else "-",
                number(ours.p99) if ours else "-",
                f"{NAMES[peer.contestant]}: {variant(peer)}" if peer else "-",
                variant(results.best(members, cell, "floor")),
            ]
        )
    return table(
        ["members", "operation", "convene's rounds, µs", "p99, µs", "fastest peer", "floor"], rows
    )


def forced_table(results: Results) -> str:
    return table(
        ["members", "operation", "forced", "time", "forced / default"],
        [
            [
                str(members),
                str(cell),
                f.variant,
                shown(f),
                ratio(f, results.best(members, cell, "convene")),
            ]
            for members, cell in results.cells(CONTESTED)
            for f in sorted(results.figures, key=lambda f: f.median)
            if (f.members, f.cell, f.contestant) == (members, cell, "forced")
        ],
    )


def startup_table(results: Results) -> str:
    rows = []
    for members, cell in results.cells([STARTUP]):
        ours, peer = results.best(members, cell, "convene"), results.best(members, cell, *PEERS)
        rows.append(
            [
                str(members),
                *(
                    shown(results.best(members, cell, who), 1000)
                    for who in ("convene", "openmpi", "mpich")
                ),
                ratio(peer, ours),
                verdict(peer, ours, STARTUP_GOAL),
            ]
        )
    return table(
        [
            "members",
            "convene-run, ms",
            "mpirun.openmpi, ms",
            "mpiexec.mpich, ms",
            "peer / convene",
            "at least",
        ],
        rows,
    )


def memory_table(results: Results) -> str:
    rows = []
    for own in (figure for figure in results.figures if figure.cell == OWN_MEMORY):
        goal = f"{MEMORY_GOAL:,} " + ("met" if own.median < MEMORY_GOAL else "MISSED")
        rows.append(
            [
                str(own.members),
                NAMES.get(own.contestant, own.contestant),
                shown(own),
                shown(results.best(own.members, RESIDENT, own.contestant)),
                goal if own.contestant == "convene" else "-",
            ]
        )
    return table(["members", "library", "own, KiB", "with mapped files, KiB", "own under"], rows)


def by_members(
    results: Results, cells: Iterable[Cell], contestant: str, text: Callable[[Figure], str]
) -> str:
    rows = []
    for cell in cells:
        figures = [results.best(members, cell, contestant) for members in results.member_counts]
        if any(figures):
            rows.append([str(cell), *(text(figure) if figure else "-" for figure in figures)])
    return table(["operation", *(f"{members} members" for members in results.member_counts)], rows)


def encrypt_table(results: Results) -> str:
    return by_members(
        results,
        CONTESTED,
        "encrypted",
        lambda f: (f"{shown(f)}, {ratio(f, results.best(f.members, f.cell, 'convene'))}"),
    )


def service_table(results: Results) -> str:
    return by_members(results, (CELLS["barrier"], *SERVICES), "convene", shown)


def headline_table(results: Results) -> str:
    """How many times faster than the fastest peer."""
    return by_members(
        results,
        (*CONTESTED, STARTUP),
        "convene",
        lambda f: (ratio(results.best(f.members, f.cell, *PEERS), f)),
    )


def machine_table(results: Results) -> str:
    return "\n".join(f"- {name}: {fact}" for name, fact in results.facts.items())


# By the name of their markers in bench/README.md.
TABLES: dict[str, tuple[str, Callable[[Results], str]]] = {
    "machine": ("The machine", machine_table),
    "details": ("Spread, and the fastest variants", detail_table),
    "forced": ("convene with forced algorithms, in microseconds", forced_table),
    "encrypt": ("With encrypt=on, in microseconds and against the default", encrypt_table),
    "services": ("Fences and calls, in microseconds", service_table),
    "startup": ("From launch to exit, with one barrier", startup_table),
    "memory": ("The largest member's resident memory", memory_table),
    "race": ("Medians in microseconds; those in brackets were only scouted", race_table),
}
