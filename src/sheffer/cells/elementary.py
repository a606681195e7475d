"""The functions of one real value that a `function` cell can be, with their intervals and slopes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np

Interval = tuple[Any, Any]
FunctionName = Literal[
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "gd", "abs", "ramp"
]


def hull(*values: Any) -> Interval:
    return reduce(np.minimum, values), reduce(np.maximum, values)


def product_bounds(a: Interval, b: Interval) -> Interval:
    # An infinite end is a limit that is never reached, so zero times it is zero.
    return hull(*(np.where((x == 0) | (y == 0), 0, x * y) for x in a for y in b))


@dataclass(frozen=True)
class Elementary:
    """A function that is monotonic, but for turns at ``turn`` and, if it has a period, every half period from there.

    Outside its domain it keeps the value at the nearest end, which only rounding can ask for.
    """

    formula: Callable[[Any], Any]
    slope: Elementary | None = None
    turn: float | None = None
    period: float | None = None
    domain: tuple[float, float] = (-math.inf, math.inf)
    has_poles: bool = False
    """Whether it has a pole halfway through each period."""

    def __call__(self, values: Any) -> Any:
        return self.formula(values if self.domain[0] == -math.inf else np.clip(values, *self.domain))

    def bounds(self, interval: Interval) -> Interval:
        low, high = interval
        inside = []
        if self.turn is not None and self.period:
            # Reach a little further, since the turns' own places are rounded.
            slack = 1e-15 * np.maximum(np.abs(low), np.abs(high))
            for turn in (self.turn, self.turn + self.period / 2):
                passes = ~(np.floor((high + slack - turn) / self.period) < np.ceil((low - slack - turn) / self.period))
                inside.append((passes, math.inf if self.has_poles and turn != self.turn else float(self(turn))))
        elif self.turn is not None:
            inside.append(((low < self.turn) & (high > self.turn), float(self(self.turn))))
        least, most = hull(*(np.nan_to_num(self(end), nan=0, posinf=np.inf, neginf=-np.inf) for end in interval))
        for passes, value in inside:
            least = np.where(passes, np.minimum(least, -value if value == math.inf else value), least)
            most = np.where(passes, np.maximum(most, value), most)
        return least, most


_UNIT, _TURN = (-1.0, 1.0), 2 * math.pi
ELEMENTARY: dict[str, Elementary] = {
    "sin": Elementary(np.sin, Elementary(np.cos, None, 0, _TURN), math.pi / 2, _TURN),
    "cos": Elementary(np.cos, Elementary(lambda v: -np.sin(v), None, math.pi / 2, _TURN), 0, _TURN),
    "tan": Elementary(
        np.tan, Elementary(lambda v: np.cos(v) ** -2, None, 0, math.pi, has_poles=True), 0, math.pi, has_poles=True
    ),
    "asin": Elementary(np.arcsin, Elementary(lambda v: (1 - v * v) ** -0.5, None, 0, domain=_UNIT), domain=_UNIT),
    "acos": Elementary(np.arccos, Elementary(lambda v: -((1 - v * v) ** -0.5), None, 0, domain=_UNIT), domain=_UNIT),
    "atan": Elementary(np.arctan, Elementary(lambda v: 1 / (1 + v * v), None, 0)),
    "sinh": Elementary(np.sinh, Elementary(np.cosh, None, 0)),
    "cosh": Elementary(np.cosh, Elementary(np.sinh), 0),
    "tanh": Elementary(np.tanh, Elementary(lambda v: np.cosh(v) ** -2, None, 0)),
    "asinh": Elementary(np.arcsinh, Elementary(lambda v: 1 / np.hypot(1, v), None, 0)),
    "acosh": Elementary(
        np.arccosh, Elementary(lambda v: (v * v - 1) ** -0.5, domain=(1, math.inf)), domain=(1, math.inf)
    ),
    "atanh": Elementary(np.arctanh, Elementary(lambda v: 1 / (1 - v * v), None, 0, domain=_UNIT), domain=_UNIT),
    "gd": Elementary(lambda v: 2 * np.arctan(np.tanh(v / 2)), Elementary(lambda v: 1 / np.cosh(v), None, 0)),
    "abs": Elementary(np.abs, Elementary(np.sign), 0),
    "ramp": Elementary(lambda v: np.maximum(v, 0), Elementary(lambda v: 1.0 * (v > 0))),
}
