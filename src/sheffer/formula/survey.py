"""What the cells of a growing real graph do over the box of its inputs: their extremes, signs and zeros."""

import math
from functools import cache

import numpy as np

from sheffer.cells.identities import RealBuilder
from sheffer.cells.intervals import Extreme, extreme
from sheffer.cells.kinds import Array, Input, Select, Sum

_SAMPLE_ROWS = 4096
_CLEARANCE = 1e-6  # of a cell's largest value, where intervals cannot show that it stays away from zero


class Survey:
    """``box`` is a row of lows and a row of highs."""

    def __init__(self, builder: RealBuilder, box: Array) -> None:
        self.builder, self.box = builder, box
        self.extreme, self.inputs_of = cache(self._extreme), cache(self._inputs_of)
        self.rows = np.random.default_rng(0).uniform(box[0], box[1], (_SAMPLE_ROWS, box.shape[1]))

    def values(self, cell: int, rows: Array) -> Array:
        return self.builder.graph([cell]).evaluate(rows)[:, 0]

    def _inputs_of(self, cell: int) -> frozenset[int]:
        return frozenset(found.port for found in self.builder.graph([cell]).cells if isinstance(found, Input))

    def _extreme(self, cell: int, largest: bool) -> Extreme:
        graph = self.builder.graph([cell])
        found, last = extreme(graph, graph.outputs[0], self.box, largest=largest, zero_matters=True), graph.cells[-1]
        if isinstance(last, Sum) and len(last.sources) + bool(last.bias) > 1:
            # A sum that should cancel exactly misses zero by a rounding error.
            values = graph.trace(found.point[None])
            size = max(
                abs(weight * values[source][0]) for source, weight in zip(last.sources, last.weights, strict=True)
            )
            if abs(found.reached) <= 1e-13 * size < math.inf:
                return Extreme(0.0, 0.0, found.point)
        return found

    def sign(self, cell: int) -> int:
        """1 or -1 if the cell keeps that sign and stays clear of zero, else 0."""
        least, most = self.extreme(cell, False), self.extreme(cell, True)
        for sign, near, far in ((1, least, most), (-1, most, least)):
            # Never refuse on a loose interval alone: values that stay well away from zero will do.
            if sign * near.bound > 0 or sign * near.reached > _CLEARANCE * abs(far.reached):
                return sign
        return 0

    def side(self, cell: int) -> int:
        """As `sign`, but the cell may touch zero."""
        return self.sign(cell) or (self.extreme(cell, False).bound >= 0) - (self.extreme(cell, True).bound <= 0)

    def gap(self, cell: int) -> float | None:
        """For a cell that holds a choice and jumps across zero: a magnitude that it stays well above."""
        if self.sign(cell) or not any(isinstance(found, Select) for found in self.builder.graph([cell]).cells):
            return None
        size = self.builder.magnitude(cell)
        return self.extreme(size, False).reached / 2 if self.sign(size) else None

    def is_clear(self, cell: int) -> bool:
        """Whether the cell stays away from zero."""
        return bool(self.sign(cell) or self.gap(cell))

    def zero_of(self, cell: int) -> Array:
        least, most = self.extreme(cell, False), self.extreme(cell, True)
        if not least.reached < 0 < most.reached:
            return self._tidied(min(least, most, key=lambda end: abs(end.reached)).point)
        graph, below, above = self.builder.graph([cell]), least.point, most.point
        for _ in range(60):
            middle = (below + above) / 2
            below, above = (middle, above) if graph.evaluate(middle[None])[0, 0] < 0 else (below, middle)
        return self._tidied(above)

    def _tidied(self, point: Array) -> Array:
        return np.where(np.abs(point) < 1e-12 * np.abs(self.box).max(axis=0), 0.0, point).clip(*self.box)
