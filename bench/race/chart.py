"""Log-log line charts, side by side, as SVG."""

import math
from typing import Callable, NamedTuple
from xml.sax.saxutils import escape

WIDTH, HEIGHT, MARGIN = 900, 380, 20
TOP, BOTTOM, AXIS = 100, 325, 56
INK, FAINT, GRID = "#222222", "#666666", "#e3e3e3"

Point = tuple[float, float]


class Style(NamedTuple):
    name: str
    colour: str
    dashes: str = "none"
    width: float = 1.6


class Panel(NamedTuple):
    title: str
    axis: str
    label: Callable[[float], str]  # of a value along the axis
    lines: dict[Style, list[Point]]  # microseconds against that value


def text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def line(points: list[Point], style: Style) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<polyline points="{path}" fill="none" stroke="{style.colour}" '
        f'stroke-width="{style.width}" stroke-dasharray="{style.dashes}"/>'
    )


def time_text(exponent: int) -> str:
    unit = min(max(exponent // 3, 0), 2)
    return f"{10.0 ** (exponent - 3 * unit):g} {('µs', 'ms', 's')[unit]}"


def draw_panel(panel: Panel, left: float, right: float) -> list[str]:
    points = [point for points in panel.lines.values() for point in points]
    values = sorted({x for x, _ in points})
    low = math.floor(math.log10(min(y for _, y in points)))
    high = math.floor(math.log10(max(y for _, y in points))) + 1
    span = math.log(values[-1] / values[0]) or 1

    def x_of(value: float) -> float:
        return left + 10 + (right - left - 20) * math.log(value / values[0]) / span

    def y_of(exponent: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (exponent - low) / (high - low)

    middle, faint = (left + right) / 2, f' fill="{FAINT}"'
    parts = [
        text(middle, TOP - 14, panel.title, more=' font-weight="bold"'),
        text(middle, BOTTOM + 38, panel.axis, more=faint),
    ]
    for exponent in range(low, high + 1):
        y = y_of(exponent)
        parts += [
            line([(left, y), (right, y)], Style("", GRID, width=1)),
            text(left - 6, y + 4, time_text(exponent), "end", faint),
        ]
    parts += [text(x_of(value), BOTTOM + 18, panel.label(value), more=faint) for value in values]
    for style, points in reversed(panel.lines.items()):  # the first lies on top
        placed = [(x_of(x), y_of(math.log10(y))) for x, y in points]
        parts.append(line(placed, style))
        parts += [
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{style.width + 1}" fill="{style.colour}"/>'
            for x, y in placed
        ]
    return parts


def chart(title: str, panels: list[Panel]) -> str:
    panels = [panel for panel in panels if any(panel.lines.values())]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(MARGIN, 28, title, "start", ' font-size="15" font-weight="bold"'),
    ]
    x = MARGIN
    for style in {style: None for panel in panels for style in panel.lines if panel.lines[style]}:
        parts += [line([(x, 50), (x + 26, 50)], style), text(x + 32, 54, style.name, "start")]
        x += 56 + 7 * len(style.name)
    for index, panel in enumerate(panels):
        step = (WIDTH - MARGIN) / len(panels)
        parts += draw_panel(panel, MARGIN / 2 + index * step + AXIS, (index + 1) * step)
    return "\n".join([*parts, "</svg>", ""])
