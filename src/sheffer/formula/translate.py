"""From a formula to a real graph of EML cells, refusing one that is undefined on its ranges.

A product is a sum of logarithms. A factor that can be zero or change sign has no usable logarithm, so it
is multiplied in instead, which keeps its sign and its zeros exact.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import NoReturn

import numpy as np

from sheffer.cells import Builder, Graph
from sheffer.cells.intervals import LARGEST, Extreme, extreme
from sheffer.cells.kinds import Exp, Ln, Mul, Sum
from sheffer.errors import InputError
from sheffer.formula.syntax import CONSTANTS, Expression

MAX_EXPONENT = 1000
_LOG_BASES = {"log": math.e, "ln": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class _Product:
    """``scale · Π cell**power · Π |cell|**magnitude · exp(Σ weight · cell)``, each keyed by cell."""

    scale: float
    powers: dict[int, float] = field(default_factory=dict)
    magnitudes: dict[int, float] = field(default_factory=dict)
    exponent: dict[int, float] = field(default_factory=dict)

    @property
    def is_constant(self) -> bool:
        return not (self.scale and (self.powers or self.magnitudes or self.exponent))

    def times(self, other: "_Product") -> "_Product":
        return _Product(
            self.scale * other.scale,
            _merged(self.powers, other.powers),
            _merged(self.magnitudes, other.magnitudes),
            _merged(self.exponent, other.exponent),
        )

    def to_the(self, power: float) -> "_Product":
        """For a fractional power, the product must not be negative."""
        scale = float(np.float64(self.scale if power.is_integer() else abs(self.scale)) ** power)
        parts = [_merged({}, part, power) for part in (self.powers, self.magnitudes, self.exponent)]
        return (
            _Product(scale, *parts)
            if power.is_integer()
            else _Product(scale, {}, _merged(parts[0], parts[1]), parts[2])
        )


def _merged(first: dict[int, float], second: dict[int, float], times: float = 1.0) -> dict[int, float]:
    sums = {cell: first.get(cell, 0.0) + times * second.get(cell, 0.0) for cell in first | second}
    return {cell: total for cell, total in sums.items() if total}


def translate(formula: Expression, ranges: Mapping[str, tuple[float, float]], *, multiply: bool = False) -> Graph:
    """The real graph, whose input ports are the names of ``ranges`` in order.

    With ``multiply``, plain factors are multiplied even where they have logarithms.
    """
    translator = _Translator(ranges, multiply)
    with np.errstate(all="ignore"):
        result = translator.cell(translator.product(formula))
    for largest in (False, True):
        end = translator.extreme(result, largest)
        if not abs(end.reached) < LARGEST:
            translator.refuse(formula, f"passes {LARGEST:g}", end.point)
    return translator.builder.graph([result])


class _Translator:
    def __init__(self, ranges: Mapping[str, tuple[float, float]], multiply: bool) -> None:
        self.builder = Builder()
        self.names = list(ranges)
        self.box = np.array(list(ranges.values()), float).reshape(-1, 2).T
        self.multiply = multiply
        self._extremes: dict[tuple[int, bool], Extreme] = {}

    def extreme(self, cell: int, largest: bool) -> Extreme:
        if (cell, largest) not in self._extremes:
            graph = self.builder.graph([cell])
            found = extreme(graph, graph.outputs[0], self.box, largest=largest, zero_matters=True)
            # A sum that should cancel exactly misses zero by a rounding error.
            terms = self.builder.cells[cell]
            if isinstance(terms, Sum) and len(terms.sources) + bool(terms.bias) > 1:
                values = graph.trace(found.point[None])
                last = graph.cells[-1]
                assert isinstance(last, Sum)
                size = max(abs(w * values[s][0]) for s, w in zip(last.sources, last.weights, strict=True))
                if abs(found.reached) <= 1e-13 * size < math.inf:
                    found = Extreme(0.0, 0.0, found.point)
            self._extremes[cell, largest] = found
        return self._extremes[cell, largest]

    def sign(self, cell: int) -> int:
        """1 or -1 if the cell keeps that sign and stays clear of zero, else 0."""
        least, most = self.extreme(cell, False), self.extreme(cell, True)
        for sign, near, far in ((1, least, most), (-1, most, least)):
            # Never refuse on a loose interval alone: values that stay well away from zero will do.
            if sign * near.bound > 0 or sign * near.reached > 1e-6 * abs(far.reached):
                return sign
        return 0

    def refuse(self, part: Expression, problem: str, point: np.ndarray) -> NoReturn:
        used = [name for name in part.names() if name in self.names]
        where = ", ".join(f"{name} = {point[self.names.index(name)]:.6g}" for name in used)
        raise InputError(
            f"The formula is undefined on its ranges: {part.text} {problem}{f' at {where}' if where else ''}."
        )

    def require_nonzero(self, part: Expression, value: _Product, why: str) -> None:
        if value.scale == 0:
            self.refuse(part, f"{why} and is zero", self.box[0])
        for cell, power in _merged(value.powers, value.magnitudes).items():
            if power > 0 and not self.sign(cell):
                self.refuse(part, f"{why} and reaches zero", self._zero_of(cell))

    def _zero_of(self, cell: int) -> np.ndarray:
        least, most = self.extreme(cell, False), self.extreme(cell, True)
        if not least.reached < 0 < most.reached:
            return min(least, most, key=lambda end: abs(end.reached)).point
        graph, below, above = self.builder.graph([cell]), least.point, most.point
        for _ in range(60):
            middle = (below + above) / 2
            below, above = (middle, above) if graph.evaluate(middle[None])[0, 0] < 0 else (below, middle)
        return np.where(np.abs(above) < 1e-12 * np.abs(self.box).max(axis=0), 0.0, above)

    def require_not_negative(self, part: Expression, value: _Product, why: str) -> None:
        least = self.extreme(self.cell(value), False)
        if least.reached < 0:
            self.refuse(part, f"{why} and is {least.reached:.3g}", least.point)

    def product(self, node: Expression) -> _Product:
        value = self._product(node)
        if not math.isfinite(value.scale):
            self.refuse(node, "is too large for a floating-point number", self.box[0])
        return value

    def _product(self, node: Expression) -> _Product:
        values = [self.product(operand) for operand in node.operands]
        match node.kind:
            case "number":
                return _Product(float(node.word))
            case "name" if node.word in self.names:
                return _Product(1.0, {self.builder.input(self.names.index(node.word)): 1.0})
            case "name":
                return _Product(CONSTANTS[node.word])
            case "sum" | "signed":
                signed = [value.times(_Product(float(f"{op}1"))) for op, value in zip(node.word, values, strict=True)]
                return self._wrapped(self._sum(signed)) if len(signed) > 1 else signed[0]
            case "product":
                for op, operand, value in zip(node.word, node.operands, values, strict=True):
                    if op == "/":
                        self.require_nonzero(operand, value, "is a divisor")
                factors = (v if op == "*" else v.to_the(-1.0) for op, v in zip(node.word, values, strict=True))
                return reduce(_Product.times, factors)
            case "power":
                return self._power(node.operands[0], *values)
            case "call" if node.word == "sqrt":
                return self._power(node.operands[0], values[0], _Product(0.5))
            case "call" if node.word == "exp":
                return self._exp(values[0])
            case "call" if node.word == "eml":
                self.require_nonzero(node.operands[1], values[1], "is inside a logarithm")
                logarithm = self._wrapped(self._ln(values[1])).times(_Product(-1.0))
                return self._wrapped(self._sum([self._exp(values[0]), logarithm]))
        self.require_not_negative(node.operands[0], values[0], "is inside a logarithm")
        self.require_nonzero(node.operands[0], values[0], "is inside a logarithm")
        return self._wrapped(self._ln(values[0])).times(_Product(1 / math.log(_LOG_BASES[node.word])))

    def _power(self, part: Expression, base: _Product, power: _Product) -> _Product:
        if not power.is_constant:
            self.require_not_negative(part, base, "has a variable power")
            if base.scale == 0 or self.extreme(self.cell(power), False).reached <= 0:
                self.require_nonzero(part, base, "has a variable power")
            return self._exp(power.times(self._wrapped(self._ln(base))))
        if abs(power.scale) > MAX_EXPONENT and not base.is_constant:
            raise InputError(f"The formula raises {part.text} to {power.scale:g}; the limit is ±{MAX_EXPONENT}.")
        if not power.scale.is_integer():
            self.require_not_negative(part, base, "is under a root")
        if power.scale < 0:
            self.require_nonzero(part, base, "has a negative power")
        return base.to_the(power.scale)

    def _exp(self, value: _Product) -> _Product:
        if value.is_constant:
            return _Product(float(np.exp(value.scale)))
        return _Product(1.0, exponent={self.cell(value): 1.0})

    def _ln(self, value: _Product) -> int:
        logs = [(self.builder.add(Ln((cell,))), p) for cell, p in _merged(value.powers, value.magnitudes).items()]
        return self._flat_sum([*logs, *value.exponent.items()], math.log(abs(value.scale)))

    def _wrapped(self, cell: int) -> _Product:
        constant = self.builder.constant_value(cell)
        return _Product(1.0, {cell: 1.0}) if constant is None else _Product(float(constant))

    def _sum(self, values: list[_Product]) -> int:
        return self._flat_sum([(self.cell(value), 1.0) for value in values], 0.0)

    def _flat_sum(self, terms: list[tuple[int, float]], bias: float) -> int:
        flat: list[tuple[int, float]] = []
        for cell, weight in terms:
            inner = self.builder.cells[cell]
            if isinstance(inner, Sum):
                flat += [(source, weight * w) for source, w in zip(inner.sources, inner.weights, strict=True)]
                bias += weight * inner.bias
            else:
                flat.append((cell, weight))
        return self.builder.sum(flat, bias)

    def cell(self, value: _Product) -> int:
        """The cell that computes a product."""
        if value.is_constant:
            return self.builder.const(value.scale)
        scale, factors, logs = value.scale, [], {}
        alone = len(value.powers) == 1 and not value.magnitudes and not value.exponent
        for cell in value.powers | value.magnitudes:
            power, magnitude = value.powers.get(cell, 0.0), value.magnitudes.get(cell, 0.0)
            if (power, magnitude) == (1, 0) and (alone or self.multiply or not self.sign(cell)):
                factors.append(cell)
            elif self.sign(cell) and not (self.multiply and power + magnitude == 2):
                scale *= self.sign(cell) ** power
                logs[cell] = power + magnitude
            else:
                odd = power % 2
                factors += [cell] if odd else []
                factors.append(self.builder.add(Exp((self._ln(_Product(1.0, {cell: power + magnitude - odd})),))))
        if logs or value.exponent:
            factors.append(self.builder.add(Exp((self._ln(_Product(abs(scale), {}, logs, value.exponent)),))))
            scale = math.copysign(1.0, scale)
        while len(factors) > 1:
            factors = [*factors[2:], self.builder.add(Mul((factors[0], factors[1])))]
        return self._flat_sum([(factors[0], scale)], 0.0)
