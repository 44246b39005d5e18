"""Draws the plots beside a race's results, and rewrites the tables between a page's markers."""

import argparse
import re
from pathlib import Path
from typing import Callable

from chart import Panel, Point, Style, chart
from results import CELLS, KIB, MEDIA, NAMES, PUBLISHED, Arena, Cell, Results, size_text, write_csv
from simulate import calibration_table, simulate
from tables import TABLES, headline_table, sealed_headline_table

PAGES = [folder / "README.md" for folder in (PUBLISHED.parent, PUBLISHED.parent.parent)]
STYLES = {
    "convene": Style("convene", "#0072b2", width=2.8),
    "openmpi": Style(NAMES["openmpi"], "#d55e00"),
    "openmpi5": Style(NAMES["openmpi5"], "#d55e00", "7 4"),
    "mpich": Style(NAMES["mpich"], "#009e73"),
    "mpich5": Style(NAMES["mpich5"], "#009e73", "7 4"),
    "gloo": Style(NAMES["gloo"], "#cc79a7"),
    "floor": Style("floor", "#555555", "2 3"),
}
MODELS = {
    "ethernet": Style("simulated, Ethernet-like", "#0072b2", "7 4"),
    "rdma": Style("simulated, RDMA-like", "#e69f00", "7 4"),
}
SMALL = {
    "barrier": CELLS["barrier"],
    "allgather, 1 KiB": CELLS["1k"],
    "uneven allgather, 1 KiB": CELLS["uneven"],
}
MARKED = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)

Case = tuple[int, Cell]


def members_panel(title: str, lines: dict[Style, list[Point]]) -> Panel:
    return Panel(title, "members", lambda members: f"{members:,.0f}", lines)


def sizes_panel(title: str, lines: dict[Style, list[Point]]) -> Panel:
    return Panel(title, "size of a member's block", size_text, lines)


def draw_measured(results: Results, folder: Path) -> None:
    def lines(cell: Cell, arenas: list[Arena]) -> dict[Style, list[Point]]:
        return {
            style: [(a.members, f.median) for a in arenas if (f := results.best(a, cell, who))]
            for who, style in STYLES.items()
        }

    for medium, name in MEDIA.items():
        arenas = [arena for arena in results.arenas if arena.medium == medium]
        panels = [members_panel(title, lines(cell, arenas)) for title, cell in SMALL.items()]
        title = f"By {name} on {results.facts['Cores']} cores, each peer at its best"
        (folder / f"{medium}.svg").write_text(chart(title, panels), "utf-8")


def draw_simulated(folder: Path, most: int) -> None:
    rows: list[list[object]] = [["model", "members", "operation", "bytes", "simulated_us"]]

    def lines(cases: dict[int, Case]) -> dict[Style, list[Point]]:
        found: dict[Style, list[Point]] = {style: [] for style in MODELS.values()}
        for model, style in MODELS.items():
            for x, (members, cell) in cases.items():
                time = simulate(members, cell, model)
                found[style].append((x, time))
                rows.append([model, members, *cell, f"{time:.1f}"])
        return found

    def growing(cell: Cell, counts: list[int]) -> dict[int, Case]:
        return {n: (n, cell) for n in counts if n <= most}

    fixed = min(256, most)
    panels = [
        members_panel("barrier", lines(growing(CELLS["barrier"], [16, 128, 1024, 8192, 65536]))),
        members_panel("allgather, 1 KiB", lines(growing(CELLS["1k"], [16, 64, 256, 1024]))),
        sizes_panel(
            f"allgather, {fixed} members",
            lines(
                {size: (fixed, Cell("allgather", size)) for size in (32, 256, 2 * KIB, 16 * KIB)}
            ),
        ),
    ]
    title = "SIMULATED, not measured: convene on a cluster with one member a host"
    (folder / "simulated.svg").write_text(chart(title, panels), "utf-8")
    write_csv(folder / "simulated.csv", rows)


def rewrite(page: Path, results: Results) -> None:
    makers: dict[str, Callable[[Results], str]] = {name: make for name, (_, make) in TABLES.items()}
    makers.update(
        calibration=calibration_table,
        headline=headline_table,
        sealed_headline=sealed_headline_table,
    )

    def fill(match: "re.Match[str]") -> str:
        if match[2] not in makers:
            return match[0]
        return f"{match[1]}{makers[match[2]](results) or 'Not measured.'}\n{match[3]}"

    page.write_text(MARKED.sub(fill, page.read_text("utf-8")), "utf-8")


def publish(results: Results, folder: Path, pages: list[Path]) -> None:
    draw_measured(results, folder)
    for page in pages:
        rewrite(page, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=PUBLISHED, help="the race's folder")
    parser.add_argument("--most", type=int, default=65536, help="members to simulate")
    parser.add_argument("pages", type=Path, nargs="*", default=PAGES)
    options = parser.parse_args()
    publish(Results.read(options.results), options.results, options.pages)
    draw_simulated(options.results, options.most)


if __name__ == "__main__":
    main()
