"""Functions as small graphs of other real cells."""

import math

from sheffer.cells.builder import Builder
from sheffer.cells.elementary import FunctionName
from sheffer.cells.kinds import Exp, Function, Ln, Mul

LEAST = 1e-300  # what stands in for zero, where its logarithm must be finite


class RealBuilder(Builder):
    def function(self, name: FunctionName, source: int) -> int:
        return self.add(Function((source,), name))

    def exp(self, source: int) -> int:
        return self.add(Exp((source,)))

    def ln(self, source: int, floor: float | None = None) -> int:
        inner = self.cells[source]
        return inner.sources[0] if isinstance(inner, Exp) and not floor else self.add(Ln((source,), floor))

    def times(self, a: int, b: int) -> int:
        return self.add(Mul((a, b)))

    def line(self, source: int, gain: float, bias: float = 0.0) -> int:
        return self.sum([(source, gain)], bias)

    def power(self, source: int, exponent: float, floor: float | None = None) -> int:
        """Of the source's magnitude."""
        return self.exp(self.line(self.ln(source, floor), exponent))

    def magnitude(self, source: int) -> int:
        return self.function("abs", source)

    def angle(self, y: int, x: int) -> int:
        """atan2, above -π and up to π. On the cut, where y is 0 and x is negative, it is π."""
        slope = self.sum([(self.ln(y, 1e-20 * LEAST), 1.0), (self.ln(x, LEAST), -1.0)])
        acute = self.line(self.function("gd", slope), 0.5, math.pi / 4)
        upper = self.select(self.compare(x, 0.0), acute, self.line(acute, -1.0, math.pi))
        return self.select(self.compare(y, 0.0), upper, self.line(upper, -1.0))

    def ln_modulus(self, y: int, x: int) -> int:
        """``ln sqrt(x² + y²)``."""
        return self.line(self.ln(self.sum([(self.times(x, x), 1.0), (self.times(y, y), 1.0)])), 0.5)
