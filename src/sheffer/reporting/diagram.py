"""Laying out a picture of a pipeline: boxes in columns from left to right, and wires in lanes between them."""

import textwrap
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

from sheffer.reporting.anatomy import Anatomy, Piece
from sheffer.reporting.naming import listed

_MOST_BOXES, _MOST_PORTS, _LETTERS = 40, 16, 24
_WIDTH, _HEIGHT, _LANE, _GAP, _PITCH, _TOP = 150, 48, 2, 8, 186, 34


@dataclass(eq=False)
class Box:
    """One with no ``kind`` is a wire's lane through a column."""

    kind: str
    title: str = ""
    detail: str = ""
    stage: int = 0
    sources: list[Box] = field(default_factory=list)
    column: int = 0
    x: float = 0
    y: float = 0

    @property
    def lines(self) -> list[str]:
        """As much of the title as fits."""
        return textwrap.wrap(self.title, _LETTERS, max_lines=2, placeholder=" …")

    @property
    def height(self) -> int:
        return _HEIGHT if self.kind else _LANE


@dataclass(frozen=True)
class Diagram:
    """``stages`` holds each one's number, left edge and width. A box's ``y`` is its middle."""

    boxes: list[Box]
    stages: list[tuple[int, float, float]]
    width: float
    height: float
    is_grouped: bool
    box_width: int = _WIDTH


def diagram_of(anatomy: Anatomy) -> Diagram:
    """A box for each cell of the model or, if they are too many, for each kind of hardware in each stage."""
    is_grouped = len({(own.stage, own.kind, own.origin) for own in anatomy.pieces.values()}) > _MOST_BOXES
    boxes = _boxes(anatomy, lambda own: (own.stage, own.kind, None if is_grouped else own.origin), is_grouped)
    columns = _columns(boxes)
    height = max(sum(box.height + _GAP for box in column) for column in columns)
    _untangle(columns, height)
    spans: dict[int, list[float]] = {}
    for box in boxes:
        if box.kind != "port":
            spans.setdefault(box.stage, []).append(box.x)
    margin = (_PITCH - _WIDTH) / 2 - 3
    stages = [(stage + 1, min(xs) - margin, max(xs) - min(xs) + _WIDTH + 2 * margin) for stage, xs in spans.items()]
    everything = [box for column in columns for box in column]
    return Diagram(everything, stages, _PITCH * (len(columns) - 1) + _WIDTH + 2, height + _TOP, is_grouped)


def _boxes(anatomy: Anatomy, key: Callable[[Piece], Hashable], is_grouped: bool) -> list[Box]:
    """In order, each reading only earlier ones. Where two groups feed each other, the wire back is left out."""
    design, groups, arrivals = anatomy.design, dict[Hashable, list[int]](), dict[int, float]()
    for place, piece in anatomy.pieces.items():
        arrivals[place] = piece.ns + max((arrivals[source] for source in piece.sources), default=0)
        groups.setdefault(key(piece), []).append(place)
    inputs = _port_boxes([(port.name, port.bits) for port in design.inputs], "inputs", is_grouped)
    homes, boxes = dict[int, Box](), list(dict.fromkeys(inputs))

    def wire(box: Box, ports: frozenset[int], places: frozenset[int]) -> None:
        found = [*(inputs[port] for port in sorted(ports)), *(homes[own] for own in sorted(places) if own in homes)]
        box.sources = list(dict.fromkeys([*box.sources, *found]))

    def order(places: list[int]) -> tuple[int, float]:
        return anatomy.pieces[places[0]].stage, (fmean if is_grouped else max)(arrivals[own] for own in places)

    for places in sorted(groups.values(), key=order):
        pieces = [anatomy.pieces[place] for place in places]
        first, size = pieces[0], f"{sum(piece.luts for piece in pieces):,.0f} LUT"
        box = Box(first.kind, first.kind, size, first.stage)
        if first.name and not is_grouped:
            box.title, box.detail = first.name, f"{first.kind}, {size}"
        wire(box, *(frozenset().union(*(getattr(own, side) for own in pieces)) for side in ("inputs", "sources")))
        homes |= dict.fromkeys(places, box)
        boxes.append(box)
    outputs = _port_boxes([(port.name, port.bits) for port in design.outputs], "outputs", is_grouped)
    for box, read in zip(outputs, anatomy.outputs, strict=True):
        box.stage = 1 + max((piece.stage for piece in anatomy.pieces.values()), default=0)
        wire(box, *read)
    for box in inputs:
        box.stage = -1
    return boxes + list(dict.fromkeys(outputs))


def _port_boxes(ports: list[tuple[str, int]], word: str, is_grouped: bool) -> list[Box]:
    """The box of each port. Many share one."""
    if len(ports) > (_MOST_PORTS // 2 if is_grouped else _MOST_PORTS):
        return [Box("port", f"{len(ports):,} {word}", listed([name for name, _ in ports]))] * len(ports)
    return [Box("port", name, f"{bits} bit{'s' * (bits > 1)}") for name, bits in ports]


def _columns(boxes: list[Box]) -> list[list[Box]]:
    """Each stage starts in a new column. A wire that skips columns gets a lane in each."""
    columns: list[list[Box]] = []
    stage, start, lanes = None, 0, dict[tuple[Box, int], Box]()

    def reaching(source: Box, column: int) -> Box:
        last = source
        for passed in range(source.column + 1, column + 1):
            if (source, passed) not in lanes:
                lanes[source, passed] = Box("", sources=[last], column=passed)
                columns[passed].append(lanes[source, passed])
            last = lanes[source, passed]
        return last

    for box in boxes:
        if box.stage != stage:
            stage, start = box.stage, len(columns)
        box.column = max([start, *(source.column + 1 for source in box.sources)])
        if box.column == len(columns):
            columns.append([])
        columns[box.column].append(box)
        box.sources = [reaching(source, box.column - 1) for source in box.sources]
    return columns


def _untangle(columns: list[list[Box]], height: float) -> None:
    """Sweep both ways, and sort each column by where its neighbours are."""
    readers: dict[Box, list[Box]] = {}
    for box in (box for column in columns for box in column):
        for source in box.sources:
            readers.setdefault(source, []).append(box)
    for forwards in (True, False, True, False, True):
        for column in columns if forwards else reversed(columns):
            near = {box: (box.sources if forwards else readers.get(box)) or [box] for box in column}
            column.sort(key={box: fmean(other.y for other in near[box]) for box in column}.__getitem__)
            ends = list(accumulate(box.height + _GAP for box in column))
            for box, end in zip(column, ends, strict=True):
                box.x, box.y = 1 + box.column * _PITCH, _TOP + (height - ends[-1]) / 2 + end - _GAP - box.height / 2
