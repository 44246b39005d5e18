"""Compares the simulator's loopback model with the race, and can fit its costs to the race."""

import argparse
import json
import math
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Iterable

from contestants import CORES
from results import BUILD, CONTESTED, MEDIA, MIB, PUBLISHED, Cell, Figure, Results
from tables import number, table

# A fit starts from these values, in nanoseconds, and in bytes a second for the copies.
COSTS = {
    "tcp": {"local_cpu": 2300.0, "wake": 4500.0, "local_latency": 450.0, "copy": 6.9e9},
    "host": {"shared_cpu": 50.0, "shared_latency": 50.0, "shared_copy": 12e9},
}
# A group gets its segment during its third collective.
SHARING = ["--set", "shared_memory=on", "--warmup", "4"]


def simulate(
    members: int, cell: Cell, model: str, settings: Iterable[str] = (), medium: str = "tcp"
) -> float:
    """The microseconds of one warm operation."""
    repeat = 10 if members * members * max(cell.size, 64) <= 16 * MIB else 2
    command = [
        str(BUILD / "bin/convene-sim"),
        "allgather" if cell.size else "barrier",
        "--members",
        str(members),
        "--model",
        model,
        "--repeat",
        str(repeat),
        "--format",
        "json",
        *(["--size", str(cell.size)] if cell.size else []),
        *(["--uneven"] if cell.operation == "uneven" else []),
        *(SHARING if medium == "host" else []),
        *(word for setting in settings for word in ("--sim", setting)),
    ]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return float(json.loads(output)["time_ns"]) / 1000


def compare(results: Results, medium: str, settings: list[str]) -> list[tuple[Figure, float]]:
    cells = [cell for cell in CONTESTED if cell.operation in ("barrier", "allgather")]
    found = (results.best(arena, cell, "convene") for arena, cell in results.cells(cells, medium))
    real = [figure for figure in found if figure]
    settings = [f"cores={results.facts['Cores']}", *settings]
    with ThreadPoolExecutor(CORES) as pool:
        times = pool.map(
            lambda f: simulate(f.arena.members, f.cell, "loopback", settings, medium), real
        )
        return list(zip(real, times))


def calibration_table(results: Results, settings: Iterable[str] = ()) -> str:
    parts = []
    for medium in COSTS:
        pairs = compare(results, medium, list(settings))
        errors = [time / figure.median - 1 for figure, time in pairs]
        rows = [
            [str(figure.arena.members), str(figure.cell), number(time), f"{error:+.0%}"]
            for (figure, time), error in zip(pairs, errors)
        ]
        if rows:
            parts.append(
                f"By {MEDIA[medium]} the median error is {median(abs(e) for e in errors):.0%}, "
                f"and the errors range from {min(errors):+.0%} to {max(errors):+.0%}."
            )
            parts.append(table(["N", "operation", "simulated", "error"], rows))
    return "\n\n".join(parts)


def settings_of(costs: dict[str, float]) -> list[str]:
    return [f"{key}={value:.0f}{'' if 'copy' in key else 'ns'}" for key, value in costs.items()]


def fit(results: Results, medium: str, others: list[str]) -> list[str]:
    """Least squares on the logarithms, one cost at a time."""

    def loss(costs: dict[str, float]) -> float:
        return sum(
            math.log(time / figure.median) ** 2
            for figure, time in compare(results, medium, others + settings_of(costs))
        )

    best, least = COSTS[medium], loss(COSTS[medium])
    for step in (1.5, 1.15):
        for key in COSTS[medium]:
            for factor in (step, 1 / step):
                trial = {**best, key: best[key] * factor}
                while (tried := loss(trial)) < 0.98 * least:
                    best, least, trial = trial, tried, {**trial, key: trial[key] * factor}
    return settings_of(best)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make calibrate CALIBRATE=", description=__doc__)
    parser.add_argument("--results", type=Path, default=PUBLISHED, help="the race's folder")
    parser.add_argument("--fit", action="store_true", help="search for the costs that fit best")
    options = parser.parse_args()
    results = Results.read(options.results)
    settings: list[str] = []
    for medium in COSTS if options.fit else ():
        settings += fit(results, medium, settings)
    print(calibration_table(results, settings))
    if settings:
        print("That is with the costs", " ".join(settings))


if __name__ == "__main__":
    main()
