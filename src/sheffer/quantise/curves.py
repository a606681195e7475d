"""Functions of one value. Every chain of cells that reads a single wire fuses into one of these."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sheffer.cells.kinds import Array

Function = Callable[[Array], Array]


@dataclass(frozen=True)
class Curve:
    """A function, and what is known of its form.

    line: ``gain · v``. exp: a multiple of ``exp(rate · v)``. ln: ``gain · ln|v - pole|`` plus a constant.
    A curve of any kind with a ``pole`` is steep near it.
    """

    function: Function
    kind: Literal["line", "exp", "ln", "other"] = "other"
    gain: float = 1.0
    rate: float = 0.0
    pole: float | None = None

    def __call__(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.function(values)

    def scaled(self, factor: float) -> "Curve":
        if self.kind == "line":
            return line(self.gain * factor)
        return replace(self, function=lambda v: factor * self(v), gain=self.gain * factor)

    def plus(self, other: "Curve") -> "Curve":
        if self.kind == other.kind == "line":
            return line(self.gain + other.gain)
        if self.kind == other.kind == "ln" and self.pole == other.pole:
            return replace(self, function=lambda v: self(v) + other(v), gain=self.gain + other.gain)
        return Curve(lambda v: self(v) + other(v), pole=self._pole_with(other))

    def times(self, bias: float, other: "Curve", other_bias: float) -> "Curve":
        return Curve(lambda v: (self(v) + bias) * (other(v) + other_bias), pole=self._pole_with(other))

    def exp(self, bias: float) -> "Curve":
        """``exp(self + bias)``."""
        raised = Curve(lambda v: np.exp(self(v) + bias), pole=self.pole)
        return replace(raised, kind="exp", rate=self.gain) if self.kind == "line" else raised

    def ln(self, bias: float, ends: tuple[float, float]) -> "Curve":
        """``ln|self + bias|``, for values between those ends."""
        logged = Curve(lambda v: np.log(np.abs(self(v) + bias)), pole=self.pole)
        if self.kind == "line" and self.gain:
            return replace(logged, kind="ln", pole=-bias / self.gain)
        sizes = np.abs(self(np.array(ends)) + bias)
        has_pole = self.pole is not None and min(abs(end - self.pole) for end in ends) < (ends[1] - ends[0]) / 16
        vanishes = self.kind != "exp" and not has_pole and sizes.min() <= 1e-12 * sizes.max()
        return replace(logged, pole=ends[sizes.argmin()]) if vanishes else logged

    def _pole_with(self, other: "Curve") -> float | None:
        return self.pole if self.pole is not None else other.pole


def line(gain: float) -> Curve:
    return Curve(lambda v: gain * v, "line", gain)
