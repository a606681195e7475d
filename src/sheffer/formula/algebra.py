"""Real arithmetic that builds a graph of cells, for inputs in a known box.

A product is a sum of logarithms. A factor that can be zero or change sign has no usable logarithm, so it
is multiplied in instead, which keeps its sign and its zeros exact.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from sheffer.cells import kinds
from sheffer.cells.elementary import FunctionName
from sheffer.cells.identities import LEAST, RealBuilder
from sheffer.cells.intervals import Extreme
from sheffer.cells.kinds import Array
from sheffer.cells.rewrites import between
from sheffer.formula.limits import cores_of, zero_near
from sheffer.formula.monomials import Monomial, Powers, merged
from sheffer.formula.survey import Survey

Style = Literal["logs", "mixed", "plain"]
"""How to multiply. logs: by logarithms wherever they exist. mixed: plain factors by multipliers, and the rest by
logarithms. plain: as by hand, with multipliers, one reciprocal and a table for each function."""
STYLES: tuple[Style, ...] = ("logs", "mixed", "plain")

_MOST_SINGULARITIES = 16
_PARITY = dict.fromkeys(("sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh"), -1) | {"cos": 1, "cosh": 1}


class PoleError(Exception):
    """A value is unbounded at ``point``, where ``cell`` is zero."""

    def __init__(self, cell: int, point: Array) -> None:
        self.cell, self.point = cell, point


@dataclass(frozen=True)
class Truth:
    cell: int
    inverted: bool = False

    def __invert__(self) -> Truth:
        return Truth(self.cell, not self.inverted)


class Algebra:
    def __init__(self, box: Array) -> None:
        self.builder = RealBuilder()
        self.survey = Survey(self.builder, box)
        self.style: Style = "logs"
        self._factors: dict[int, Monomial] = {}

    def of(self, cell: int) -> Monomial:
        constant = self.builder.constant_value(cell)
        return Monomial(1.0, {cell: 1.0}) if constant is None else Monomial(float(constant))

    def extreme(self, value: Monomial, largest: bool) -> Extreme:
        return self.survey.extreme(self.cell(replace(value, logged=frozenset())), largest)

    def zeros(self, value: Monomial) -> list[int]:
        """The factors that take a value to zero."""
        return [cell for cell, order in value.orders.items() if order > 0 and not self.survey.is_clear(cell)]

    def sum(self, values: Sequence[Monomial]) -> Monomial:
        """Terms that have poles go over a common divisor, since the poles may cancel."""
        values = [value for value in values if value.scale]
        if len(values) < 2:
            return values[0] if values else Monomial(0.0)
        values, divisor = [self._cancelled(value)[0] for value in values], Powers()
        for value in values:
            for cell in self.zeros(value.to_the(-1)):
                divisor[cell] = max(divisor.get(cell, 0), -value.orders[cell])
        common = reduce(Monomial.times, (self.of(cell).to_the(order) for cell, order in divisor.items()), Monomial(1.0))
        cells = [self.cell(replace(value.times(common), logged=frozenset())) for value in values]
        logged = frozenset[int]().union(*(value.unbounded for value in values))
        return replace(self.of(self._flat_sum((cell, 1.0) for cell in cells)), logged=logged).times(common.to_the(-1))

    def exp(self, value: Monomial) -> Monomial:
        return (
            Monomial(float(np.exp(value.scale)))
            if value.is_constant
            else Monomial(1.0, exponent={self.cell(value): 1.0})
        )

    def ln(self, value: Monomial, *, floored: bool = True) -> Monomial:
        """Of the magnitude. Unless ``floored``, it may be minus infinity, as inside a power."""
        value = self._bounded(value)
        logged = frozenset(self.zeros(value) if floored else ())
        return replace(self.of(self._ln(value, logged)), logged=logged)

    def function(self, name: FunctionName, value: Monomial) -> Monomial:
        if value.scale < 0 and name in _PARITY:
            # So that f(-x) shares a cell with f(x).
            return self.function(name, value.scaled(-1)).scaled(_PARITY[name])
        return self.of(self.builder.function(name, self.cell(value)))

    def larger(self, a: Monomial, b: Monomial) -> Monomial:
        a, b = (b, a) if a.is_constant else (a, b)
        lead = self.cell(self.sum([a, b.scaled(-1)]))
        side = self.survey.side(lead)
        return a if side > 0 else b if side < 0 else self.sum([b, self.of(self.builder.function("ramp", lead))])

    def angle(self, y: Monomial, x: Monomial) -> Monomial:
        """atan2, above -π and up to π."""
        if not y.scale:
            return self.where(self.at_least(x, y), y, Monomial(math.pi))
        if self.survey.sign(self.cell(x)) > 0:
            return self.function("atan", y.times(x.to_the(-1)))
        if side := self.survey.sign(self.cell(y)):
            return self.sum([Monomial(side * math.pi / 2), self.function("atan", x.times(y.to_the(-1))).scaled(-1)])
        return self.of(self.builder.angle(self.cell(y), self.cell(x)))

    def at_least(self, a: Monomial, b: Monomial) -> Truth:
        lead = self.cell(self.sum([a, b.scaled(-1)]))
        always = self.survey.extreme(lead, False).bound >= 0
        if always or self.survey.extreme(lead, True).bound < 0:
            return Truth(self.builder.const(int(always)))
        cell = self.builder.cells[lead]
        inner = self.builder.cells[cell.sources[0]] if isinstance(cell, kinds.Sum) and len(cell.sources) == 1 else None
        if isinstance(cell, kinds.Sum) and isinstance(inner, kinds.Function) and inner.name == "abs":
            # As two comparisons, which a port can meet exactly.
            up, down = (
                self.at_least(self.of(inner.sources[0]).scaled(side * cell.weights[0]), Monomial(-cell.bias))
                for side in (1, -1)
            )
            return ~self.both(~up, ~down) if cell.weights[0] > 0 else self.both(up, down)
        return Truth(self.builder.compare(lead, 0.0))

    def decided(self, truth: Truth) -> bool | None:
        constant = self.builder.constant_value(truth.cell)
        return None if constant is None else bool(constant) != truth.inverted

    def both(self, a: Truth, b: Truth) -> Truth:
        for first, second in ((a, b), (b, a)):
            if self.decided(first) is not None:
                return second if self.decided(first) else first
        return Truth(self.builder.gate("and", a.cell, b.cell, (a.inverted, b.inverted)))

    def where(self, truth: Truth, if_true: Monomial, if_false: Monomial) -> Monomial:
        if self.decided(truth) is not None:
            return if_true if self.decided(truth) else if_false
        branches = [self.cell(if_true), self.cell(if_false)]
        return self.of(self.builder.select(truth.cell, *(branches[::-1] if truth.inverted else branches)))

    def cell(self, value: Monomial) -> int:
        """The cell that computes a value. Raises PoleError if none can."""
        value = self._bounded(value)
        if value.is_constant:
            return self.builder.const(value.scale)
        product, scale = self._product(value)
        self._factors.setdefault(product, value.scaled(1 / scale))
        return self._flat_sum([(product, scale)])

    def _flat_sum(self, terms: Iterable[tuple[int, float]], bias: float = 0.0) -> int:
        flat: Powers = {}
        for cell, weight in terms:
            inner = self.builder.cells[cell]
            inner = inner if isinstance(inner, kinds.Sum) else kinds.Sum((cell,), (1.0,), 0.0)
            flat = merged(flat, dict(zip(inner.sources, inner.weights, strict=True)), weight)
            bias += weight * inner.bias
        return self.builder.sum(flat.items(), bias)

    def _ln(self, value: Monomial, floored: frozenset[int] = frozenset()) -> int:
        logs = [
            (self.builder.ln(cell, LEAST if cell in floored else self.survey.gap(cell)), order)
            for cell, order in value.orders.items()
        ]
        return self._flat_sum([*logs, *value.exponent.items()], float(np.log(abs(value.scale))))

    def _product(self, value: Monomial) -> tuple[int, float]:
        """A cell, and what it must be scaled by."""
        survey, scale = self.survey, value.scale
        cells = {**value.powers, **value.magnitudes}
        # Factors of one input become one table, if any of them needs to be multiplied in.
        tabled = {
            survey.inputs_of(cell) for cell in cells if len(survey.inputs_of(cell)) == 1 and not survey.sign(cell)
        }
        groups, logs, divisors = defaultdict[object, list[int]](list), Powers(), []
        for cell in cells:
            power, order, sign = value.powers.get(cell, 0.0), value.orders.get(cell, 0.0), survey.sign(cell)
            group = survey.inputs_of(cell) if survey.inputs_of(cell) in tabled else cell
            multiplied = (
                self.style == "plain"
                or (self.style == "mixed" and order in (1, 2))
                or (len(cells), order, value.exponent) == (1, 1, {})
            )
            if not sign or group != cell:
                groups[group] += self._powers(cell, power, order)
            elif self.style == "plain" and order < 0 and order.is_integer():
                divisors += self._powers(cell, -power, -order)
            elif multiplied:
                groups[group] += self._powers(cell, power, order)
            else:
                scale, logs[cell] = scale * sign**power, order
        exponent = dict(value.exponent)
        for cell in value.exponent:
            if survey.inputs_of(cell) in tabled:
                groups[survey.inputs_of(cell)].append(self.builder.exp(self._flat_sum([(cell, exponent.pop(cell))])))
        factors = [self._tree(group) for group in groups.values() if group]
        if divisors:
            divisor = self._tree(divisors)
            factors.append(self.builder.power(divisor, -1))
            scale *= np.sign(survey.values(divisor, survey.box[:1])[0])
        if logs or exponent:
            factors.append(self.builder.exp(self._ln(Monomial(abs(scale), {}, logs, exponent))))
            scale = math.copysign(1.0, scale)
        return self._tree(factors or [self.builder.const(1.0)]), float(scale)

    def _powers(self, cell: int, power: float, order: float) -> list[int]:
        """Factors that make ``|cell|**order``, with the cell's sign if ``power`` is odd."""
        builder, odd, side = self.builder, power % 2 == 1, self.survey.side(cell)
        if order == 1:
            return [cell if odd or side > 0 else builder.line(cell, -1.0) if side else builder.magnitude(cell)]
        if (order, odd) == (2, False):
            return [builder.times(cell, cell)]
        if odd and not side and order > 1:
            return [builder.times(cell, builder.power(cell, order - 1))]
        size = builder.power(cell, order, self.survey.gap(cell)) if order else builder.const(1.0)
        if odd and not side:
            return [builder.select(builder.compare(cell, 0.0), size, builder.line(size, -1.0))]
        return [builder.line(size, side if odd else 1)]

    def _tree(self, factors: list[int]) -> int:
        while len(factors) > 1:
            factors = [*factors[2:], self.builder.times(factors[0], factors[1])]
        return factors[0]

    def _bounded(self, value: Monomial) -> Monomial:
        value, pole = self._cancelled(value)
        if pole or value.unbounded:
            raise pole or PoleError(min(value.unbounded), self.survey.zero_of(min(value.unbounded)))
        return value

    def _cancelled(self, value: Monomial) -> tuple[Monomial, PoleError | None]:
        """The value with its removable singularities removed or, if it has a pole, as it was."""
        if not value.scale or not (poles := self.zeros(value.to_the(-1))):
            return value, None
        rest, blamed = value, poles[0]
        for _ in range(_MOST_SINGULARITIES):
            point, before = self.survey.zero_of(poles[0]), rest
            parts = [self._deflated(cell, point).to_the(power) for cell, power in rest.powers.items()]
            parts += [self._deflated(cell, point).magnitude().to_the(power) for cell, power in rest.magnitudes.items()]
            rest = reduce(Monomial.times, parts, replace(rest, powers={}, magnitudes={}))
            if not (poles := self.zeros(rest.to_the(-1))):
                return rest, None
            if rest == before:
                break
        return value, PoleError(blamed, point)

    def _deflated(self, cell: int, point: Array) -> Monomial:
        """The cell as a power of what is zero at the point, times the rest."""
        builder, graph = self.builder, self.builder.graph([cell])
        if self.survey.sign(cell):
            return self.of(cell)
        places, values = list(builder.final_places([cell])), graph.trace(point[None])
        for core in cores_of(graph):
            ends = self.survey.extreme(places[core], False).reached, self.survey.extreme(places[core], True).reached
            if zero := zero_near(function := between(graph.cells, core, graph.outputs), float(values[core][0]), ends):
                distance = builder.line(places[core], 1.0, -zero.centre)
                # Cells that differ only in scale must become one cell, to cancel.
                root = self._factors.get(distance) or self.of(self._flat_sum([(distance, 1.0)]))
                root = reduce(
                    Monomial.times, (self._monic(c).to_the(p) for c, p in root.powers.items()), replace(root, powers={})
                )
                if zero.is_all_of(function, ends):
                    return root.to_the(zero.order).scaled(zero.series[0])
                odd = zero.order % 2
                divisors = [builder.power(distance, -zero.order - odd, LEAST), *[distance] * odd]
                rest = kinds.Limit((self._tree([cell, *divisors]), places[core]), zero.centre, zero.radius, zero.series)
                return root.to_the(zero.order).times(self.of(builder.add(rest)))
        return self._monic(cell)

    def _monic(self, cell: int) -> Monomial:
        inner = self.builder.cells[cell]
        if not isinstance(inner, kinds.Sum):
            return self.of(cell)
        *weights, bias = (float(f"{number / inner.weights[0]:.13g}") for number in (*inner.weights, inner.bias))
        return self.of(self.builder.sum(zip(inner.sources, weights, strict=True), bias)).scaled(inner.weights[0])
