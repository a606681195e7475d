"""Functions of one value. Every chain of cells that reads a single wire fuses into one of these."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sheffer.cells import Builder, Graph, kinds
from sheffer.cells.elementary import ELEMENTARY, Interval
from sheffer.cells.kinds import Array
from sheffer.cells.slopes import Decoding, enclosures

Function = Callable[[Array], Array]
Ends = tuple[float, float]


@dataclass(frozen=True)
class Curve:
    """A real graph of one input, and what is known of its form.

    line: ``gain · v``. exp: a multiple of ``exp(rate · v)``. ln: ``gain · ln|v - pole|`` plus a constant.
    abs: ``gain · |v - centre|``. ramp: the same on the side that ``rate`` has the sign of, and 0 on the other.
    A curve of any kind is steep near its ``poles``, and may be symmetric about its ``centre``.
    """

    graph: Graph
    kind: Literal["line", "exp", "ln", "abs", "ramp", "other"] = "other"
    gain: float = 1.0
    rate: float = 0.0
    centre: float = 0.0
    poles: tuple[float, ...] = ()
    period: float | None = None

    def __call__(self, values: Array) -> Array:
        if self.kind == "line":
            return self.gain * values
        return self.graph.trace(np.asarray(values, float).reshape(-1, 1))[self.graph.outputs[0]].reshape(
            np.shape(values)
        )

    def enclosure(self, lows: Array, highs: Array) -> Interval:
        """An interval that surely holds the curve, between each low and its high."""
        return enclosures(self.graph, lows[:, None], highs[:, None])[0]

    def scaled(self, factor: float) -> Curve:
        if self.kind == "line":
            return line(self.gain * factor)
        return replace(self, graph=_joined(kinds.Sum((), (factor,), 0), [(self, 0)]), gain=self.gain * factor)

    def raised(self, bias: float) -> Curve:
        return replace(self, graph=_joined(kinds.Sum((), (1,), bias), [(self, 0)]), kind="other")

    def plus(self, other: Curve) -> Curve:
        if self.kind == other.kind == "line":
            return line(self.gain + other.gain)
        graph = _joined(kinds.Sum((), (1, 1), 0), [(self, 0), (other, 0)])
        if self.kind == other.kind == "ln" and self.poles == other.poles:
            return replace(self, graph=graph, gain=self.gain + other.gain)
        return self._with(other, graph)

    def times(self, bias: float, other: Curve, other_bias: float) -> Curve:
        curve = self._with(other, _joined(kinds.Mul(()), [(self, bias), (other, other_bias)]))
        return replace(curve, centre=-bias / self.gain) if self.kind == "line" and self.gain else curve

    def through(self, cell: kinds.Cell, bias: float, ends: Ends) -> Curve:
        """``cell(self + bias)``, for values between those ends."""
        straight = self.kind == "line" and self.gain != 0
        centre = -bias / self.gain if straight else self.centre
        outer = Curve(_joined(cell, [(self, bias)]), centre=centre, poles=self.poles, period=self.period)
        if isinstance(cell, kinds.Exp):
            return replace(outer, kind="exp", rate=self.gain) if straight else outer
        if isinstance(cell, kinds.Ln):
            if straight:
                return replace(outer, kind="ln", poles=(centre,))
            return outer if self.kind == "exp" else replace(outer, poles=self._reaching((0.0,), bias, ends))
        assert isinstance(cell, kinds.Function)
        if straight and (cell.name == "ramp" or cell.name == "abs"):
            return replace(outer, kind=cell.name, gain=abs(self.gain), rate=self.gain)
        function = ELEMENTARY[cell.name]
        if function.period and straight:
            outer = replace(outer, period=function.period / abs(self.gain))
        if cell.name == "tan" and straight:
            nearest = [(math.floor((self.gain * end + bias) / math.pi) + 0.5) * math.pi for end in ends]
            return replace(outer, poles=tuple({(pole - bias) / self.gain: None for pole in nearest}), period=None)
        edges = [edge for edge in function.domain if math.isfinite(edge)]
        if straight and edges:
            return replace(outer, poles=tuple((edge - bias) / self.gain for edge in edges))
        return replace(outer, poles=self._reaching(edges, bias, ends))

    def into(self, graph: Graph, bias: float, centre: float) -> Curve:
        """A smooth graph of one input, taken of ``self + bias``."""
        builder = Builder()
        outputs = builder.call(graph, _with_bias(builder, self, bias))
        centre = (centre - bias) / self.gain if self.kind == "line" and self.gain else self.centre
        return Curve(builder.graph(outputs), centre=centre, poles=self.poles)

    def _reaching(self, levels: Sequence[float], bias: float, ends: Ends) -> tuple[float, ...]:
        """The poles, and the ends at which ``self + bias`` is on one of those levels."""
        values = self(np.linspace(*ends, 17)) + bias
        scale, near = np.abs(values[np.isfinite(values)]).max(initial=0), (ends[1] - ends[0]) / 16
        reached = [
            end
            for end, value in zip(ends, values[[0, -1]], strict=True)
            if any(abs(value - level) <= 1e-12 * scale for level in levels)
            and all(abs(end - pole) >= near for pole in self.poles)
        ]
        return (*reached, *self.poles)

    def _with(self, other: Curve, graph: Graph) -> Curve:
        periods = sorted(curve.period or math.inf for curve in (self, other))
        common = periods[1] < math.inf and abs(periods[1] / periods[0] - round(periods[1] / periods[0])) < 1e-12
        return Curve(
            graph,
            centre=self.centre or other.centre,
            poles=tuple(dict.fromkeys(self.poles + other.poles)),
            period=periods[1] if common else None,
        )


def _joined(cell: kinds.Cell, operands: Sequence[tuple[Curve, float]]) -> Graph:
    """The cell, taken of curves with their biases."""
    builder = Builder()
    sources = tuple(_with_bias(builder, curve, bias) for curve, bias in operands)
    return builder.graph([builder.add(replace(cell, sources=sources))])


def _with_bias(builder: Builder, curve: Curve, bias: float) -> int:
    (value,) = builder.copy(curve.graph, lambda *_: None)
    return builder.sum([(value, 1)], bias)


def line(gain: float) -> Curve:
    return Curve(Graph((kinds.Input((), 0), kinds.Sum((0,), (gain,), 0)), (1,)), "line", gain)


def curve_of(function: Function) -> Curve:
    return Curve(Graph((kinds.Input((), 0), Decoding((0,), 0, function=function)), (1,)))
