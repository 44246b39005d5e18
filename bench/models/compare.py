#!/usr/bin/env python3
"""Holds `auto` against every forced algorithm and width on the simulator's cluster models.

Prints a row for each cell. Exits 1 if `auto` is more than 1.25 times slower than the best forced
choice anywhere. An allgather that is too large to simulate is estimated by formulas, and where both
exist the row shows the formulas' largest error among the choices that come near the best.
The whole table is slow and needs several GiB a job; the options pick a part of it.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

GOAL = 1.25
NEAR = 2.0  # a choice this close to the best could decide a cell
MOST_BYTES = 1200 << 20  # of all members' results together, in one simulation
MOST_FOR_RING = 256  # members: it sends their square in messages
MOST_FOR_ALL_KINDS = 4096  # members: beyond, barriers are simulated and allgathers estimated
KINDS = ["barrier", "allgather", "allreduce", "bcast", "gather", "scatter"]
WIDTHS = [2, 3, 4, 6, 8, 16, 32, 64]

Choice = tuple[str, int]  # algorithm and fanout
AUTO: Choice = ("auto", 0)


@dataclass(frozen=True)
class Cell:
    model: str
    kind: str
    members: int
    per_host: int
    size: int

    def has_formula(self) -> bool:
        return self.kind == "allgather" and self.per_host == 1

    def can_simulate(self) -> bool:
        if self.members > MOST_FOR_ALL_KINDS:
            return self.kind == "barrier"
        copies = self.members if self.kind == "allgather" else 4
        return self.members * copies * (self.size + 8) <= MOST_BYTES

    def choices(self) -> list[Choice]:
        large_barrier = self.kind == "barrier" and self.members > MOST_FOR_ALL_KINDS
        choices = [AUTO] + [("tree", width) for width in ([4, 8, 16] if large_barrier else WIDTHS)]
        if self.kind in ("barrier", "allgather", "allreduce"):
            choices.append(("doubling", 0))
        if self.kind not in ("gather", "scatter"):
            if self.members <= MOST_FOR_RING or self.has_formula():
                choices.append(("ring", 0))
        return choices


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def simulate(build: str, cell: Cell, choice: Choice) -> int:
    step = f"{cell.kind}:algorithm={choice[0]}" + (f":fanout={choice[1]}" if choice[1] else "")
    shape = ["-n", cell.members, "--size", cell.size, "--per-host", cell.per_host]
    # One round makes the connections, and by the second they have the credit that they need.
    manner = ["--model", cell.model, "--sim", "local=shared", "--warmup", 2, "--format", "json"]
    text = output_of(f"{build}/bin/convene-sim", step, *shape, *manner)
    return int(json.loads(text)["time_ns"])


def estimate(build: str, cell: Cell, choice: Choice) -> int:
    return int(output_of(f"{build}/bench/estimate", cell.model, cell.members, cell.size, *choice))


def compare(build: str, cell: Cell) -> tuple[float, str]:
    """The ratio of `auto` to the best forced choice, and the cell's row."""
    choices = cell.choices()
    estimated = {c: estimate(build, cell, c) for c in choices if cell.has_formula()}
    simulated = {
        c: simulate(build, cell, c)
        for c in choices
        if cell.can_simulate()
        and (c[0] != "ring" or cell.members <= MOST_FOR_RING)
        and (c not in estimated or c == AUTO or estimated[c] <= NEAR * min(estimated.values()))
    }
    times = estimated | simulated
    best = min(choices[1:], key=times.__getitem__)
    errors = [
        estimated[c] / time - 1
        for c, time in simulated.items()
        if c in estimated and time <= NEAR * times[best]
    ]
    source = "simulated" if simulated else "formula"
    if errors:
        source += f" (formula {max(errors, key=abs):+.0%})"
    ratio = times[AUTO] / times[best]
    return ratio, (
        f"{cell.model:9}{cell.kind:10}{cell.members:8}{cell.per_host:9}{cell.size:9}"
        f"{times[AUTO] / 1000:14.1f}{times[best] / 1000:14.1f}  {best[0]:9}{best[1] or '':<3}"
        f"{ratio:6.2f}{'!' if ratio > GOAL else ' '} {source}"
    )


def cells(options: argparse.Namespace) -> Iterator[Cell]:
    axes = options.models, options.kinds, options.members, options.per_host
    for model, kind, members, per_host in itertools.product(*axes):
        for size in [0] if kind == "barrier" else options.sizes:
            cell = Cell(model, kind, members, per_host, size)
            if per_host < members and (cell.can_simulate() or cell.has_formula()):
                yield cell


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", default="build", help="the build folder")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 2))
    parser.add_argument("--models", nargs="+", default=["ethernet", "rdma"])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS[:2])
    parser.add_argument("--members", nargs="+", type=int, default=[4**i for i in range(3, 9)])
    parser.add_argument("--per-host", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--sizes", nargs="+", type=int, default=[0, 64, 1024, 4096, 65536, 1 << 20])
    options = parser.parse_args()

    print(
        f"{'model':9}{'operation':10}{'members':>8}{'per host':>9}{'bytes':>9}"
        f"{'auto, us':>14}{'best, us':>14}  {'best forced':12}{'ratio':>6}  source"
    )
    ratios = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for ratio, row in pool.map(lambda cell: compare(options.build, cell), cells(options)):
            print(row, flush=True)
            ratios.append(ratio)
    if not ratios:
        sys.exit("no cell can be simulated or estimated")
    missed = sum(ratio > GOAL for ratio in ratios)
    print(f"{len(ratios)} cells, {missed} above {GOAL}; the worst ratio is {max(ratios):.2f}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
