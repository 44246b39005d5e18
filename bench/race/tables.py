"""The tables that are made from a race's figures. Each fits in 100 columns."""

import textwrap
from typing import Callable, Optional

from results import (
    CELLS,
    CONTESTED,
    MEMORY_GOAL,
    MPIS,
    NAMES,
    OWN_MEMORY,
    RESIDENT,
    SEALED_GOAL,
    SEALED_LEVEL,
    SERVICES,
    STARTUP,
    STARTUP_GOAL,
    Cell,
    Figure,
    Results,
    goal_of,
)

MPI_HEADS = [NAMES[who].replace("Open MPI", "OMPI") for who in MPIS]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def shown(figure: Optional[Figure], unit: float = 1) -> str:
    if not figure:
        return "-"
    return number(figure.median / unit) if figure.rounds else f"({number(figure.median / unit)})"


def ratio(above: Optional[Figure], below: Optional[Figure]) -> str:
    return number(above.median / below.median) if above and below else "-"


def with_goal(
    above: Optional[Figure], below: Optional[Figure], goal: Optional[float], at_most: bool = False
) -> list[str]:
    """The ratio and its goal, which is marked if it is missed."""
    if not (above and below and goal):
        return [ratio(above, below), "-"]
    reached = above.median / below.median
    is_met = reached <= goal if at_most else reached >= goal
    return [ratio(above, below), f"{goal:g}" + " !" * (not is_met)]


def table(head: list[str], rows: list[list[str]]) -> str:
    """Markdown that also reads well in a terminal; empty if there is no row."""
    if not rows:
        return ""
    widths = [max(2, *map(len, column)) for column in zip(head, *rows)]
    rule = ["-" * (width - 1) + ":" for width in widths]
    return "\n".join(
        "| " + " | ".join(map(str.rjust, row, widths)) + " |" for row in [head, rule, *rows]
    )


def medium_table(results: Results, medium: str) -> str:
    rows = []
    for arena, cell in results.cells(CONTESTED, medium):
        ours = results.best(arena, cell, "convene")
        rows.append(
            [
                str(arena.members),
                str(cell),
                shown(ours),
                *(
                    shown(results.best(arena, cell, who)) if cell == cell.of_peers() else ""
                    for who in MPIS
                ),
                *with_goal(results.peer(arena, cell), ours, goal_of(arena, cell)),
            ]
        )
    return table(["N", "operation", "convene", *MPI_HEADS, "ratio", "goal"], rows)


def others_table(results: Results) -> str:
    rows = []
    for arena, cell in results.cells(CONTESTED, "tcp"):
        ours, gloo, floor = (results.best(arena, cell, who) for who in ("convene", "gloo", "floor"))
        if gloo or floor:
            times = [shown(gloo), shown(floor), ratio(ours, floor)]
            rows.append([str(arena.members), str(cell), *times])
    return table(["N", "operation", "Gloo", "floor", "convene / floor"], rows)


def sealed_table(results: Results) -> str:
    rows = []
    for arena, cell in results.cells(CONTESTED, "tcp"):
        sealed, plain = (results.best(arena, cell, who) for who in ("sealed", "convene"))
        level = 1.0 if cell in SEALED_LEVEL and arena.members >= 16 else None
        if sealed:
            rows.append(
                [
                    str(arena.members),
                    str(cell),
                    shown(sealed),
                    *with_goal(sealed, plain, SEALED_GOAL, at_most=True),
                    *with_goal(results.peer(arena, cell), sealed, level),
                ]
            )
    return table(
        ["N", "operation", "sealed", "/ unsealed", "at most", "peer / sealed", "at least"], rows
    )


def forced_table(results: Results) -> str:
    return table(
        ["medium", "N", "operation", "forced", "time", "/ default"],
        [
            [
                *map(str, arena),
                str(cell),
                f.variant,
                shown(f),
                ratio(f, results.best(arena, cell, "convene")),
            ]
            for arena, cell in results.cells(CONTESTED)
            for f in sorted(results.figures, key=lambda f: f.median)
            if (f.arena, f.cell, f.contestant) == (arena, cell, "forced")
        ],
    )


def startup_table(results: Results) -> str:
    return table(
        ["N", "convene", *MPI_HEADS, "ratio", "goal"],
        [
            [
                str(arena.members),
                *(shown(results.best(arena, cell, who), 1000) for who in ("convene", *MPIS)),
                *with_goal(
                    results.peer(arena, cell), results.best(arena, cell, "convene"), STARTUP_GOAL
                ),
            ]
            for arena, cell in results.cells([STARTUP])
        ],
    )


def memory_table(results: Results) -> str:
    rows = []
    for own in (figure for figure in results.figures if figure.cell == OWN_MEMORY):
        goal = f"{MEMORY_GOAL:,}" + " !" * (own.median >= MEMORY_GOAL)
        rows.append(
            [
                str(own.arena.members),
                NAMES.get(own.contestant, own.contestant),
                shown(own),
                goal if own.contestant == "convene" else "-",
                shown(results.best(own.arena, RESIDENT, own.contestant)),
            ]
        )
    return table(["N", "library", "own", "at most", "with shared pages"], rows)


def by_arena(results: Results, cells: tuple[Cell, ...], text: Callable[[Figure], str]) -> str:
    rows = []
    for cell in cells:
        figures = [results.best(arena, cell, "convene") for arena in results.arenas]
        if any(figures):
            rows.append([str(cell), *(text(figure) if figure else "-" for figure in figures)])
    heads = [f"{arena.medium.replace('tcp', 'TCP')}, {arena.members}" for arena in results.arenas]
    return table(["operation", *heads], rows)


def headline_table(results: Results) -> str:
    """How many times faster than the fastest peer."""
    return by_arena(
        results, (*CONTESTED, STARTUP), lambda f: ratio(results.peer(f.arena, f.cell), f)
    )


def sealed_headline_table(results: Results) -> str:
    """The same for the cells that a bootstrap uses most, with convene sealed and the peers not."""
    arenas = [arena for arena in results.arenas if arena.medium == "tcp"]
    rows = [
        [
            str(CELLS[name]),
            *(
                ratio(results.peer(arena, CELLS[name]), results.best(arena, CELLS[name], "sealed"))
                for arena in arenas
            ),
        ]
        for name in ("barrier", "1k", "uneven", "1m", "into-1m")
    ]
    return table(["sealed", *(f"TCP, {arena.members}" for arena in arenas)], rows)


def machine_table(results: Results) -> str:
    return "\n".join(
        textwrap.fill(f"- {name}: {fact}", 100, subsequent_indent="  ")
        for name, fact in results.facts.items()
    )


# The keys are the names of the markers in bench/README.md.
TABLES: dict[str, tuple[str, Callable[[Results], str]]] = {
    "machine": ("The machine", machine_table),
    "forced": ("convene with forced algorithms, in microseconds", forced_table),
    "services": ("Fences and calls, in microseconds", lambda r: by_arena(r, SERVICES, shown)),
    "startup": ("From launch to exit, in milliseconds", startup_table),
    "memory": ("The largest member's resident memory, in KiB", memory_table),
    "sealed": ("Over TCP with encrypt=on, in microseconds", sealed_table),
    "others": ("Gloo and bare sockets, in microseconds", others_table),
    "tcp": ("Over TCP, in microseconds", lambda r: medium_table(r, "tcp")),
    "host": ("On one host, in microseconds", lambda r: medium_table(r, "host")),
}
