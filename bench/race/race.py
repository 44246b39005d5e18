"""Races convene against its peers and bare sockets. bench/README.md has the method."""

import argparse
import os
import platform
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Callable, Iterable

from contestants import (
    CORES,
    LAUNCHERS,
    OURS,
    Entrant,
    command,
    first_entrants,
    is_installed,
    is_openmpi,
    refinements,
)
from launch import Outcome, launch
from publish import PAGES, publish
from results import (
    BUILD,
    CELLS,
    MEDIA,
    MPIS,
    NAMES,
    OWN_MEMORY,
    PEERS,
    PUBLISHED,
    RESIDENT,
    STARTUP,
    Arena,
    Cell,
    Figure,
    Results,
    goal_of,
)
from tables import TABLES

MEMBERS = [2, 16, 64]
CONTESTANTS = ["convene", "sealed", *PEERS, "floor"]
# A medium and member count gets at least 2 rounds, and more while its seconds last. What it saves
# or overdraws goes to the next, so that a whole race keeps to ten minutes.
LEAST_ROUNDS, PARTIAL_ROUNDS, MOST_ROUNDS = 2, 3, 9
SECONDS = {2: 35, 16: 85, 64: 110}
STARTUP_ROUNDS = 3
SCOUT_SECONDS, SCOUT_OPERATIONS, FINAL_OPERATIONS = 0.02, 2, 4
# Scouted variants further behind the fastest than this do not reach the final rounds.
WITHIN = 1.5
# A peer further behind than this is not tried with its further options.
REACH = 4

Entry = tuple[Cell, Entrant]
Timings = dict[Entry, list[tuple[float, float]]]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Heat:
    """The race on one medium at one member count."""

    def __init__(self, arena: Arena, options: argparse.Namespace) -> None:
        self.arena = arena
        self.members = arena.members
        self.options = options
        chosen = [CELLS[name] for name in options.cells if name in CELLS]
        raced = {cell for cell in chosen if goal_of(arena, cell) is not None}
        raced |= {cell.of_peers() for cell in raced}
        self.cells = [cell for cell in CELLS.values() if cell in raced]
        self.scouted: Timings = defaultdict(list)
        self.final: Timings = defaultdict(list)
        self.failures: list[tuple[str, str]] = []

    def launch(self, contestant: str, flags: str, arguments: list[str]) -> Outcome:
        return launch(
            command(contestant, flags, self.arena, self.options.set)
            + [str(self.members), *arguments],
            self.options.patience + 2 * self.options.seconds,
        )

    def fail(self, entrant: Entrant, cell: Cell, outcome: Outcome) -> None:
        who = f"{entrant.contestant} {entrant.label()}".strip()
        what = f"{who}, {self.arena}, {cell}"
        self.failures.append((entrant.contestant, what))
        say(f"failed: {what}: {outcome.problem or 'no figure'}")

    def run_together(self, entries: list[Entry], effort: list[str], into: Timings) -> None:
        """One launch, and after an entry that fails another for the rest."""
        first = entries[0][1]
        while entries:
            outcome = self.launch(
                first.contestant,
                first.flags,
                effort
                + [
                    f"{cell.operation}:{cell.size}:{entrant.argument()}"
                    for cell, entrant in entries
                ],
            )
            for entry, timing in zip(entries, outcome.timings):
                into[entry].append(timing)
            entries = entries[len(outcome.timings) :]
            cannot_start = (
                len(entries) > 1
                and not outcome.timings
                and not self.launch(first.contestant, first.flags, effort).memory
            )
            lost = len(entries) if cannot_start else 1
            for cell, entrant in entries[:lost]:
                self.fail(entrant, cell, outcome)
            entries = entries[lost:]

    def run(
        self, entries: Iterable[Entry], effort: list[str], into: Timings, turn: int = 0
    ) -> None:
        launches: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for cell, entrant in dict.fromkeys(entries):
            launches[entrant.contestant, entrant.flags].append((cell, entrant))
        order = list(launches.values())
        for index in range(len(order)):
            self.run_together(order[(index + turn) % len(order)], effort, into)

    def fastest(self, cell: Cell, contestants: Iterable[str], count: int) -> list[Entrant]:
        times = {
            entrant: timings[0][0]
            for (of, entrant), timings in self.scouted.items()
            if of == cell and entrant.contestant in contestants
        }
        order = sorted(times, key=lambda entrant: times[entrant])
        return [entrant for entrant in order[:count] if times[entrant] <= WITHIN * times[order[0]]]

    def is_in_reach(self, cell: Cell, entrant: Entrant) -> bool:
        leader = self.fastest(cell, PEERS, 1)[0]
        return self.scouted[cell, entrant][0][0] <= REACH * self.scouted[cell, leader][0][0]

    def first_entries(self, ours: bool) -> list[Entry]:
        return [
            (cell, entrant)
            for cell in self.cells
            for who in self.options.only
            if (who in OURS) == ours
            for entrant in first_entrants(who, cell, self.arena)
        ]

    def scout(self) -> list[Entry]:
        """Returns the finalists."""
        effort = [str(SCOUT_SECONDS), str(SCOUT_OPERATIONS)]
        self.run(self.first_entries(ours=False), effort, self.scouted)
        self.run(
            [
                (cell, refined)
                for cell in self.cells
                for who in self.options.only
                for entrant in self.fastest(cell, [who], 2 if self.members <= CORES else 1)
                if who == "floor" or self.is_in_reach(cell, entrant)
                for refined in refinements(entrant, cell, self.arena)
            ],
            effort,
            self.scouted,
        )
        finalists = self.first_entries(ours=True)
        for cell in self.cells:
            close = self.fastest(cell, PEERS, len(self.scouted))
            each_peers_best = {entrant.contestant: entrant for entrant in reversed(close)}
            chosen = [*close[:2], *each_peers_best.values(), *self.fastest(cell, ["floor"], 1)]
            finalists += [(cell, entrant) for entrant in chosen]
        return finalists

    def race(self, deadline: float) -> None:
        start = time.monotonic()
        entries = self.scout()
        say(
            f"{self.arena}: scouted {len(self.scouted)} variants "
            f"in {time.monotonic() - start:.0f} s"
        )
        for done in range(1, (self.options.rounds or MOST_ROUNDS) + 1):
            began = time.monotonic()
            self.run(entries, [str(self.options.seconds), str(FINAL_OPERATIONS)], self.final, done)
            # A contestant that hangs in every round would use up the time of the others.
            entries = [entry for entry in entries if len(self.final[entry]) >= done - 1]
            now = time.monotonic()
            if not self.options.rounds and done >= LEAST_ROUNDS and 2 * now - began > deadline:
                break
        say(f"{self.arena}: {done} rounds, {now - start:.0f} s in all")

    def start_up(self) -> None:
        starters = [who for who in ("convene", *MPIS) if who in self.options.only]
        for _ in range(self.options.rounds or STARTUP_ROUNDS):
            for who in list(starters):
                outcome = self.launch(who, "", ["0", "1"])
                if outcome.problem or not outcome.memory:
                    self.fail(Entrant(who), STARTUP, outcome)
                    starters.remove(who)
                else:
                    self.final[STARTUP, Entrant(who)].append((outcome.seconds * 1e6, 0))

    def weigh(self) -> None:
        for who in (who for who in ("convene", *PEERS) if who in self.options.only):
            outcome = self.launch(who, "", ["0.01", "10", "allgather:1024:"])
            if not outcome.memory:
                self.fail(Entrant(who), OWN_MEMORY, outcome)
            for cell, sizes in zip((OWN_MEMORY, RESIDENT), zip(*outcome.memory)):
                self.final[cell, Entrant(who)].append((max(sizes), 0))

    def figures(self) -> Iterable[Figure]:
        for cell, entrant in {**self.final, **self.scouted}:
            rounds = self.final.get((cell, entrant), [])
            timings = rounds or self.scouted.get((cell, entrant))
            if timings:
                medians, p99s = zip(*timings)
                yield Figure(
                    self.arena,
                    cell,
                    entrant.contestant,
                    entrant.label(),
                    len(rounds),
                    median(medians),
                    min(medians),
                    max(medians),
                    median(p99s),
                )


def first_line(*words: str) -> str:
    try:
        return (
            subprocess.run(words, capture_output=True, text=True, check=True, timeout=10)
            .stdout.splitlines()[0]
            .strip()
        )
    except (OSError, IndexError, subprocess.SubprocessError):
        return "unknown"


def machine_facts(contestants: list[str]) -> dict[str, str]:
    model = first_line("sed", "-n", "s/^model name.*: //p", "/proc/cpuinfo")
    versions = {"convene": first_line(str(BUILD / "bin/convene-run"), "--version")}
    for who in (who for who in MPIS if who in contestants):
        launcher = LAUNCHERS[who]
        mpichversion = str(Path(launcher).with_name("mpichversion"))
        ask = [launcher, "--version"] if is_openmpi(who) else [mpichversion]
        versions[NAMES[who]] = first_line(*ask)
    if "gloo" in contestants:
        versions["Gloo"] = first_line("dpkg-query", "-Wf", "${Version}", "libgloo-dev")
    return {
        "Processor": model,
        "Cores": str(CORES),
        "Load average at the start": f"{os.getloadavg()[0]:.1f}",
        "System": f"Linux {platform.release()}, {first_line('cc', '--version')}",
        "Network": "loopback TCP, with congestion control "
        + first_line("cat", "/proc/sys/net/ipv4/tcp_congestion_control"),
        "Versions": ", ".join(
            f"{name.rstrip(' 45')} {text.split()[-1]}" for name, text in versions.items()
        ),
    }


def list_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for word in set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{word!r} is none of {','.join(known)}")
        return text.split(",")

    return parse


def positive(text: str) -> float:
    if not 0 < float(text) <= 3600:
        raise ValueError(text)
    return float(text)


def counts(text: str) -> list[int]:
    if not all(2 <= int(word) <= 1000 for word in text.split(",")):
        raise argparse.ArgumentTypeError("member counts are from 2 to 1000")
    return [int(word) for word in text.split(",")]


def parse_options() -> argparse.Namespace:
    cells, contestants = [*CELLS, "startup", "memory"], [*CONTESTANTS, "forced"]
    parser = argparse.ArgumentParser(prog="make race RACE=", description=__doc__)
    add = parser.add_argument
    add("--media", type=list_of(MEDIA), default=list(MEDIA), help="host, tcp or both")
    add("--members", type=counts, default=MEMBERS, help="member counts (default 2,16,64)")
    add("--cells", type=list_of(cells), default=cells, help=f"some of {','.join(cells)}")
    add(
        "--only",
        type=list_of(contestants),
        default=CONTESTANTS,
        help=f"some of {','.join(contestants)}; forced is convene with each algorithm",
    )
    add(
        "--rounds",
        type=int,
        choices=range(1, 100),
        metavar="N",
        help="rounds (default: 2 to 9 as time allows, or 3 in a partial race)",
    )
    add("--seconds", type=positive, default=0.08, help="timed for each figure of a round")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for convene")
    add("--patience", type=positive, default=20, help="seconds of silence that count as a hang")
    add(
        "--output",
        type=Path,
        help="folder for the results (default: bench/results, or BUILD/race for a partial race)",
    )
    options = parser.parse_args()
    missing = [who for who in options.only if not is_installed(who)]
    if missing:
        say(f"left out: {', '.join(missing)} (`make deps race-peers race` installs the peers)")
    options.only = [who for who in options.only if who not in missing]
    chosen = options.media, options.members, options.cells, options.only, options.set
    if chosen != (list(MEDIA), MEMBERS, cells, CONTESTANTS, []):
        options.rounds = options.rounds or PARTIAL_ROUNDS
        options.output = options.output or BUILD / "race"
    options.output = options.output or PUBLISHED
    return options


def enter_own_network() -> None:
    """Starts this program again in a network namespace, so that loopback is all there is."""
    if os.environ.get("RACE_ISOLATED"):
        return
    unshare = ["unshare", "--net"] + ["--map-root-user"] * (os.geteuid() != 0)
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        sys.exit("the race needs a network namespace of its own: run it as root")
    script = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && RACE_ISOLATED=1 exec "$@"'
    os.execvp("unshare", [*unshare, "sh", "-c", script, "sh", sys.executable, "-B", *sys.argv])


def main() -> int:
    enter_own_network()
    # The signal becomes an exception, so that the launch in progress is ended too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    options = parse_options()
    start, facts = time.monotonic(), machine_facts(options.only)
    heats = [Heat(Arena(medium, n), options) for medium in options.media for n in options.members]
    deadline = start
    for heat in heats:
        deadline += SECONDS.get(heat.members, 0)
        if heat.cells:
            heat.race(deadline)
    # Start-up and memory, if they are raced, use every contestant's defaults.
    largest = max(heats, key=lambda heat: (heat.arena.medium == "host", heat.members))
    if "startup" in options.cells:
        largest.start_up()
    if "memory" in options.cells:
        largest.weigh()
    failures = [failure for heat in heats for failure in heat.failures]
    if options.set:
        facts["Settings"] = " ".join(options.set)
    facts["Failures"] = "; ".join(dict.fromkeys(what for _, what in failures)) or "none"
    results = Results((figure for heat in heats for figure in heat.figures()), facts)
    for title, make in TABLES.values():
        if make(results):
            print(f"\n{title}:\n{make(results)}")
    results.write(options.output)
    if options.output == PUBLISHED:
        publish(results, PUBLISHED, PAGES)
    say(f"\n{time.monotonic() - start:.0f} s; every figure is in {options.output}/race.csv")
    return int(not results.figures or any(who not in PEERS for who, _ in failures))


if __name__ == "__main__":
    sys.exit(main())
