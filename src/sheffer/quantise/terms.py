"""The ways to compute one curve of one wire: tables, shifts and adds, or range reduction for exp and ln."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sheffer.cells import IntegerBuilder
from sheffer.cells.cost import adder_luts, shifter_luts
from sheffer.cells.intervals import width
from sheffer.cells.kinds import Array, Shift
from sheffer.quantise.curves import Curve, Function
from sheffer.quantise.datapath import Wire
from sheffer.quantise.fixed import (
    Choice,
    Fixed,
    Prices,
    counted_from,
    doublings,
    total,
    truncated,
    worthwhile_step,
)
from sheffer.quantise.tables import MAX_ADDRESS_BITS, Target, direct_choice, table_choices

_WIDE_RANGE = 16  # the ratio of a wire's ends from which a floating-point address is worth pricing


def _cheapest(choices: Iterator[Choice]) -> Choice:
    return min(choices, key=lambda choice: choice.cost if math.isfinite(choice.cost) else math.inf)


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

    def build(self) -> Fixed:
        with np.errstate(all="ignore"):
            return _cheapest(self._choices()).build()

    def _choices(self) -> Iterator[Choice]:
        low, high = self.builder.ranges[self.source.place]
        if low == high:
            value = self._limited(np.array([np.average(self.wire.values)]))
            yield Choice(0, lambda: Fixed(self.builder.const(0), float(value[0]), self.unit))
            return
        pole = self.curve.pole
        floating = list(self._floating(pole)) if pole is not None and self.smooth else []
        yield from floating
        # A table that skips codes would miss the one code at which the curve is infinite.
        hits_pole = (
            pole is not None and self.wire.low <= pole <= self.wire.high and np.isinf(self.curve(np.array(pole)))
        )
        if not self.smooth or (hits_pole and high - low < 1 << MAX_ADDRESS_BITS):
            yield direct_choice(self._target, self.unit, self.prices.error)
        elif not (hits_pole and floating):
            yield from table_choices(self._target, self.unit, self.prices)
        if self.smooth and self.curve.kind in ("exp", "other"):
            yield from self._windowed()
        if self.curve.kind == "line":
            yield from self._shifts_and_adds()
        if self.curve.kind == "exp":
            yield from self._octaves()

    def _limited(self, values: Array) -> Array:
        return np.clip(self.curve(np.clip(values, self.wire.low, self.wire.high)), *self.limits)

    @cached_property
    def _counted(self) -> Fixed:
        """The source as a code that starts near zero. Only its top bits pass through an adder."""
        low, high = self.builder.ranges[self.source.place]
        coarse = max((high - low).bit_length() - 4, 0)
        base = low >> coarse << coarse if low < 0 or 4 * low > high else 0
        place = self.builder.sum([(self.source.place, 1)], -base)
        return Fixed(place, self.source.offset + base * self.source.step, self.source.step)

    def _codes(self, source: Fixed, values: Array) -> Array:
        return (values - source.offset) / source.step

    @cached_property
    def _target(self) -> Target:
        source = self._counted
        first, last = np.sort(self._codes(source, np.array([self.wire.low, self.wire.high])))
        positions = self._codes(source, self.wire.values)

        def function(codes: Array) -> Array:
            return self._limited(source.offset + source.step * codes)

        return Target(self.builder, source.place, function, first, last, positions, self.importance)

    def _windowed(self) -> Iterator[Choice]:
        """Clamp the source to where the curve moves, if it lies flat over most of the wire's range."""
        grid = np.linspace(self.wire.low, self.wire.high, 257)
        values = self._limited(grid)
        flat = worthwhile_step(self.importance.sum(), self.prices.error, 0.1)
        moved = [np.flatnonzero(np.abs(values - end) > flat) for end in values[[0, -1]]]
        if not (len(moved[0]) and len(moved[1])) or moved[1][-1] - moved[0][0] > 64:
            return
        low, high = grid[moved[0][0] - 1], grid[moved[1][-1] + 1]
        first, last = np.sort(self._codes(self.source, np.array([low, high])))
        if last - first < 8:
            return
        place = self.builder.clamp(self.source.place, math.floor(first), math.ceil(last), flagged=False)
        wire = replace(self.wire, low=low, high=high, values=self.wire.values.clip(low, high))
        inner = _cheapest(replace(self, wire=wire, source=replace(self.source, place=place))._choices())
        yield Choice(inner.cost + 2 * math.log2(last - first) + self.prices.operand, inner.build)

    def _shifts_and_adds(self) -> Iterator[Choice]:
        """The gain as a few signed powers of two, each a shifted copy of the source."""
        source, weight = self.source, self.importance.sum() + 1e-300
        mean = float(self.importance @ self.wire.values) / weight
        variance = float(self.importance @ (self.wire.values - mean) ** 2)
        wanted = worthwhile_step(weight, self.prices.error, 1.5)
        missing, cost = self.curve.gain, 0.0
        gains: list[float] = []

        def build(gains: tuple[float, ...]) -> Fixed:
            scaled = [Fixed(source.place, gain * source.offset, gain * source.step) for gain in gains]
            copies = [truncated(self.builder, copy, doublings(copy.step, wanted)) for copy in scaled]
            return total(self.builder, copies, (self.curve.gain - sum(gains)) * mean, self.unit)

        while len(gains) < 8 and abs(missing) > 1e-12 * abs(self.curve.gain):
            power = abs(self.unit / source.step) * 2.0 ** math.floor(
                math.log2(abs(missing * source.step / self.unit) * 1.5)
            )
            gains.append(math.copysign(power, missing))
            missing -= gains[-1]
            step = max(wanted, power * abs(source.step))
            cost += adder_luts(math.log2(1 + power * (self.wire.high - self.wire.low) / step)) + self.prices.operand
            cost += self.prices.error * weight * (step**2 - (power * source.step) ** 2) / 12
            yield Choice(cost + self.prices.error * missing**2 * variance, lambda kept=tuple(gains): build(kept))  # type: ignore[misc]

    def _octaves(self) -> Iterator[Choice]:
        """exp as a table of one octave and a shift, where a power of two of codes spans an octave."""
        builder, source = self.builder, self._counted
        fraction = -math.log2(abs(self.curve.rate * source.step) / math.log(2))
        bits, top = round(fraction), builder.ranges[source.place][1]
        if abs(fraction - bits) > 1e-9 or bits < 1 or not top >> bits:
            return
        if self.curve.rate * source.step > 0:
            ones = (1 << top.bit_length()) - 1
            source = Fixed(builder.sum([(source.place, -1)], ones), source.offset + ones * source.step, -source.step)
        # Octaves above the wire's range, or above where its sum saturates, all stand in for the highest.
        peak = self.wire.high if self.curve.rate > 0 else self.wire.low
        excess = np.abs(self.curve(np.array(peak))) / (2 * max(map(abs, self.limits)))
        skipped = int(max(self._codes(source, np.array(peak)) / 2**bits + max(np.log2(excess), 0) - 0.1, 0))
        skipped *= skipped > 1
        largest = float(self.curve(np.array(source.offset + source.step * (skipped << bits))))
        if not 0 < abs(largest) < math.inf:
            return

        octaves, positions = np.divmod(self._codes(source, self.wire.values) + 0.5, 2**bits)
        importance = self.importance * 0.25 ** np.maximum(octaves - skipped, 0)
        place = builder.slice(source.place, 0, bits)
        target = Target(
            builder,
            place,
            lambda c: largest * 0.5 ** (c / 2**bits),
            -0.5,
            2**bits - 0.5,
            positions - 0.5,
            importance,
        )
        unit = math.copysign(self.unit, largest)
        mantissa = _cheapest(table_choices(target, unit, self.prices))
        wanted = worthwhile_step(self.importance.sum(), self.prices.error, 1 + shifter_luts(1, (top >> bits) + 1))
        step = unit * 2.0 ** doublings(unit, min(wanted, abs(largest)))
        result_bits = math.log2(largest / step) + 1

        def build() -> Fixed:
            table = mantissa.build()
            spread = doublings(step, abs(table.step))
            whole = builder.sum([(table.place, 1)], round(table.offset / table.step))
            amount = builder.sum([(builder.slice(source.place, bits), 1)], -skipped)
            amount = builder.clamp(amount, 0, max(builder.ranges[amount][1], 0), flagged=False)
            shifted = builder.add(Shift((builder.sum([(whole, 2 ** max(spread, 0))]), amount)))
            # The shift rounds down. On average it loses what the rows say, less where it drops no bits.
            lost = np.nan_to_num(self.curve(self.wire.values) / step) % 1
            lost *= 1 - np.minimum(2.0 ** (spread - np.maximum(octaves - skipped, 0)), 1)
            offset = step * np.average(lost, weights=self.importance + 1e-300)
            return Fixed(builder.slice(shifted, max(-spread, 0)), offset, step)

        luts = shifter_luts(result_bits, min((top >> bits) + 1, result_bits))
        yield Choice(mantissa.cost + luts + self.prices.error * self.importance.sum() * step**2 / 12, build)

    def _floating(self, pole: float) -> Iterator[Choice]:
        """Normalise the distance from the pole, so that tables are as fine near it as the curve is steep."""
        builder, ends = self.builder, np.array([self.wire.low, self.wire.high]) - pole
        straddles = ends[0] < -1e-9 * ends[1] and ends[1] > -1e-9 * ends[0]
        nearest, farthest = 0 if straddles else np.abs(ends).min(), np.abs(ends).max()
        if farthest < _WIDE_RANGE * nearest or (straddles and self.curve.kind != "ln"):
            return
        side = math.copysign(1, ends.sum())
        distances = np.abs(self.wire.values - pole)
        exact = self._limited(pole + side * distances)
        step, error = farthest / _WIDE_RANGE, math.inf
        while step > 1.5 * abs(self.source.step) and self.prices.error * error > 8:
            step /= 2
            error = float(self.importance @ (self._limited(pole + side * (distances + step / 3.46)) - exact) ** 2)
        signed = counted_from(builder, self.source, pole, step)
        size, step = signed.place, abs(signed.step)
        if straddles:
            size = builder.select(builder.compare(size, 0), size, builder.sum([(size, -1)]))
        elif side * signed.step < 0:
            size = builder.sum([(size, -1)])
        size = builder.clamp(size, 0, max(builder.ranges[size][1], 1), flagged=False)
        bits = width(*builder.ranges[size])
        if bits < 3:
            return
        shifts, mantissa, stages = _normalised(builder, size, bits - max(int(nearest / step) - 1, 0).bit_length())
        most = (1 << stages) - 1
        luts = bits * (stages + straddles + 1) + self.prices.error * (error if error < math.inf else 0)

        def distance(codes: Array) -> Array:
            exponents, fractions = np.divmod(codes / 2 ** (bits - 1), 1)
            return step * 2.0 ** (exponents - most + bits - 1) * (1 + fractions)

        def code_of(distances: Array) -> Array:
            fractions, exponents = np.frexp(np.maximum(distances / step, 2.0 ** (bits - 1 - most)))
            return (exponents - bits + most + 2 * fractions - 1) * 2 ** (bits - 1)

        def target(place: int, function: Function, first: float, last: float, positions: Array) -> Target:
            return Target(builder, place, function, first, last, positions, self.importance)

        exponent = builder.sum([(shifts, -1)], most)
        if self.curve.kind == "ln":
            exponents, positions = np.divmod(code_of(distances), 2 ** (bits - 1))
            span = 2 ** (bits - 1) - 0.5
            fine = target(mantissa, lambda c: self.curve.gain * np.log1p(c / 2 ** (bits - 1)), -0.5, span, positions)

            def of_exponent(codes: Array) -> Array:
                starts = distance(codes * 2 ** (bits - 1))
                values = self.curve(pole + side * np.where(starts < step, 0 if nearest == 0 else step, starts))
                return np.clip(values, *(self.limits + np.array([-1, 1]) * abs(self.curve.gain)))

            parts = [
                _cheapest(table_choices(fine, self.unit, self.prices)),
                direct_choice(target(exponent, of_exponent, 0, most, exponents), self.unit, self.prices.error),
            ]
        else:
            address = builder.sum([(exponent, 1 << bits - 1), (mantissa, 1)])
            first, last = code_of(np.array([nearest, farthest]))
            whole = target(address, lambda c: self._limited(pole + side * distance(c)), first, last, code_of(distances))
            parts = [_cheapest(table_choices(whole, self.unit, self.prices))]
        yield Choice(
            luts + sum(part.cost for part in parts),
            lambda: total(builder, [part.build() for part in parts], 0, self.unit),
        )


def _normalised(builder: IntegerBuilder, size: int, most_zeros: int) -> tuple[int, int, int]:
    """Shift a code left until its top bit is set: the shift, the bits below the top one, and the stages."""
    bits, stages = width(*builder.ranges[size]), most_zeros.bit_length()
    skipped = []
    for shift in (1 << stage for stage in reversed(range(stages))):
        stays = builder.compare(size, 1 << max(bits - shift, 0))
        size = builder.select(stays, size, builder.sum([(builder.slice(size, 0, max(bits - shift, 0)), 1 << shift)]))
        skipped.append((stays, -shift))
    return builder.sum(skipped, (1 << stages) - 1), builder.slice(size, 0, bits - 1), stages
