"""Short numbers, and what they cost to state, in nats. A fitted constant may snap to one."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import sympy

from sheffer.cells.kinds import Array

_SHARP = 1e-3  # a constant that is known less well than this is near some multiple of π by chance
_UNITS = (
    (sympy.Integer(1), 0.0, 24),
    (sympy.pi, 1.5, 24),
    (1 / sympy.pi, 1.5, 24),
    (sympy.E, 2.5, 3),
    (1 / sympy.E, 3.5, 3),
    (sympy.pi**2, 2.5, 8),
    (sympy.pi**-2, 2.5, 8),
    (sympy.sqrt(2), 3.0, 4),
    (sympy.sqrt(3), 3.5, 3),
    (1 / sympy.sqrt(2 * sympy.pi), 4.0, 2),
    (sympy.sqrt(sympy.pi), 4.5, 2),
    (1 / sympy.sqrt(sympy.pi), 4.5, 2),
    (sympy.pi**3, 4.0, 8),
    (sympy.pi**-3, 4.0, 8),
)
"""Each with its cost, and the largest numerator or denominator of a fraction that may go with it."""


class ShortNumbers:
    """Positive numbers. A sign is free."""

    def __init__(self, entries: list[tuple[float, Fraction, sympy.Expr]]) -> None:
        self._known = {_key(float(ratio) * float(unit)): (cost, ratio, unit) for cost, ratio, unit in entries[::-1]}
        ordered = sorted((float(ratio) * float(unit), cost, unit != 1) for cost, ratio, unit in self._known.values())
        self.values, self.costs, self._irrational = np.array(ordered, float).T.copy()

    def cost(self, value: float) -> float | None:
        entry = self._known.get(_key(value))
        return None if entry is None else entry[0]

    def exact(self, value: float) -> sympy.Expr:
        _, ratio, unit = self._known[_key(value)]
        return sympy.Rational(ratio if value > 0 else -ratio) * unit

    def nearest(self, value: float, variance: float) -> tuple[float, float]:
        """The one whose cost and misfit add up to the least, and that sum."""
        totals: Array = self.costs + (self.values - abs(value)) ** 2 / (2 * variance)
        if variance > (_SHARP * value) ** 2:
            totals += 1e3 * self._irrational
        best = totals.argmin()
        return math.copysign(self.values[best], value), float(totals[best])


def _key(value: float) -> float:
    return round(math.log(abs(value) + 1e-300), 10)


def _fractions(most: int) -> list[Fraction]:
    return sorted({Fraction(above, below) for above in range(1, most + 1) for below in range(1, most + 1)})


@cache
def scales() -> ShortNumbers:
    entries = [
        (cost + 1.3 * math.log(ratio.numerator * ratio.denominator) + 0.7 * (ratio != 1), ratio, unit)
        for unit, cost, most in _UNITS
        for ratio in _fractions(most)
        if ratio.numerator * ratio.denominator <= 3 * most
    ]
    round_numbers = [Fraction(10) ** power * digit for power in range(-6, 7) for digit in (1, 2, 5)]
    return ShortNumbers(entries + [(6.0, ratio, sympy.Integer(1)) for ratio in round_numbers])


@cache
def powers() -> ShortNumbers:
    ratios = sorted({Fraction(above, below) for below in (1, 2, 3, 4) for above in range(1, 8 * below + 1)})
    return ShortNumbers(
        [
            (math.log(ratio.numerator) + (0, 1.2, 3, 3)[ratio.denominator - 1], ratio, sympy.Integer(1))
            for ratio in ratios
            if ratio.numerator <= 8
        ]
    )
