"""An exact rule as cells: where it can be true, and where it can be false.

On a missing value a comparison is neither. On a code it is both, if the code's values lie on both sides.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sheffer.cells import Builder, Port
from sheffer.cells.kinds import PRESENT, GateOp
from sheffer.errors import InputError
from sheffer.logic.formulas import Among, AtLeast, Formula, Joined, Missing

_NOT_SECOND = (False, True)
_DUALS: tuple[GateOp, GateOp] = ("and", "or")
_MARGIN = 1e-6  # of a unit, for the rounding of floats

Sides = tuple[int, int]


@dataclass(frozen=True)
class Wire:
    """A cell that holds a port's value or code. An output ``is_exact``: its code stands for one value."""

    place: int
    port: Port
    is_exact: bool = False


def least_true(atom: AtLeast) -> float:
    return math.nextafter(atom.threshold, math.inf) if atom.strict else atom.threshold


def first_code(port: Port, value: float) -> int:
    """The first code of an output that stands for that value or more."""
    low, high = port.value_codes
    return low + bisect_left(range(low, high + 1), value, key=lambda code: float(port.value_at(np.array(code))))


def dividing_codes(port: Port, atom: AtLeast, slack: float = 0.0) -> tuple[int, int]:
    """The first code of a value that passes a threshold, and the last of one that does not."""
    gap, level = slack * (port.step or 1), atom.threshold
    passing = max(least_true(atom), level + gap * atom.strict)
    failing = min(math.nextafter(least_true(atom), -math.inf), level - gap * (not atom.strict))
    first, last = port.encode(np.array([passing, failing])).tolist()
    return first, last


class RealGates:
    """On real values. ``given`` holds columns whose value is known."""

    def __init__(self, builder: Builder, wires: Mapping[str, Wire], given: Mapping[str, float] | None = None) -> None:
        self.builder, self.wires, self.given = builder, wires, given or {}

    def broken(self, formula: Formula) -> int:
        return self._sides(formula)[1]

    def _sides(self, formula: Formula) -> Sides:
        builder = self.builder
        if isinstance(formula, Joined):
            parts = [self._sides(part) for part in formula.parts]
            if formula.op in ("not", "implies"):
                parts[0] = parts[0][::-1]
            if formula.op in ("xor", "iff"):
                return reduce(self._differ, parts)[:: 1 if formula.op == "xor" else -1]  # type: ignore[return-value]
            for_true, for_false = _DUALS if formula.op == "and" else _DUALS[::-1]
            return builder.joined(for_true, (p[0] for p in parts)), builder.joined(for_false, (p[1] for p in parts))
        assert isinstance(formula, AtLeast | Among | Missing)
        names = [call.name for call, _ in formula.terms] if isinstance(formula, AtLeast) else [formula.value.name]
        if (value := self.given.get(names[0])) is not None:
            holds = value >= least_true(formula) if isinstance(formula, AtLeast) else value in _labels(formula)
            return builder.const(int(holds)), builder.const(int(not holds))
        wires = [self.wires[name] for name in names]
        if isinstance(formula, AtLeast):
            return self._at_least(formula, wires)
        if isinstance(formula, Missing):
            return builder.negate(present := self._present(wires)), present
        others = set(range(len(wires[0].port.labels or ()))) - set(formula.labels)
        return self.among(wires[0], formula.labels), self.among(wires[0], others)

    def _differ(self, a: Sides, b: Sides) -> Sides:
        gate = self.builder.gate
        true, false = (gate("or", gate("and", a[0], b[1 - k]), gate("and", a[1], b[k])) for k in (0, 1))
        return true, false

    def among(self, wire: Wire, labels: Iterable[int]) -> int:
        chosen = set(labels)
        return self.builder.table(wire.place, (int(code in chosen) for code in range(self._codes(wire.port))))

    def _codes(self, port: Port) -> int:
        return len(port.labels or ()) + 1

    def _lowest(self, port: Port) -> float:
        return PRESENT

    def _present(self, wires: Iterable[Wire]) -> int:
        tests = [
            self.among(wire, range(len(wire.port.labels)))
            if wire.port.labels
            else self.builder.compare(wire.place, self._lowest(wire.port))
            for wire in wires
            if wire.port.missing_code is not None
        ]
        return self.builder.joined("and", tests)

    def _at_least(self, atom: AtLeast, wires: list[Wire]) -> Sides:
        total = self.builder.sum((wire.place, weight) for wire, (_, weight) in zip(wires, atom.terms, strict=True))
        holds = self.builder.compare(total, least_true(atom))
        return holds, self.builder.gate("and", self._present(wires), holds, _NOT_SECOND)


def _labels(atom: Among | Missing) -> tuple[int, ...]:
    return atom.labels if isinstance(atom, Among) else ()


class CodeGates(RealGates):
    """On codes: for some value that they stand for or, if ``surely``, for every one."""

    def __init__(
        self,
        builder: Builder,
        wires: Mapping[str, Wire],
        given: Mapping[str, float] | None = None,
        slack: float = 0.0,
        surely: bool = False,
    ) -> None:
        super().__init__(builder, wires, given)
        self.slack, self.surely = slack, surely

    def _codes(self, port: Port) -> int:
        return 1 << port.bits

    def _lowest(self, port: Port) -> float:
        return port.value_codes[0]

    def is_legal(self, wire: Wire) -> int:
        """A category's port can carry codes that stand for nothing."""
        port = wire.port
        count = len(port.labels or ()) + (port.missing_code is not None)
        return self.builder.negate(self.builder.compare(wire.place, count)) if port.labels else self.builder.const(1)

    def _at_least(self, atom: AtLeast, wires: list[Wire]) -> Sides:
        builder, wire = self.builder, wires[0]
        if len(wires) > 1:
            passes, fails = self._weighted(atom, wires)
        else:
            exact = first_code(wire.port, least_true(atom))
            first, last = (exact, exact - 1) if wire.is_exact else dividing_codes(wire.port, atom, self.slack)
            passes, fails = builder.compare(wire.place, first), builder.negate(builder.compare(wire.place, last + 1))
        if self.surely:
            passes, fails = builder.negate(fails), builder.negate(passes)
        present = self._present(wires)
        return builder.gate("and", present, passes), builder.gate("and", present, fails)

    def _weighted(self, atom: AtLeast, wires: list[Wire]) -> Sides:
        """A sum of codes with small whole weights, and a margin for the width of a code and for those weights."""
        if bent := [wire.port.name for wire in wires if not wire.port.is_linear]:
            raise InputError(f"{bent[0]!r} has a floating-point port, so a rule can compare it only with a number.")
        builder, weights = self.builder, np.array([weight for _, weight in atom.terms])
        gains = weights * [wire.port.step or 1 for wire in wires]
        ends = np.array([wire.port.value_codes for wire in wires])
        reach = np.abs(gains) @ [not wire.is_exact for wire in wires] / 2
        for fineness in range(24):
            unit = np.abs(gains).max() / 2**fineness
            whole = np.round(gains / unit)
            errors = (gains - whole * unit)[:, None] * ends
            if np.ptp(errors, axis=1).sum() <= np.abs(gains).max() / 2:
                break
        level = atom.threshold - weights @ [wire.port.offset or 0 for wire in wires]
        first = math.ceil((level - errors.max(axis=1).sum() - reach) / unit - _MARGIN)
        last = math.floor((level - errors.min(axis=1).sum() + reach) / unit + _MARGIN)
        total = builder.sum((wire.place, int(weight)) for wire, weight in zip(wires, whole, strict=True))
        passes, fails = [builder.compare(total, first)], [builder.negate(builder.compare(total, last + 1))]
        for wire, gain, (low, high) in zip(wires, gains, ends.tolist(), strict=True):
            if not wire.is_exact:  # The end codes reach to infinity.
                (passes if gain > 0 else fails).append(builder.compare(wire.place, high))
                (fails if gain > 0 else passes).append(builder.negate(builder.compare(wire.place, low + 1)))
        return builder.joined("or", passes), builder.joined("or", fails)
