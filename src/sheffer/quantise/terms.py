"""One curve of one wire, and the cheapest way to compute it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sheffer.cells import IntegerBuilder
from sheffer.cells.cost import adder_luts
from sheffer.cells.kinds import Array
from sheffer.quantise import reductions, symmetry
from sheffer.quantise.curves import Curve, line
from sheffer.quantise.fixed import (
    Choice,
    Fixed,
    Prices,
    cheapest,
    doublings,
    folded,
    rounded,
    total,
    truncated,
    worthwhile_step,
)
from sheffer.quantise.tables import direct_choice, table_choices
from sheffer.quantise.targets import MAX_ADDRESS_BITS, Target
from sheffer.quantise.wires import Wire

_WORTH_FOLDING = 40  # LUTs


@dataclass(frozen=True)
class Term:
    """``curve(wire)``, where ``source`` is the wire in fixed point. Its result counts in ``unit`` times a
    power of two. Beyond ``limits`` its sum saturates anyway, so it need not be followed there."""

    builder: IntegerBuilder
    curve: Curve
    wire: Wire
    source: Fixed
    importance: Array
    unit: float
    prices: Prices
    limits: tuple[float, float]
    smooth: bool

    def best(self) -> Choice:
        low, high = self.builder.ranges[self.source.place]
        if low == high:
            value = self.limited(np.array([np.average(self.wire.values[np.isfinite(self.wire.values)])]))
            return Choice(0, lambda: Fixed(self.builder.const(0), float(value[0]), self.unit))
        if not self.smooth:
            return direct_choice(self._target, self.unit, self.prices)
        if self.curve.kind in ("ramp", "abs") and self.wire.low < self.curve.centre < self.wire.high:
            return cheapest(self._kinked())
        plain = cheapest(self._choices())
        reducible = plain.cost > _WORTH_FOLDING and self.curve.kind == "other"
        return cheapest([plain, *symmetry.reduced(self)]) if reducible else plain

    def _choices(self) -> Iterator[Choice]:
        low, high = self.builder.ranges[self.source.place]
        floating = [choice for pole in self.curve.poles[:2] for choice in reductions.floating(self, pole)]
        yield from floating
        # A table that skips codes would miss the one code at which the curve is infinite.
        inside = [pole for pole in self.curve.poles if self.wire.low <= pole <= self.wire.high]
        hits_pole = bool(inside) and (self.curve.kind == "ln" or np.isinf(self.curve(np.array(inside))).any())
        if hits_pole and high - low < 1 << MAX_ADDRESS_BITS:
            yield direct_choice(self._target, self.unit, self.prices)
        elif not (hits_pole and floating):
            yield from table_choices(self._target, self.unit, self.prices)
        if self.curve.kind in ("exp", "other"):
            yield from reductions.windowed(self)
        if self.curve.kind == "line":
            yield from self._shifts_and_adds(self.source, self.wire.values)
        if self.curve.kind == "exp":
            yield from reductions.octaves(self)

    def limited(self, values: Array) -> Array:
        return np.clip(self.curve(np.clip(values, self.wire.low, self.wire.high)), *self.limits)

    @cached_property
    def counted(self) -> Fixed:
        """The source as a code that starts near zero. Only its top bits pass through an adder."""
        low, high = self.builder.ranges[self.source.place]
        coarse = max((high - low).bit_length() - 4, 0)
        base = low >> coarse << coarse if low < 0 or 4 * low > high else 0
        place = self.builder.sum([(self.source.place, 1)], -base)
        return Fixed(place, self.source.offset + base * self.source.step, self.source.step)

    @cached_property
    def source_importance(self) -> Array:
        """What an error on the source is worth, through this curve alone."""
        nudge = 1e-9 * (self.wire.high - self.wire.low)
        slopes = (self.limited(self.wire.values + nudge) - self.limited(self.wire.values - nudge)) / (2 * nudge)
        return np.nan_to_num(self.importance * slopes**2, posinf=0)

    @cached_property
    def resolution(self) -> float:
        """A step of the source that is fine enough for any table."""
        return min(
            worthwhile_step(self.source_importance.sum(), self.prices.error, 1.5), (self.wire.high - self.wire.low) / 16
        )

    @cached_property
    def resolved(self) -> Fixed:
        """The source, without the bits that no table will want. A port keeps only those that are read."""
        return truncated(self.builder, self.source, doublings(self.source.step, self.resolution))

    def in_fractions_of(self, length: float) -> tuple[Fixed, float]:
        """The source, in steps of which a power of two make up a length, and the LUTs that this takes."""
        if abs(math.log2(length / abs(self.source.step)) - doublings(self.source.step, length)) < 1e-12:
            return self.resolved if self.wire.kind == "input" else self.source, 0
        scaling = replace(
            self, curve=line(1.0), importance=self.source_importance, unit=length, limits=(-math.inf, math.inf)
        ).best()
        return scaling.build(), scaling.cost + self.prices.operand

    @cached_property
    def _target(self) -> Target:
        source = self.counted
        first, last = np.sort(source.codes(np.array([self.wire.low, self.wire.high])))

        def function(codes: Array) -> Array:
            return self.limited(source.offset + source.step * codes)

        positions = source.codes(self.wire.values)
        is_free = self.smooth and math.isinf(self.limits[0])  # A port or a clamp would round it again.
        return Target(self.builder, source.place, function, first, last, positions, self.importance, is_free)

    def _kinked(self) -> Iterable[Choice]:
        """A ramp or a magnitude takes one LUT for each bit, and is then a line."""
        builder, curve, distances = self.builder, self.curve, self.wire.values - self.curve.centre
        if curve.kind == "abs":
            size = folded(builder, self.resolved, curve.centre, self.resolution / 8)[1]
            return self._shifts_and_adds(size, np.abs(distances))
        signed = rounded(builder, self.source, curve.centre, doublings(self.source.step, self.resolution))
        rising = curve.rate * signed.step > 0
        low, high = builder.ranges[signed.place]
        place = builder.clamp(signed.place, *((0, max(high, 0)) if rising else (min(low, 0), 0)), flagged=False)
        side = math.copysign(1, curve.rate)
        return self._shifts_and_adds(Fixed(place, 0, side * signed.step), np.maximum(side * distances, 0))

    def _shifts_and_adds(self, source: Fixed, values: Array) -> Iterator[Choice]:
        """The gain as a few signed powers of two, each a shifted copy of the source."""
        weight, values = self.importance.sum() + 1e-300, np.nan_to_num(values, posinf=0, neginf=0)
        mean = float(self.importance @ values) / weight
        variance = float(self.importance @ (values - mean) ** 2)
        wanted = worthwhile_step(weight, self.prices.error, 1.5)
        missing, cost = self.curve.gain, 0.0
        gains: list[float] = []

        def build(gains: tuple[float, ...]) -> Fixed:
            scaled = [Fixed(source.place, gain * source.offset, gain * source.step) for gain in gains]
            copies = [truncated(self.builder, copy, doublings(copy.step, wanted)) for copy in scaled]
            return total(self.builder, copies, (self.curve.gain - sum(gains)) * mean, self.unit)

        while len(gains) < 14 and abs(missing) > 1e-13 * abs(self.curve.gain):
            power = abs(self.unit / source.step) * 2.0 ** math.floor(
                math.log2(abs(missing * source.step / self.unit) * 1.5)
            )
            gains.append(math.copysign(power, missing))
            missing -= gains[-1]
            step = max(wanted, power * abs(source.step))
            cost += adder_luts(math.log2(1 + power * (self.wire.high - self.wire.low) / step)) + self.prices.operand
            cost += self.prices.error * weight * (step**2 - (power * source.step) ** 2) / 12
            yield Choice(cost + self.prices.error * missing**2 * variance, lambda kept=tuple(gains): build(kept))  # type: ignore[misc]
