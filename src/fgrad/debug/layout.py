"""Laying out a graph in rows, from top to bottom, and writing it as SVG."""

from __future__ import annotations

import html
import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

_CHARACTER, _LINE, _PADDING, _GAP, _ROW_GAP = 7.3, 15, 8, 14, 28
_LONGEST_LINE = 48
_FILLS = {
    "input": "#dcebfa",
    "operation": "#ffffff",
    "effect": "#fde3dc",
    "nested": "#fdf4dc",
    "output": "#ddf2dd",
}


@dataclass(eq=False)
class Box:
    """A node. In a graph, which is a list, it comes after its parents."""

    kind: str
    lines: Sequence[str]  # A title, and details.
    parents: Sequence[Box] = ()  # Their arrows arrive in this order, from the left.
    graphs: Sequence[tuple[str, Sequence[Box]]] = ()  # Drawn inside it, under their names.
    tooltip: str = ""


class Picture(NamedTuple):
    svg: str
    width: float
    height: float


@dataclass(eq=False)
class _Slot:
    """A place in a row, for a box or for a line that passes by."""

    picture: Picture
    above: list[_Slot]
    below: list[_Slot] = field(default_factory=list)
    x: float = 0  # Of its middle.


def _escaped(text: str) -> str:
    """XML has no way to write most control characters."""
    return html.escape("".join(c if c.isprintable() else "\ufffd" for c in text))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…"


def _width(text: str) -> float:
    return _CHARACTER * sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _moved(picture: Picture, x: float, y: float) -> str:
    return f'<g transform="translate({x:.0f},{y:.0f})">{picture.svg}</g>'


def _panel(lines: Sequence[str], inside: Sequence[Picture], fill: str, stroke: str) -> Picture:
    """Lines of text over a row of pictures, in a frame."""
    lines = list(map(_shortened, lines))
    top = len(lines) * _LINE + _PADDING
    across = sum(each.width + _PADDING for each in inside) - _PADDING
    width = max([across, *map(_width, lines)]) + 2 * _PADDING
    height = top + max((each.height + _PADDING for each in inside), default=0)
    size = f'width="{width:.0f}" height="{height:.0f}"'
    parts = [f'<rect {size} rx="5" fill="{fill}" stroke="{stroke}"/>']
    for number, line in enumerate(lines):
        style = 'fill="#555"' if number else 'fill="#111" font-weight="bold"'
        place = f'x="{width / 2:.0f}" y="{(number + 1) * _LINE}"'
        parts.append(f"<text {place} {style}>{_escaped(line)}</text>")
    x = (width - across) / 2
    for each in inside:
        parts.append(_moved(each, x, top))
        x += each.width + _PADDING
    return Picture("".join(parts), width, height)


def _box(box: Box) -> Picture:
    inside = [_panel([name], [_graph(boxes)], "#fafafa", "#bbb") for name, boxes in box.graphs]
    picture = _panel(box.lines, inside, _FILLS[box.kind], "#555")
    title = f"<title>{_escaped(box.tooltip)}</title>" if box.tooltip else ""
    return picture._replace(svg=title + picture.svg)


def _rows(boxes: Sequence[Box]) -> list[list[_Slot]]:
    """Put each box just above its first reader. A value's long edges share one line."""
    heights: dict[Box, int] = defaultdict(int)
    for box in reversed(boxes):
        for parent in box.parents:
            heights[parent] = max(heights[parent], heights[box] + 1)
    top = max(heights.values(), default=0)
    depths: dict[Box, int] = {}
    for box in boxes:
        is_end = not heights[box] and box.parents  # It need not sink to the last row.
        depths[box] = max(depths[p] for p in box.parents) + 1 if is_end else top - heights[box]
    rows: list[list[_Slot]] = [[] for _ in range(top + 1)]
    trails: dict[Box, list[_Slot]] = {}

    def add(row: int, picture: Picture, above: list[_Slot]) -> _Slot:
        rows[row].append(slot := _Slot(picture, above))
        for each in above:
            each.below.append(slot)
        return slot

    for box in boxes:
        above = []
        for parent in box.parents:
            trail, start = trails[parent], depths[parent]
            while start + len(trail) < depths[box]:
                trail.append(add(start + len(trail), Picture("", 0, 0), trail[-1:]))
            above.append(trail[depths[box] - start - 1])
        trails[box] = [add(depths[box], _box(box), above)]
    return rows


def _place(row: list[_Slot], is_downward: bool) -> None:
    """Order a row by where its neighbours are, and put it as near to them as its widths allow."""
    wanted = {}
    for slot in row:
        neighbours = slot.above if is_downward else slot.below
        wanted[slot] = fmean([each.x for each in neighbours]) if neighbours else slot.x
    row.sort(key=wanted.__getitem__)
    edges = itertools.accumulate(slot.picture.width + _GAP for slot in row)
    packed = [edge - (slot.picture.width + _GAP) / 2 for slot, edge in zip(row, edges)]
    runs: list[tuple[float, int]] = []  # Slots that touch move together: a shift, and a count.
    for slot, x in zip(row, packed):
        shift, count = wanted[slot] - x, 1
        while runs and runs[-1][0] > shift:
            other, more = runs.pop()
            shift, count = (shift * count + other * more) / (count + more), count + more
        runs.append((shift, count))
    for slot, x, shift in zip(row, packed, [s for s, count in runs for _ in range(count)]):
        slot.x = x + shift


def _graph(boxes: Sequence[Box]) -> Picture:
    if not boxes:
        return Picture("", 0, 0)
    rows = _rows(boxes)
    for is_downward in (True, False) * 3:
        for row in rows if is_downward else reversed(rows):
            _place(row, is_downward)
    slots = list(itertools.chain(*rows))
    left = min(slot.x - slot.picture.width / 2 for slot in slots)
    right = max(slot.x + slot.picture.width / 2 for slot in slots)
    lines, heads, parts, y = [], [], [], 0.0
    for row in rows:
        height = max(slot.picture.height for slot in row)
        for slot in row:
            x, (svg, width, own_height) = slot.x - left, slot.picture
            spacing = min(_GAP, width / (len(slot.above) + 1))
            for number, source in enumerate(slot.above):
                start, end = source.x - left, x + spacing * (number - (len(slot.above) - 1) / 2)
                tip = y - 6 * bool(svg)
                middle = (y - _ROW_GAP + tip) / 2
                lines.append(
                    f"M{start:.0f} {y - _ROW_GAP:.0f}C{start:.0f} {middle:.0f} "
                    f"{end:.0f} {middle:.0f} {end:.0f} {tip:.0f}"
                )
                heads += [f"M{end:.0f} {y:.0f}l-3-6h6z"] * bool(svg)
            if slot.below:
                lines.append(f"M{x:.0f} {y + own_height:.0f}V{y + height:.0f}")
            parts += [_moved(slot.picture, x - width / 2, y)] * bool(svg)
        y += height + _ROW_GAP
    edges = f'<path d="{"".join(lines)}" fill="none" stroke="#777"/>'
    edges += f'<path d="{"".join(heads)}" fill="#777"/>'
    return Picture(edges * bool(lines) + "".join(parts), right - left, y - _ROW_GAP)


def as_svg(boxes: Sequence[Box]) -> str:
    picture = _graph(boxes)
    width, height = round(picture.width + 2 * _GAP), round(picture.height + 2 * _GAP)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="12" '
        f'text-anchor="middle"><rect width="{width}" height="{height}" fill="#fff"/>'
        f"{_moved(picture, _GAP, _GAP)}</svg>"
    )
