"""Interval analysis: exact for integer graphs, and tightened by subdivision for real ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sheffer.cells.elementary import Interval
from sheffer.cells.graph import Graph
from sheffer.cells.kinds import (
    Array,
    Cell,
    Compare,
    Const,
    Exp2,
    Gate,
    Input,
    Known,
    Log2,
    Product,
    Shift,
    Slice,
    Table,
)
from sheffer.cells.words import Word

MAX_BITS = 62  # so that every wire fits NumPy's int64
LARGEST = 1e150  # of a real value, so that its square is still a float
_ROUNDING = 2.0**-50
_MAX_BOXES = 1024
_MAX_SPLITS = 80


class TooWideError(ValueError):
    """A wire would need more than MAX_BITS bits."""


def width(low: int, high: int) -> int:
    """The bits that hold ``low..high``, with a sign bit if ``low`` is negative."""
    return max(high.bit_length(), 1) if low >= 0 else max(max(high, 0).bit_length(), (~low).bit_length()) + 1


def integer_bounds(
    cell: Cell, ranges: Sequence[tuple[int, int]], code_ranges: Sequence[tuple[int, int]]
) -> tuple[int, int]:
    """The range of one integer cell, from the ranges of the cells before it."""
    if isinstance(cell, Input):
        return code_ranges[cell.port]
    if isinstance(cell, Const):
        return int(cell.value), int(cell.value)
    sources = [ranges[source] for source in cell.sources]
    if isinstance(cell, Gate) and sources == [(0, 1), (0, 1)]:
        return 0, 1
    if isinstance(cell, Table) and not 0 <= sources[0][0] <= sources[0][1] < len(cell.entries):
        raise ValueError(f"a table of {len(cell.entries)} entries is read at {sources[0]}")
    if isinstance(cell, Slice) and (cell.width or 0) > MAX_BITS:
        raise TooWideError(f"a wire needs {cell.width} bits, and the limit is {MAX_BITS}")
    if isinstance(cell, Shift) and sources[1][0] < 0:
        raise ValueError("a shift's amount may be negative")
    if isinstance(cell, Product) and not (
        cell.drop >= 0
        and 0 < cell.digits <= MAX_BITS // 2
        and -cell.excess <= sources[1][0] <= sources[1][1] <= 2 * cell.excess
    ):
        raise ValueError(f"a product of {cell.digits} digits is taken of {sources[1]}")
    if isinstance(cell, Product) and width(*sources[0]) + cell.shifts()[-1] >= MAX_BITS:
        raise TooWideError(f"a product's rows need over {MAX_BITS} bits")
    if isinstance(cell, Exp2 | Log2) and not (
        Word(cell.bits).holds(*sources[0]) and (isinstance(cell, Exp2) or sources[0][0] > 0)
    ):
        raise ValueError(f"{cell.kind} on {cell.bits} bits is taken of {sources[0]}")
    # Arrays of Python's own integers, so that the analysis cannot overflow.
    exact = [(np.array([low], object), np.array([high], object)) for low, high in sources]
    low, high = (int(end[0]) for end in cell.bounds(*exact))
    if width(low, high) > MAX_BITS:
        raise TooWideError(f"a wire needs {width(low, high)} bits, and the limit is {MAX_BITS}")
    return low, high


def integer_ranges(graph: Graph, code_ranges: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The range of every cell, over every code that the ports can carry."""
    ranges: list[tuple[int, int]] = []
    for cell in graph.cells:
        ranges.append(integer_bounds(cell, ranges, code_ranges))
    return ranges


def live_widths(graph: Graph, ranges: Sequence[tuple[int, int]]) -> list[int]:
    """How many of each cell's low bits are read. An adder needs no more, and may wrap above them."""
    widths, read = [width(*ends) for ends in ranges], dict.fromkeys(graph.outputs, MAX_BITS)
    for place, cell in reversed(list(enumerate(graph.cells))):
        widths[place] = min(widths[place], read.get(place, MAX_BITS))
        wanted = widths[place] if isinstance(cell, Known) else MAX_BITS
        if isinstance(cell, Slice):
            wanted = cell.low + (widths[place] if cell.width is None else min(cell.width, widths[place]))
        for source in cell.sources:
            read[source] = max(read.get(source, 0), wanted)
    return widths


def outward(interval: Interval, slack: float = _ROUNDING) -> Interval:
    """An interval that is wider by more than one operation's rounding. An undefined end could be anything."""
    low, high = interval
    return np.fmax(low * (1 - slack * np.sign(low)), -np.inf), np.fmin(high * (1 + slack * np.sign(high)), np.inf)


def real_bounds(graph: Graph, lows: Array, highs: Array, *, rounded: bool = False) -> list[Interval]:
    """An interval for every cell of a real graph, in each box. A box is a row of ``lows`` and ``highs``.

    With ``rounded``, the intervals also hold what exact arithmetic would give.
    """
    bounds: list[Interval] = []
    with np.errstate(all="ignore"):
        for cell in graph.cells:
            if isinstance(cell, Input):
                low, high = lows[:, cell.port], highs[:, cell.port]
            elif isinstance(cell, Const):
                low = high = np.full(len(lows), float(cell.value))
            else:
                low, high = cell.bounds(*(bounds[source] for source in cell.sources))
            exact = not rounded or isinstance(cell, Input | Const | Compare | Gate)
            bounds.append(outward((low, high), 0 if exact else _ROUNDING))
    return bounds


@dataclass(frozen=True)
class Extreme:
    """A cell's value never passes ``bound``, and is ``reached`` at the input ``point``."""

    bound: float
    reached: float
    point: Array


def extreme(graph: Graph, place: int, box: Array, *, largest: bool, zero_matters: bool = False) -> Extreme:
    """The least or largest value of a real cell in a box (a row of lows, a row of highs), by branch and bound.

    The search ends once the bound is within 1% of the values seen. With ``zero_matters`` it also goes on
    while the bound and the best value lie on different sides of zero.
    """
    graph = Graph.pruned(graph.cells, [place])
    axes = [cell.port for cell in graph.cells if isinstance(cell, Input)]
    sign = -1.0 if largest else 1.0
    lows, highs = box[:1].astype(float), box[1:].astype(float)
    random = np.random.default_rng(0)
    best, worst, point, floor = np.inf, -np.inf, lows[0], np.inf
    for split in range(_MAX_SPLITS + 1):
        # Extremes mostly lie in corners, so look at some of them as well as at the centres.
        picks = random.integers(len(lows), size=256)
        corners = np.where(random.random((256, lows.shape[1])) < 0.5, lows[picks], highs[picks])
        points = np.concatenate([(lows + highs) / 2, corners])
        values = sign * graph.evaluate(points)[:, 0]
        known = np.where(np.isnan(values), np.inf, values)
        if known.min() < best:
            best, point = float(known.min()), points[known.argmin()]
        worst = max(worst, float(values[np.isfinite(values)].max(initial=-np.inf)))
        bounds = sign * real_bounds(graph, lows, highs)[-1][largest]
        enough = best - 0.01 * (worst - best) if np.isfinite([best, worst]).all() else best
        if zero_matters and best > 0:
            enough = max(enough, best / 2)
        order = np.argsort(bounds, kind="stable")
        still_open = order[bounds[order] < enough][: _MAX_BOXES if split < _MAX_SPLITS and axes else 0]
        floor = min(floor, float(np.delete(bounds, still_open).min(initial=np.inf)))
        if not len(still_open):
            break
        lows, highs = _halve(lows[still_open], highs[still_open], axes[split % len(axes)])
    return Extreme(sign * min(floor, best), sign * best, point)


def _halve(lows: Array, highs: Array, axis: int) -> tuple[Array, Array]:
    upper_lows, lower_highs = lows.copy(), highs.copy()
    upper_lows[:, axis] = lower_highs[:, axis] = (lows[:, axis] + highs[:, axis]) / 2
    return np.concatenate([lows, upper_lows]), np.concatenate([lower_highs, highs])
