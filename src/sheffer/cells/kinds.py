"""The closed set of cells. Each states its meaning once, for arrays of reals or of integers.

``apply`` maps the sources' values to the cell's value. ``bounds`` maps their intervals to an interval
that holds it. Real graphs carry floats, and integer graphs carry integers that never wrap.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sheffer.cells.words import Word

Array = NDArray[Any]
Interval = tuple[Any, Any]
Number = int | float
GateOp = Literal["and", "or", "xor"]

_GATE_OPS: dict[str, Callable[[Any, Any], Any]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _hull(*values: Any) -> Interval:
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _log_magnitude_bounds(source: Interval) -> Interval:
    low, high = source
    nearest, farthest = _hull(np.abs(low), np.abs(high))
    return np.log(np.where((low < 0) & (high > 0), 0.0, nearest)), np.log(farthest)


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
        return _hull(*(self.apply(end) for end in intervals[0]))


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
    """The product of two sources."""

    kind: Literal["mul"] = "mul"
    arity = 2

    def apply(self, *values: Array) -> Array:
        return values[0] * values[1]

    def bounds(self, *intervals: Interval) -> Interval:
        # An infinite end is a limit that is never reached, so zero times it is zero.
        corners = [np.where((a == 0) | (b == 0), 0, a * b) for a in intervals[0] for b in intervals[1]]
        return _hull(*corners)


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
        return _hull(*(self.apply(a, b) for a in intervals[0] for b in intervals[1]))


@dataclass(frozen=True)
class Select(_Cell):
    """The second source where the first is true, else the third."""

    kind: Literal["select"] = "select"
    arity = 3

    def apply(self, *values: Array) -> Array:
        return np.where(values[0] != 0, values[1], values[2])

    def bounds(self, *intervals: Interval) -> Interval:
        return _hull(*intervals[1], *intervals[2])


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
    """``entries[source]``, and the last entry for a missing value."""

    entries: tuple[Number, ...]
    kind: Literal["table"] = "table"

    def apply(self, *values: Array) -> Array:
        address = np.nan_to_num(values[0], nan=-1).astype(np.int64) if values[0].dtype.kind == "f" else values[0]
        return np.asarray(self.entries)[address]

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
        return _hull(*(self.apply(a, b) for a in intervals[0] for b in intervals[1]))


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
    """``ln|v|``: the second half of an EML cell."""

    kind: Literal["ln"] = "ln"
    graphs = ("real",)

    def apply(self, *values: Array) -> Array:
        return np.log(np.abs(values[0]))

    def bounds(self, *intervals: Interval) -> Interval:
        return _log_magnitude_bounds(intervals[0])


@dataclass(frozen=True)
class Eml(_Cell):
    """The real EML cell, ``exp(u) - ln|v|``."""

    kind: Literal["eml"] = "eml"
    arity = 2
    graphs = ("real",)

    def apply(self, *values: Array) -> Array:
        return np.exp(values[0]) - np.log(np.abs(values[1]))

    def bounds(self, *intervals: Interval) -> Interval:
        least, most = _log_magnitude_bounds(intervals[1])
        return np.exp(intervals[0][0]) - most, np.exp(intervals[0][1]) - least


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
    | Fill,
    Field(discriminator="kind"),
]
