"""Ports: how a user's value becomes a code, and back."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sheffer.cells.kinds import Array


@dataclass(frozen=True, kw_only=True)
class Port:
    """A linear code, ``value = offset + step · code``; a category's place in ``labels``; or a small float.

    A float's code is an exponent field above ``mantissa_bits`` of mantissa. It counts in ``step`` while
    the exponent field is 0 or 1, and its step doubles with each exponent after that.
    As a real value, a category is its code, and a missing value is NaN.
    """

    name: str
    bits: int
    signed: bool = False
    offset: float | None = None
    step: float | None = None
    labels: tuple[str, ...] | None = None
    mantissa_bits: int | None = None
    missing_code: int | None = None
    """The lowest code of a number, or the code after a category's last label."""
    missing_values: tuple[float | str, ...] | None = None
    """Values that the user declared to mean a missing one."""

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= 62:
            raise ValueError(f"port {self.name!r} cannot have {self.bits} bits")
        if self.labels is None and not (self.offset is not None and self.step and self.step > 0):
            raise ValueError(f"port {self.name!r} needs labels, or an offset and a positive step")
        if self.labels is not None and (self.signed or not 0 < len(self.labels) <= 1 << self.bits):
            raise ValueError(f"port {self.name!r} cannot hold {len(self.labels)} labels in {self.bits} unsigned bits")
        if not 0 <= (self.mantissa_bits or 0) <= self.bits:
            raise ValueError(f"port {self.name!r} cannot have a mantissa of {self.mantissa_bits} bits")
        if not self.code_range[0] <= (self.missing_code or 0) <= self.code_range[1]:
            raise ValueError(f"port {self.name!r} cannot carry its missing code, {self.missing_code}")

    @classmethod
    def category(cls, name: str, labels: Sequence[str], *, gaps: bool = False) -> Self:
        bits = max((len(labels) + gaps - 1).bit_length(), 1)
        return cls(name=name, bits=bits, labels=tuple(labels), missing_code=len(labels) if gaps else None)

    @property
    def is_linear(self) -> bool:
        return self.labels is None and self.mantissa_bits is None

    @property
    def code_range(self) -> tuple[int, int]:
        """Every code that the wires can carry."""
        return (-(1 << self.bits - 1), (1 << self.bits - 1) - 1) if self.signed else (0, (1 << self.bits) - 1)

    @property
    def value_codes(self) -> tuple[int, int]:
        """The codes that stand for a value."""
        low, high = self.code_range
        return (0, len(self.labels) - 1) if self.labels else (low + (self.missing_code is not None), high)

    @property
    def value_range(self) -> tuple[float, float]:
        """The least and the largest value that a code stands for."""
        low, high = self.value_at(np.array(self.value_codes)).tolist()
        return low, high

    def _nearest(self, values: Array) -> Array:
        steps = (values - (self.offset or 0)) / (self.step or 1)
        if self.mantissa_bits is not None:
            steps = np.clip(steps, -1, 1e300)
            doublings = np.maximum(np.frexp(steps)[1] - 1 - self.mantissa_bits, 0)
            steps = np.ldexp(steps, -doublings) + doublings * 2.0**self.mantissa_bits
        return np.floor(steps + 0.5)

    def encode(self, values: Array) -> Array:
        """Round half up, and clip."""
        codes = np.clip(self._nearest(values), *self.value_codes)
        if np.isnan(codes).any():
            if self.missing_code is None:
                raise ValueError(f"port {self.name!r} has no code for a missing value")
            codes = np.nan_to_num(codes, nan=self.missing_code)
        return codes.astype(np.int64)

    @property
    def span(self) -> tuple[float, float]:
        """The outer edges of the end codes, for people to read. One that only rounding keeps from zero is zero."""
        ends = self.value_at(np.array(self.value_codes) + np.array([-0.5, 0.5]))
        low, high = np.where(abs(ends) < 1e-9 * (self.step or 1), 0, ends).tolist()
        return low, high

    @property
    def reach(self) -> tuple[float, float]:
        """Values beyond these lie outside the end codes."""
        low, high = self.value_at(np.array(self.value_codes) + np.array([-0.51, 0.51])).tolist()
        return low, high

    def clipped(self, values: Array) -> Array:
        return (values < self.reach[0]) | (values > self.reach[1])

    def value_at(self, codes: Array) -> Array:
        """The value that each code, whole or not, stands for."""
        steps = codes.astype(float)
        if self.mantissa_bits is not None:
            doublings = np.maximum(np.floor(steps / 2**self.mantissa_bits) - 1, 0)
            steps = (steps - doublings * 2**self.mantissa_bits) * 2**doublings
        return (self.offset or 0) + (self.step or 1) * steps

    def decode(self, codes: Array) -> Array:
        values = self.value_at(codes)
        return values if self.missing_code is None else np.where(codes == self.missing_code, np.nan, values)

    def edge(self, code: int) -> float:
        """The threshold that ``code >= k`` stands for: the shortest decimal on the edge that encodes to k."""
        edge = float(self.value_at(np.array(code - 0.5)))
        spacing = float(self.value_at(np.array(code))) - edge
        nudged = [edge + 4.0**n * 2.0**-53 * (abs(edge) + abs(self.offset or 0)) for n in range(6)]
        decimals = [float(f"{edge:.{digits}g}") for digits in range(1, 17)] + [edge, *nudged]
        near = [value for value in decimals if abs(value - edge) <= 1e-9 * spacing] + nudged
        return next((value for value in near if self._nearest(np.array(value)) >= code), edge)

    def typical(self, code: int) -> float:
        """The shortest decimal that encodes to a code, and is no declared missing value."""
        centre = float(self.decode(np.array(code)))
        if code == self.missing_code or self.labels:
            return centre
        around = self.value_at(code + np.array([0, 0.25])).tolist()
        decimals = (float(f"{value:.{digits}g}") for value in around for digits in range(1, 18))
        near = (v for v in decimals if self._nearest(np.array(v)) == code and v not in (self.missing_values or ()))
        return next(near, centre)

    def narrowed(self, drop: int) -> Self:
        """The linear port whose codes are this one's without their low bits."""
        assert self.offset is not None and self.step is not None
        offset = self.offset + self.step * ((1 << drop) - 1) / 2
        return replace(self, bits=self.bits - drop, offset=offset, step=self.step * (1 << drop))


def decimal_between(low: float, high: float) -> float:
    """A short decimal above one number, and up to another."""
    decimals = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 16))
    return next((value for value in decimals if low < value <= high), float(high))


def with_gaps(port: Port, values: Array) -> Array:
    """With NaN for the numbers that are declared missing."""
    if port.labels or not port.missing_values:
        return values
    return np.where(np.isin(values, [v for v in port.missing_values if not isinstance(v, str)]), np.nan, values)


def encoded(ports: Sequence[Port], rows: Array) -> Array:
    """Codes for rows of real values, with one column for each port."""
    codes = np.empty(rows.shape, np.int64, order="F")
    for column, port in enumerate(ports):
        codes[:, column] = port.encode(with_gaps(port, rows[:, column]))
    return codes


def described(ports: Sequence[Port], row: Iterable[float]) -> dict[str, float | str | None]:
    """A row in the user's words. None is a missing value."""
    return {
        port.name: None if math.isnan(value) else port.labels[int(value)] if port.labels else float(value)
        for port, value in zip(ports, row, strict=True)
    }


def point_text(names: Iterable[str], row: Iterable[float]) -> str:
    """A row of inputs for a message, to six digits."""
    return ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, row, strict=True))


def in_words(values: Mapping[str, float | str | None]) -> str:
    texts = {
        name: repr(value).removesuffix(".0") if isinstance(value, float) else value for name, value in values.items()
    }
    return ", ".join(f"{name} is missing" if text is None else f"{name} = {text}" for name, text in texts.items())
