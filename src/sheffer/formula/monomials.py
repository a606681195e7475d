"""Products of powers of cells: the form in which factors cancel before any of them is built."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

Powers = dict[int, float]


def merged(first: Mapping[int, float], second: Mapping[int, float], times: float = 1.0) -> Powers:
    sums = {cell: first.get(cell, 0.0) + times * second.get(cell, 0.0) for cell in {**first, **second}}
    return {cell: total for cell, total in sums.items() if abs(total) > 1e-14 * abs(first.get(cell, 0.0))}


@dataclass(frozen=True)
class Monomial:
    """``scale · Π cell**power · Π |cell|**magnitude · exp(Σ weight · cell)``, each keyed by cell."""

    scale: float
    powers: Powers = field(default_factory=dict)
    magnitudes: Powers = field(default_factory=dict)
    exponent: Powers = field(default_factory=dict)
    logged: frozenset[int] = frozenset()
    """Cells that reach zero, and whose logarithms it holds."""

    @property
    def is_constant(self) -> bool:
        return not (self.scale and (self.powers or self.magnitudes or self.exponent))

    @property
    def orders(self) -> Powers:
        return merged(self.powers, self.magnitudes)

    @property
    def unbounded(self) -> frozenset[int]:
        """The cells of ``logged`` that are not factors too, as x is in ``x·ln(x)``."""
        return frozenset(cell for cell in self.logged if self.orders.get(cell, 0) <= 0)

    def scaled(self, factor: float) -> Monomial:
        return replace(self, scale=self.scale * factor)

    def times(self, other: Monomial) -> Monomial:
        return Monomial(
            self.scale * other.scale,
            merged(self.powers, other.powers),
            merged(self.magnitudes, other.magnitudes),
            merged(self.exponent, other.exponent),
            self.logged | other.logged,
        )

    def magnitude(self) -> Monomial:
        return Monomial(abs(self.scale), {}, self.orders, self.exponent, self.logged)

    def to_the(self, power: float) -> Monomial:
        """A fractional power is that of the magnitude."""
        base = self if float(power).is_integer() else self.magnitude()
        powers, magnitudes, exponent = (
            merged({}, part, power) for part in (base.powers, base.magnitudes, base.exponent)
        )
        return Monomial(float(np.float64(base.scale) ** power), powers, magnitudes, exponent, self.logged)
