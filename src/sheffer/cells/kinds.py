"""The closed set of cells. Each states its meaning once, for arrays of reals or of integers.

``apply`` maps the sources' values to the cell's value. ``bounds`` maps their intervals to an interval
that holds it. Real graphs carry floats, and integer graphs carry integers that never wrap.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval
from numpy.typing import NDArray
from pydantic import Field

from sheffer.cells.elementary import ELEMENTARY, FunctionName, Interval, hull, product_bounds
from sheffer.cells.words import Word

Array = NDArray[Any]
Number = int | float
GateOp = Literal["and", "or", "xor"]
PRESENT = -1e308  # every value passes this threshold, and a missing one does not

_GATE_OPS: dict[str, Callable[[Any, Any], Any]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def either(truth: Interval, if_true: Interval, if_false: Interval) -> Interval:
    """An interval for a choice, which may or may not be decided."""
    ends = [np.where(sure != 0, yes, no) for sure in truth for yes, no in zip(if_true, if_false, strict=True)]
    return hull(*ends)


def series_bounds(series: Any, interval: Interval) -> Interval:
    """Of a power series, between -1 and 1."""
    middle, radius = (interval[0] + interval[1]) / 2, (interval[1] - interval[0]) / 2
    steepest = np.abs(polyval(middle, polyder(series))) + radius * np.abs(polyder(series, 2)).sum()
    return polyval(middle, series) - radius * steepest, polyval(middle, series) + radius * steepest


def digit_rows(factor: Any, digit: Any) -> Any:
    """About ``(digit - 1) · factor / 2``, and never above it. Each bit of it takes one LUT4."""
    return (digit - 1) * factor - (digit == 0) >> 1


@dataclass(frozen=True)
class _Cell:
    """``sources`` are the places of earlier cells in the same graph."""

    sources: tuple[int, ...]

    arity: ClassVar[int | None] = 1
    graphs: ClassVar[tuple[str, ...]] = ("real", "integer")

    def apply(self, *values: Array) -> Array:
        raise NotImplementedError

    def bounds(self, *intervals: Interval) -> Interval:
        """Right as it stands for a cell that is monotonic in its one source."""
        return hull(*(self.apply(end) for end in intervals[0]))


@dataclass(frozen=True)
class Input(_Cell):
    """The value, or in an integer graph the code, of input port number ``port``."""

    port: int
    kind: Literal["input"] = "input"
    arity = 0


@dataclass(frozen=True)
class Const(_Cell):
    """A constant."""

    value: Number
    kind: Literal["const"] = "const"
    arity = 0


@dataclass(frozen=True)
class Sum(_Cell):
    """``bias + Σ weight · source``."""

    weights: tuple[Number, ...]
    bias: Number
    kind: Literal["sum"] = "sum"
    arity = None

    def apply(self, *values: Array) -> Array:
        total: Any = self.bias
        for weight, value in zip(self.weights, values, strict=True):
            total = total + (value if weight == 1 else weight * value)
        return total

    def bounds(self, *intervals: Interval) -> Interval:
        ends = [pair if w >= 0 else pair[::-1] for w, pair in zip(self.weights, intervals, strict=True)]
        return self.apply(*(end[0] for end in ends)), self.apply(*(end[1] for end in ends))


@dataclass(frozen=True)
class Mul(_Cell):
    """The product of two sources. With ``dsp``, a pipeline leaves it to the part's multipliers."""

    dsp: bool | None = None
    kind: Literal["mul"] = "mul"
    arity = 2

    def apply(self, *values: Array) -> Array:
        return values[0] * values[1]

    def bounds(self, *intervals: Interval) -> Interval:
        low, high = product_bounds(*intervals)
        if self.sources[0] == self.sources[1] and np.asarray(low).dtype.kind == "f":
            low = np.maximum(low, 0)
        return low, high


@dataclass(frozen=True)
class Product(_Cell):
    """``first · second / 2**drop``, less at most one for each of ``digits``: a multiplier without its low columns.

    The second source is written in base 4, with digits from -1 to 2, and each digit's row is rounded down.
    """

    drop: int
    digits: int
    kind: Literal["product"] = "product"
    arity = 2
    graphs = ("integer",)

    @property
    def excess(self) -> int:
        """What the second source gains, so that each of its digits is one more."""
        return (4**self.digits - 1) // 3

    def shifts(self) -> list[int]:
        """How far left the first source moves, for each digit's row."""
        return [2 * digit + 1 - self.drop for digit in range(self.digits)]

    def apply(self, *values: Array) -> Array:
        a, b = values[0], values[1] + self.excess
        factors = (a << shift if shift > 0 else a >> -shift for shift in self.shifts())
        rows = [digit_rows(factor, b >> 2 * digit & 3) for digit, factor in enumerate(factors)]
        return sum(rows[1:], rows[0])

    def bounds(self, *intervals: Interval) -> Interval:
        low, high = product_bounds(*intervals)
        return (low >> self.drop) - self.digits, high >> self.drop


@dataclass(frozen=True)
class Row(_Cell):
    """One row of a Product, for a factor and a digit. Only lowering makes these."""

    kind: Literal["row"] = "row"
    arity = 2
    graphs = ()

    def apply(self, *values: Array) -> Array:
        return digit_rows(*values)

    def bounds(self, *intervals: Interval) -> Interval:
        digits = range(int(intervals[1][0][0]), int(intervals[1][1][0]) + 1)
        return hull(*(digit_rows(end, digit) for end in intervals[0] for digit in digits))


@dataclass(frozen=True)
class Compare(_Cell):
    """1 where ``source >= threshold``, else 0. A missing value gives 0."""

    threshold: Number
    kind: Literal["compare"] = "compare"

    def apply(self, *values: Array) -> Array:
        return (values[0] >= self.threshold).astype(np.int64)


@dataclass(frozen=True)
class Gate(_Cell):
    """AND, OR or XOR of two truths, either of which may be inverted first."""

    op: GateOp
    invert: tuple[bool, bool] = (False, False)
    kind: Literal["gate"] = "gate"
    arity = 2

    def apply(self, *values: Array) -> Array:
        a, b = ((value != 0) ^ invert for value, invert in zip(values, self.invert, strict=True))
        return _GATE_OPS[self.op](a, b).astype(np.int64)

    def bounds(self, *intervals: Interval) -> Interval:
        return hull(*(self.apply(a, b) for a in intervals[0] for b in intervals[1]))


@dataclass(frozen=True)
class Select(_Cell):
    """The second source where the first is true, else the third."""

    kind: Literal["select"] = "select"
    arity = 3

    def apply(self, *values: Array) -> Array:
        return np.where(values[0] != 0, values[1], values[2])

    def bounds(self, *intervals: Interval) -> Interval:
        return either(*intervals)


@dataclass(frozen=True)
class Argmax(_Cell):
    """The place of the largest source. The lowest place wins a tie."""

    kind: Literal["argmax"] = "argmax"
    arity = None

    def apply(self, *values: Array) -> Array:
        return np.argmax(np.stack(values), axis=0)

    def bounds(self, *intervals: Interval) -> Interval:
        zero = np.zeros(np.shape(intervals[0][0]), np.int64)
        return zero, zero + len(intervals) - 1


@dataclass(frozen=True)
class Table(_Cell):
    """``entries[source]``, and the last entry for a missing value. With ``block``, a pipeline puts it in block RAM."""

    entries: tuple[Number, ...]
    block: bool | None = None
    kind: Literal["table"] = "table"

    @cached_property
    def _array(self) -> Array:
        return np.asarray(self.entries)

    def apply(self, *values: Array) -> Array:
        address, last = values[0], len(self.entries) - 1
        if address.dtype.kind == "f":
            address = np.nan_to_num(address, nan=last).clip(0, last).astype(np.int64)
        return self._array.take(address, mode="clip")

    def bounds(self, *intervals: Interval) -> Interval:
        low, high = intervals[0]
        reached = self.entries[int(np.min(low)) : int(np.max(high)) + 1]
        return low * 0 + min(reached), low * 0 + max(reached)


@dataclass(frozen=True)
class Clamp(_Cell):
    """The source, held to ``low..high``. With ``flagged``, a row that is clamped raises `saturated`."""

    low: int
    high: int
    flagged: bool = True
    kind: Literal["clamp"] = "clamp"
    graphs = ("integer",)

    def apply(self, *values: Array) -> Array:
        return np.minimum(np.maximum(values[0], self.low), self.high)


@dataclass(frozen=True)
class Known(_Cell):
    """The source, which is known to lie in ``low..high``. Lowering keeps the tighter ranges of a Design with it."""

    low: int
    high: int
    kind: Literal["known"] = "known"
    graphs = ()

    def apply(self, *values: Array) -> Array:
        return values[0]

    def bounds(self, *intervals: Interval) -> Interval:
        return np.maximum(intervals[0][0], self.low), np.minimum(intervals[0][1], self.high)


@dataclass(frozen=True)
class Slice(_Cell):
    """``floor(source / 2**low)``, and with ``width`` only that many bits of it."""

    low: int
    width: int | None = None
    kind: Literal["slice"] = "slice"
    graphs = ("integer",)

    def apply(self, *values: Array) -> Array:
        upper = values[0] >> self.low
        return upper if self.width is None else upper & ((1 << self.width) - 1)

    def bounds(self, *intervals: Interval) -> Interval:
        low, high = intervals[0]
        if self.width is not None and low >> (self.low + self.width) != high >> (self.low + self.width):
            return low * 0, low * 0 + (1 << self.width) - 1
        return self.apply(low), self.apply(high)


@dataclass(frozen=True)
class Shift(_Cell):
    """``floor(first / 2**second)``, where the second source is never negative."""

    kind: Literal["shift"] = "shift"
    arity = 2
    graphs = ("integer",)

    def apply(self, *values: Array) -> Array:
        return values[0] >> np.minimum(values[1], 63)

    def bounds(self, *intervals: Interval) -> Interval:
        return hull(*(self.apply(a, b) for a in intervals[0] for b in intervals[1]))


@dataclass(frozen=True)
class Exp2(_Cell):
    """The fabric's exp, on words of ``bits``. ``Word.exp2`` gives its scale."""

    bits: int
    kind: Literal["exp2"] = "exp2"
    graphs = ("integer",)

    def apply(self, *values: Array) -> Array:
        return Word(self.bits).exp2(values[0])


@dataclass(frozen=True)
class Log2(_Cell):
    """The fabric's ln, of a positive word: the inverse of Exp2."""

    bits: int
    kind: Literal["log2"] = "log2"
    graphs = ("integer",)

    def apply(self, *values: Array) -> Array:
        return Word(self.bits).log2(values[0])


@dataclass(frozen=True)
class Exp(_Cell):
    """``exp(u)``: the first half of an EML cell."""

    kind: Literal["exp"] = "exp"
    graphs = ("real",)

    def apply(self, *values: Array) -> Array:
        return np.exp(values[0])


@dataclass(frozen=True)
class Ln(_Cell):
    """``ln|v|``: the second half of an EML cell. Any smaller ``|v|`` counts as ``floor``, so that 0·ln 0 can be 0."""

    floor: float | None = None
    kind: Literal["ln"] = "ln"
    graphs = ("real",)

    def apply(self, *values: Array) -> Array:
        return np.log(np.maximum(np.abs(values[0]), self.floor) if self.floor else np.abs(values[0]))

    def bounds(self, *intervals: Interval) -> Interval:
        return hull(*map(self.apply, ELEMENTARY["abs"].bounds(intervals[0])))


@dataclass(frozen=True)
class Eml(_Cell):
    """The real EML cell, ``exp(u) - ln|v|``."""

    kind: Literal["eml"] = "eml"
    arity = 2
    graphs = ("real",)

    def apply(self, *values: Array) -> Array:
        return np.exp(values[0]) - np.log(np.abs(values[1]))

    def bounds(self, *intervals: Interval) -> Interval:
        least, most = Ln(()).bounds(intervals[1])
        return np.exp(intervals[0][0]) - most, np.exp(intervals[0][1]) - least


@dataclass(frozen=True)
class ComplexEml(_Cell):
    """One part of the complex EML cell. The sources are the real and imaginary parts of u, then of v.

    The logarithm is the principal one: on the negative real axis, its imaginary part is π.
    """

    part: Literal["real", "imaginary"]
    kind: Literal["complex_eml"] = "complex_eml"
    arity = 4
    graphs = ("real",)

    def apply(self, *values: Array) -> Array:
        u_real, u_imaginary, v_real, v_imaginary = values
        if self.part == "real":
            return np.exp(u_real) * np.cos(u_imaginary) - np.log(np.hypot(v_real, v_imaginary))
        return np.exp(u_real) * np.sin(u_imaginary) - np.arctan2(v_imaginary + 0.0, v_real)

    def bounds(self, *intervals: Interval) -> Interval:
        raise NotImplementedError("split_eml gives it in cells that have bounds")


@dataclass(frozen=True)
class Function(_Cell):
    """A trigonometric or hyperbolic function or its inverse; ``abs``; ``ramp``, which is ``max(v, 0)``; or ``gd``,
    which is ``atan(sinh(v))``."""

    name: FunctionName
    kind: Literal["function"] = "function"
    graphs = ("real",)

    def apply(self, *values: Array) -> Array:
        return ELEMENTARY[self.name](values[0])

    def bounds(self, *intervals: Interval) -> Interval:
        return ELEMENTARY[self.name].bounds(intervals[0])


@dataclass(frozen=True)
class Limit(_Cell):
    """The first source, which is a function of the second alone, with a removable singularity at ``centre``.

    Within ``radius`` of that it is the power ``series`` of ``(second - centre) / radius``.
    """

    centre: float
    radius: float
    series: tuple[float, ...]
    kind: Literal["limit"] = "limit"
    arity = 2
    graphs = ("real",)

    def within(self, interval: Interval) -> Interval:
        low, high = (np.clip((end - self.centre) / self.radius, -1, 1) for end in interval)
        return low, high

    def nearness(self, interval: Interval) -> Interval:
        """Whether all of an interval takes the series, and whether any of it does."""
        low, high = self.within(interval)
        return (low > -1) & (high < 1), (low < 1) & (high > -1)

    def apply(self, *values: Array) -> Array:
        point = values[1], values[1]
        return np.where(self.nearness(point)[0], polyval(self.within(point)[0], self.series), values[0])

    def bounds(self, *intervals: Interval) -> Interval:
        return either(self.nearness(intervals[1]), series_bounds(self.series, self.within(intervals[1])), intervals[0])


@dataclass(frozen=True)
class Fill(_Cell):
    """The source, or ``value`` where it is missing."""

    value: float
    kind: Literal["fill"] = "fill"
    graphs = ("real",)

    def apply(self, *values: Array) -> Array:
        return np.where(np.isnan(values[0]), self.value, values[0])


Cell = Annotated[
    Input
    | Const
    | Sum
    | Mul
    | Product
    | Row
    | Compare
    | Gate
    | Select
    | Argmax
    | Table
    | Clamp
    | Known
    | Slice
    | Shift
    | Exp2
    | Log2
    | Exp
    | Ln
    | Eml
    | ComplexEml
    | Function
    | Limit
    | Fill,
    Field(discriminator="kind"),
]
