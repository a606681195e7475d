"""Functions in terms of what a tile has: sums, products, exp, ln and choices."""

import math
from functools import partial

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.polynomial.chebyshev import cheb2poly

from sheffer.cells import Graph, kinds
from sheffer.cells.elementary import ELEMENTARY
from sheffer.cells.identities import RealBuilder
from sheffer.cells.intervals import TooWideError
from sheffer.cells.kinds import Array
from sheffer.quantise.curves import Function


def expanded(function: Graph, low: float, high: float, bits: int) -> Graph:
    """A graph of one input that ends in a Function or a Limit, to about so many bits between those ends."""
    builder, last = _Expander(bits), function.cells[-1]
    v = builder.input(0)
    result = builder.polynomial(partial(_values, function), v, low, high)
    if result is None and isinstance(last, kinds.Limit):
        result = builder.around(function, v, low, high)
    elif result is None and isinstance(last, kinds.Function):
        result = builder.identity(last.name, v, low, high)
    if result is None:
        raise TooWideError("a function has no short series")
    return builder.graph([result])


def _values(function: Graph, values: Array) -> Array:
    return function.evaluate(values[:, None])[:, 0]


class _Expander(RealBuilder):
    def __init__(self, bits: int) -> None:
        super().__init__()
        self.bits = bits

    def polynomial(
        self, function: Function, v: int, low: float, high: float, products: int | None = None
    ) -> int | None:
        """By Horner's rule, if so many products will do. An odd or even one is taken of the square."""
        middle, radius, products = (low + high) / 2, (high - low) / 2 or 1.0, products or self.bits // 3
        series = Chebyshev.interpolate(lambda t: function(middle + radius * t), 64).coef
        allowed = np.abs(series[1:]).sum() * 0.5**self.bits
        series = np.where(np.abs(series) > allowed / 1e4, series, 0)
        degree = max(int(np.count_nonzero(np.cumsum(np.abs(series[::-1])) > allowed)) - 1, 1)
        stride = 2 if degree > 2 and not series[1 + degree % 2 :: 2].any() else 1
        if not np.isfinite(series).all() or degree // stride > products:
            return None
        terms: list[float] = [*cheb2poly(series[: degree + 1]).tolist(), *[0.0] * degree]
        t = self.line(v, 1 / radius, -middle / radius)
        power, odd = self.times(t, t) if stride == 2 else t, degree % stride
        total = self.const(terms[degree])
        for k in range(degree - stride, -1, -stride):
            total = self.line(self.times(total, power), 1.0, terms[k])
        return self.line(self.times(total, t), 1.0, terms[0]) if odd else total

    def around(self, function: Graph, v: int, low: float, high: float) -> int | None:
        """A series near a removable singularity, and the function as it is written elsewhere."""
        limit = function.cells[-1]
        assert isinstance(limit, kinds.Limit)
        distance = self.magnitude(self.line(v, 1.0, -limit.centre))
        for radius in max(high - limit.centre, limit.centre - low) * 0.75 ** np.arange(1, 40):
            far, ends = self.compare(distance, radius), (limit.centre - radius, limit.centre + radius)
            series = self.polynomial(partial(_values, function), self.select(far, self.const(limit.centre), v), *ends)
            if series is not None:
                break
        else:
            return None
        away = self.select(far, v, self.const(high if high > ends[1] else low))

        def rule(_: int, cell: kinds.Cell) -> int | None:
            if isinstance(cell, kinds.Ln) and cell.floor:
                return self.ln(cell.sources[0], radius / 2)
            return away if isinstance(cell, kinds.Input) else None

        return self.select(far, self.copy(Graph.pruned(function.cells, limit.sources[:1]), rule)[0], series)

    def identity(self, name: str, v: int, low: float, high: float) -> int | None:
        size, (least, most) = self.magnitude(v), map(float, ELEMENTARY["abs"].bounds((low, high)))
        match name:
            case "sin" | "cos":
                return self._wave(name, v, low, high)
            case "tan":
                side = math.copysign(1, math.cos((low + high) / 2))
                return self.times(self.function("sin", v), self.line(self.power(self.function("cos", v), -1), side))
            case "sinh" | "cosh":
                return self.sum([(self.exp(v), 0.5), (self.exp(self.line(v, -1.0)), 0.5 if name == "cosh" else -0.5)])
            case "acos":
                return self.line(self.function("asin", v), -1.0, math.pi / 2)
            case "atanh":
                return self.sum([(self.ln(self.line(v, 1.0, 1.0)), 0.5), (self.ln(self.line(v, -1.0, 1.0)), -0.5)])
            case "acosh":
                root = self.exp(self.sum([(self.ln(self.line(v, 1.0, side)), 0.5) for side in (1.0, -1.0)]))
                return self.ln(self.sum([(v, 1.0), (root, 1.0)]))
            case "tanh":
                upper = self.line(self.power(self.line(self.exp(self.line(size, -2.0)), 1.0, 1.0), -1), 2.0, -1.0)
            case "gd":
                upper = self._series(lambda w: np.pi / 2 - 2 * np.arctan(w), self.exp(self.line(size, -1.0)), 0, 1)
            case "asinh":
                # Of the size plus one, so that no word has to hold a square.
                shifted = self.line(size, 1.0, 1.0)
                rest = self._series(
                    lambda r: np.log(1 - r + np.hypot(1 - r, r)),
                    self.power(shifted, -1),
                    1 / (1 + most),
                    1 / (1 + least),
                )
                upper = self.sum([(self.ln(shifted), 1.0), (rest, 1.0)])
            case "atan":
                upper = self._series(lambda r: np.arctan2(1 - r, r), self.power(self.line(size, 1.0, 1.0), -1), 0, 1)
            case _:
                smooth = self._series(lambda s: np.arccos(s) / np.sqrt(1 - s), size, 0, 1)
                upper = self.line(self.times(self.power(self.line(size, -1.0, 1.0), 0.5), smooth), -1.0, math.pi / 2)
        lower = self.line(upper, -1.0)
        return upper if low >= 0 else lower if high <= 0 else self.select(self.compare(v, 0.0), upper, lower)

    def _series(self, function: Function, v: int, low: float, high: float) -> int:
        series = self.polynomial(function, v, low, high, self.bits)
        assert series is not None
        return series

    def _wave(self, name: str, v: int, low: float, high: float) -> int:
        """Fold the range at the crests and troughs, until it lies between two of them."""
        crest = math.pi / 2 * (name == "sin")
        while True:
            half_turns = round(((low + high) / 2 - crest) / math.pi)
            mirror, sign = crest + half_turns * math.pi, (-1) ** half_turns
            v, high = self.magnitude(self.line(v, 1.0, -mirror)), max(high - mirror, mirror - low)
            if high <= 1.01 * math.pi:
                return self._series(lambda z, sign=sign: sign * np.cos(z), v, -0.01 * math.pi, 1.01 * math.pi)  # type: ignore[misc]
            low, crest = 0.0, math.pi * (sign < 0)
