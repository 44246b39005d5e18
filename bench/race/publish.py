"""Draws the plots beside a race's results, and rewrites the tables between a page's markers."""

import argparse
import re
from pathlib import Path
from typing import Callable

from chart import Panel, Point, Style, chart
from results import (
    CELLS,
    KIB,
    NAMES,
    PUBLISHED,
    TABLES,
    Cell,
    Results,
    headline_table,
    size_text,
    write_csv,
)
from simulate import calibration_table, simulate

STYLES = {
    "convene": Style("convene", "#0072b2", width=2.8),
    "openmpi": Style(NAMES["openmpi"], "#d55e00"),
    "mpich": Style(NAMES["mpich"], "#009e73"),
    "gloo": Style(NAMES["gloo"], "#cc79a7"),
    "floor": Style("bare sockets", "#555555", "2 3"),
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


def measured(results: Results, cases: dict[int, Case]) -> dict[Style, list[Point]]:
    return {
        style: [
            (x, figure.median) for x, case in cases.items() if (figure := results.best(*case, who))
        ]
        for who, style in STYLES.items()
    }


def draw_measured(results: Results, folder: Path) -> None:
    where = f"loopback TCP on {results.facts['Cores']} cores, each peer at its best"
    by_members = [
        members_panel(title, measured(results, {n: (n, cell) for n in results.member_counts}))
        for title, cell in SMALL.items()
    ]
    allgathers = [cell for cell in CELLS.values() if cell.operation == "allgather"]
    by_size = [
        sizes_panel(
            f"{n} members", measured(results, {cell.size: (n, cell) for cell in allgathers})
        )
        for n in results.member_counts
    ]
    (folder / "members.svg").write_text(
        chart(f"Time against members: {where}", by_members), "utf-8"
    )
    (folder / "sizes.svg").write_text(
        chart(f"Allgather time against size: {where}", by_size), "utf-8"
    )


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
    makers.update(calibration=calibration_table, headline=headline_table)

    def fill(match: "re.Match[str]") -> str:
        if match[2] not in makers:
            return match[0]
        return f"{match[1]}{makers[match[2]](results) or 'Not measured.'}\n{match[3]}"

    page.write_text(MARKED.sub(fill, page.read_text("utf-8")), "utf-8")


def main() -> None:
    pages = [folder / "README.md" for folder in (PUBLISHED.parent, PUBLISHED.parent.parent)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=PUBLISHED, help="the race's folder")
    parser.add_argument("--most", type=int, default=65536, help="members to simulate")
    parser.add_argument("pages", type=Path, nargs="*", default=filter(Path.exists, pages))
    options = parser.parse_args()
    results = Results.read(options.results)
    draw_measured(results, options.results)
    for page in options.pages:
        rewrite(page, results)
    draw_simulated(options.results, options.most)


if __name__ == "__main__":
    main()
