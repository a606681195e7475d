"""Intervals that hold a real graph's values and slopes over boxes, rounded outwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyder

from sheffer.cells import kinds
from sheffer.cells.elementary import ELEMENTARY, Interval, hull, product_bounds
from sheffer.cells.graph import Graph
from sheffer.cells.intervals import outward, real_bounds
from sheffer.cells.kinds import Array


@dataclass(frozen=True)
class Decoding(kinds.Fill):
    """What a port's codes stand for, in a curve. Bounds take it to be convex, as a floating-point port is."""

    function: Callable[[Array], Array] = np.exp

    def apply(self, *values: Array) -> Array:
        return self.function(values[0])


def values_and_slopes(graph: Graph, lows: Array, highs: Array) -> tuple[list[Interval], list[list[Interval]]]:
    """For each output: its interval in each box, and its slope's along each input. A jump's slope is unbounded."""
    values, by_input = real_bounds(graph, lows, highs, rounded=True), []
    with np.errstate(all="ignore"):
        for axis in range(lows.shape[1]):
            slopes: list[Interval | None] = []
            for place, cell in enumerate(graph.cells):
                inner = [slopes[source] for source in cell.sources]
                if isinstance(cell, kinds.Input):
                    slopes.append((1.0, 1.0) if cell.port == axis else None)
                elif any(inner):
                    sources = [values[source] for source in cell.sources]
                    slopes.append(
                        outward(_slope(cell, values[place], sources, [slope or (0.0, 0.0) for slope in inner]))
                    )
                else:
                    slopes.append(None)
            by_input.append([slopes[output] or (0.0, 0.0) for output in graph.outputs])
    return [values[output] for output in graph.outputs], [list(slopes) for slopes in zip(*by_input, strict=True)]


def enclosures(graph: Graph, lows: Array, highs: Array) -> list[Interval]:
    """For each output, its interval in each box. Its slopes narrow that, which matters where terms cancel."""
    middles = (lows + highs) / 2
    values, slopes = values_and_slopes(graph, lows, highs)
    centres = real_bounds(graph, middles, middles, rounded=True)
    found = []
    with np.errstate(all="ignore"):
        for (low, high), output, by_axis in zip(values, graph.outputs, slopes, strict=True):
            reach = sum(
                np.maximum(-least, most) * radius
                for (least, most), radius in zip(by_axis, (highs - middles).T, strict=True)
            )
            found.append((np.fmax(low, centres[output][0] - reach), np.fmin(high, centres[output][1] + reach)))
    return found


def _slope(cell: kinds.Cell, value: Interval, sources: Sequence[Interval], slopes: Sequence[Interval]) -> Interval:
    match cell:
        case kinds.Sum():
            return kinds.Sum(cell.sources, cell.weights, 0).bounds(*slopes)
        case kinds.Mul():
            left, right = product_bounds(slopes[0], sources[1]), product_bounds(sources[0], slopes[1])
            return left[0] + right[0], left[1] + right[1]
        case kinds.Exp():
            return product_bounds(value, slopes[0])
        case kinds.Ln():
            low, high = sources[0]
            clear = (low > (cell.floor or 0)) | (high < -(cell.floor or 0))
            return product_bounds((np.where(clear, 1 / high, -np.inf), np.where(clear, 1 / low, np.inf)), slopes[0])
        case kinds.Function() if own := ELEMENTARY[cell.name].slope:
            return product_bounds(own.bounds(sources[0]), slopes[0])
        case Decoding():
            low, high = sources[0]
            return product_bounds(
                (cell.apply(low) - cell.apply(low - 1), cell.apply(high + 1) - cell.apply(high)), slopes[0]
            )
        case kinds.Limit():
            series = kinds.series_bounds(polyder(cell.series) / cell.radius, cell.within(sources[1]))
            return kinds.either(cell.nearness(sources[1]), product_bounds(series, slopes[1]), slopes[0])
        case kinds.Select():
            return _unless(sources[0][0] != sources[0][1], kinds.either(sources[0], slopes[1], slopes[2]))
        case kinds.Compare() | kinds.Gate():
            return _unless(value[0] != value[1], (0.0, 0.0))
    return hull(-np.inf, np.inf)


def _unless(jumps: Array, slope: Interval) -> Interval:
    return np.where(jumps, -np.inf, slope[0]), np.where(jumps, np.inf, slope[1])
