"""Wires: the values of a real graph that cost hardware."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from sheffer.cells import Port, kinds
from sheffer.cells.kinds import Array
from sheffer.quantise.curves import Curve


@dataclass(frozen=True)
class Variable:
    """An input: its range, and its port if that is already settled."""

    name: str
    low: float
    high: float
    port: Port | None = None
    gaps: bool = False


def box_of(variables: Sequence[Variable]) -> Array:
    """A row of lows and a row of highs."""
    return np.array([[v.low for v in variables], [v.high for v in variables]])


@dataclass(eq=False)
class Wire:
    """An input; ``bias`` plus a curve of each of some wires; or a product, comparison, gate or choice of ``operands``.

    The wire of a category or a floating-point port carries the code. Any other carries the value. A comparison
    holds where its one term and its bias add up to 0 or more.
    """

    kind: Literal["input", "sum", "product", "compare", "gate", "select"]
    place: int
    """Its cell, in the datapath's graph."""
    values: Array
    low: float
    high: float
    terms: dict[Wire, Curve] = field(default_factory=dict)
    bias: float = 0.0
    operands: tuple[Wire, ...] = ()
    gate: kinds.Gate | None = None
    port: int = -1
    fill: float | None = None
    """What stands in for an input's missing values."""
    held: bool = False
    """Whether inputs exist that take it outside ``low..high``, where it is clamped."""
    harmless: bool = False
    """Whether all that read it are flat out there, so that clamping it is no fault."""
    importance: Array = field(default_factory=lambda: np.zeros(0))
    """Each row's share of the outputs' mean squared error, for a unit error on this wire."""

    span: tuple[float, float] = (-math.inf, math.inf)
    """Its value is proved to lie here."""

    @cached_property
    def term_ranges(self) -> list[tuple[float, float]]:
        return [curve_range(curve, source) for source, curve in self.terms.items()]

    @property
    def is_truth(self) -> bool:
        return self.kind in ("compare", "gate")


def curve_range(curve: Curve, wire: Wire) -> tuple[float, float]:
    """The least and largest value of a curve over a wire's range, found on a fine grid."""
    poles = [pole for pole in curve.poles if wire.low <= pole <= wire.high]
    values = curve(
        np.append(np.linspace(wire.low, wire.high, 4097), [*poles, np.clip(curve.centre, wire.low, wire.high)])
    )
    return float(np.nanmin(values)), float(np.nanmax(values))


def proved_range(curve: Curve, low: float, high: float) -> tuple[float, float]:
    """An interval that surely holds a curve between those ends. The pieces that decide it are made ever finer."""
    if not math.isfinite(high - low):
        least, most = curve.enclosure(np.array([low]), np.array([high]))
        return float(least[0]), float(most[0])
    edges = np.linspace(low, high, 257)
    for _ in range(4):
        least, most = curve.enclosure(edges[:-1], edges[1:])
        loose = np.union1d(np.argsort(least)[:24], np.argsort(-most)[:24])
        edges = np.union1d(edges, np.linspace(edges[loose], edges[loose + 1], 17))
    return float(least.min()), float(most.max())
