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
from results import BUILD, CONTESTED, MIB, PUBLISHED, Cell, Figure, Results
from tables import number, table

# Where a fit starts: nanoseconds, and bytes a second for `copy`.
COSTS = {"local_cpu": 4500.0, "wake": 4500.0, "local_latency": 667.0, "copy": 4.6e9}


def simulate(members: int, cell: Cell, model: str, settings: Iterable[str] = ()) -> float:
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
        *(word for setting in settings for word in ("--sim", setting)),
    ]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return float(json.loads(output)["time_ns"]) / 1000


def compare(results: Results, settings: list[str]) -> list[tuple[Figure, float]]:
    cells = [cell for cell in CONTESTED if cell.operation in ("barrier", "allgather")]
    found = (results.best(arena, cell, "convene") for arena, cell in results.cells(cells, "tcp"))
    real = [figure for figure in found if figure]
    if not real:
        raise SystemExit("the race has no figure of convene over TCP")
    settings = [f"cores={results.facts['Cores']}", *settings]
    with ThreadPoolExecutor(CORES) as pool:
        times = pool.map(lambda f: simulate(f.arena.members, f.cell, "loopback", settings), real)
        return list(zip(real, times))


def calibration_table(results: Results, settings: Iterable[str] = ()) -> str:
    pairs = compare(results, list(settings))
    errors = [time / figure.median - 1 for figure, time in pairs]
    rows = [
        [str(figure.arena.members), str(figure.cell), number(time), f"{error:+.0%}"]
        for (figure, time), error in zip(pairs, errors)
    ]
    return (
        table(["N", "operation", "simulated", "error"], rows)
        + f"\n\nThe median error is {median(abs(error) for error in errors):.0%}, "
        f"and the errors range from {min(errors):+.0%} to {max(errors):+.0%}."
    )


def settings_of(costs: dict[str, float]) -> list[str]:
    return [f"{key}={value:.0f}{'' if key == 'copy' else 'ns'}" for key, value in costs.items()]


def fit(results: Results) -> list[str]:
    """Least squares on the logarithms, one cost at a time."""

    def loss(costs: dict[str, float]) -> float:
        return sum(
            math.log(time / figure.median) ** 2
            for figure, time in compare(results, settings_of(costs))
        )

    best, least = COSTS, loss(COSTS)
    for step in (1.5, 1.15):
        for key in COSTS:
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
    settings = fit(results) if options.fit else []
    print(calibration_table(results, settings))
    if settings:
        print("That is with the costs", " ".join(settings))


if __name__ == "__main__":
    main()
