"""Range reduction: tables for the part of a curve that moves, for one octave of exp, or on a floating-point address."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from sheffer.cells import IntegerBuilder
from sheffer.cells.cost import TABLE_NS, shifter_luts, shifter_ns
from sheffer.cells.intervals import width
from sheffer.cells.kinds import Array, Shift
from sheffer.quantise.fixed import Choice, Fixed, cheapest, counted_from, doublings, total, worthwhile_step
from sheffer.quantise.tables import direct_choice, table_choices
from sheffer.quantise.targets import Target

if TYPE_CHECKING:
    from sheffer.quantise.terms import Term

_WIDE_RANGE = 16  # the ratio of a wire's ends from which a floating-point address is worth pricing


def windowed(term: Term) -> Iterator[Choice]:
    """Clamp the source to where the curve moves, if it lies flat over most of the wire's range."""
    grid = np.linspace(term.wire.low, term.wire.high, 257)
    values = term.limited(grid)
    flat = worthwhile_step(term.importance.sum(), term.prices.error, 0.1)
    moved = [np.flatnonzero(np.abs(values - end) > flat) for end in values[[0, -1]]]
    if not (len(moved[0]) and len(moved[1])) or moved[1][-1] - moved[0][0] > 64:
        return
    low, high = grid[moved[0][0] - 1], grid[moved[1][-1] + 1]
    source = term.resolved
    first, last = np.sort(source.codes(np.array([low, high])))
    if last - first < 8:
        return
    place = term.builder.clamp(source.place, math.floor(first), math.ceil(last), flagged=False)
    wire = replace(term.wire, low=low, high=high, values=term.wire.values.clip(low, high))
    inner = replace(term, wire=wire, source=replace(source, place=place)).best()
    yield Choice(inner.cost + 2 * math.log2(last - first) + term.prices.operand, inner.build)


def octaves(term: Term) -> Iterator[Choice]:
    """exp as a table of one octave and a shift."""
    octave = math.log(2) / abs(term.curve.rate)
    if term.wire.high - term.wire.low < octave:
        return
    scaled, luts = term.in_fractions_of(octave)
    builder, source = term.builder, replace(term, source=scaled).counted
    bits, top = doublings(source.step, octave), builder.ranges[source.place][1]
    if bits < 1 or not top >> bits:
        return
    if term.curve.rate * source.step > 0:
        ones = (1 << top.bit_length()) - 1
        source = Fixed(builder.sum([(source.place, -1)], ones), source.offset + ones * source.step, -source.step)
    # Octaves above the wire's range, or above where its sum saturates, all stand in for the highest.
    peak = term.wire.high if term.curve.rate > 0 else term.wire.low
    excess = np.abs(term.curve(np.array(peak))) / (2 * max(map(abs, term.limits)))
    skipped = int(max(source.codes(np.array(peak)) / 2**bits + max(np.log2(excess), 0) - 0.1, 0))
    skipped *= skipped > 1
    largest = float(term.curve(np.array(source.offset + source.step * (skipped << bits))))
    if not 0 < abs(largest) < math.inf:
        return
    octaves, positions = np.divmod(source.codes(term.wire.values) + 0.5, 2**bits)
    shifts = np.maximum(np.nan_to_num(octaves - skipped), 0)
    place = builder.slice(source.place, 0, bits)
    target = Target(
        builder,
        place,
        lambda c: largest * 0.5 ** (c / 2**bits),
        -0.5,
        2**bits - 0.5,
        positions - 0.5,
        term.importance * 0.25**shifts,
    )
    amount = builder.sum([(builder.slice(source.place, bits), 1)], -skipped)
    choice = _shifted(term, target, builder.clamp(amount, 0, max(builder.ranges[amount][1], 0), flagged=False), shifts)
    yield Choice(choice.cost + luts, choice.build)


def _shifted(term: Term, mantissa: Target, amount: int, shifts: Array) -> Choice:
    """A table that keeps one sign, shifted right. ``shifts`` is the ``amount`` on each row."""
    builder, largest = term.builder, float(max(mantissa.grid.flat, key=abs))
    unit, places = math.copysign(term.unit, largest), builder.ranges[amount][1] + 1
    table = cheapest(table_choices(mantissa, unit, term.prices))
    wanted = worthwhile_step(term.importance.sum(), term.prices.error, 1 + shifter_luts(1, places))
    step = unit * 2.0 ** doublings(unit, min(wanted, abs(largest)))
    result_bits = math.log2(largest / step) + 1

    def build() -> Fixed:
        value = table.build()
        spread = doublings(step, abs(value.step))
        whole = builder.sum([(value.place, 1)], round(value.offset / value.step))
        shifted = builder.add(Shift((builder.sum([(whole, 2 ** max(spread, 0))]), amount)))
        # The shift rounds down. On average it loses what the rows say, less where it drops no bits.
        lost = np.nan_to_num(term.curve(term.wire.values) / step) % 1 * (1 - np.minimum(2.0 ** (spread - shifts), 1))
        return Fixed(
            builder.slice(shifted, max(-spread, 0)), step * np.average(lost, weights=term.importance + 1e-300), step
        )

    luts = shifter_luts(result_bits, min(places, result_bits)) + term.prices.delay_luts(shifter_ns(places))
    return Choice(table.cost + luts + term.prices.error * term.importance.sum() * step**2 / 12, build)


def _exponent(term: Term, pole: float, far: float) -> tuple[int, int]:
    """p and q, if the curve is a multiple of the distance to the power p/q, with q 1 or 2. Else p is 0."""
    values = term.curve(pole + far * np.array([1, 0.5, 0.3, 0.15, 1e-3, 5e-4]))
    doubled = 2 * np.log2(values[::2] / values[1::2])
    whole = int(np.nan_to_num(doubled[0]).clip(-16, 16).round())
    return (0, 1) if not (np.abs(doubled - whole) < 1e-9).all() else (whole, 2) if whole % 2 else (whole // 2, 1)


def floating(term: Term, pole: float) -> Iterator[Choice]:
    """Normalise the distance from the pole, so that tables are as fine near it as the curve is steep."""
    builder, ends = term.builder, np.array([term.wire.low, term.wire.high]) - pole
    nearest, farthest = 0 if ends[0] < 0 < ends[1] else np.abs(ends).min(), np.abs(ends).max()
    # A range that passes the pole only because its intervals are loose has no rows on the other side.
    straddles = all((side * (term.wire.values - pole) > 1e-9 * farthest).any() for side in (1, -1))
    above, below = term.curve(pole + np.outer([1, -1], ends / 3))
    if farthest < _WIDE_RANGE * nearest or (straddles and not np.allclose(above, below, 1e-9, 0)):
        return
    side = math.copysign(1, ends.sum())
    distances = np.abs(term.wire.values - pole)
    exact = term.limited(pole + side * distances)
    # Halve the step until what rounding the distance costs is worth only a few LUTs. Its RMS is a step over √12.
    step, error = farthest / _WIDE_RANGE, math.inf
    while step > 1.5 * abs(term.source.step) and term.prices.error * error > 8:
        step /= 2
        error = float(term.importance @ (term.limited(pole + side * (distances + step / 3.46)) - exact) ** 2)
    signed = counted_from(builder, term.source, pole, step)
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
    luts = (
        bits * (stages + straddles + 1)
        + term.prices.delay_luts(2 * TABLE_NS * (stages + straddles))
        + term.prices.error * (error if error < math.inf else 0)
    )
    exponent = builder.sum([(shifts, -1)], most)
    address = _FloatAddress(term, pole, side, nearest, farthest, distances, step, exponent, most, mantissa, bits - 1)
    parts = address.logarithm() if term.curve.kind == "ln" else [cheapest([*address.tables(), *address.power()])]
    yield Choice(
        luts + sum(part.cost for part in parts),
        lambda: total(builder, [part.build() for part in parts], 0, term.unit),
    )


@dataclass(frozen=True)
class _FloatAddress:
    """A source's distance from a pole as a small float, and the tables that can read it.

    Its code is the cell ``exponent``, which runs up to ``most``, above ``bits`` of the cell ``mantissa``.
    """

    term: Term
    pole: float
    side: float
    nearest: float
    farthest: float
    distances: Array
    """On each row."""
    step: float
    """Of the distance, before it was normalised."""
    exponent: int
    most: int
    mantissa: int
    bits: int

    def value_at(self, codes: Array) -> Array:
        return self.pole + self.side * self.distance_at(codes)

    def distance_at(self, codes: Array) -> Array:
        exponents, fractions = np.divmod(codes / 2**self.bits, 1)
        return self.step * 2.0 ** (exponents - self.most + self.bits) * (1 + fractions)

    def code_of(self, distances: Array) -> Array:
        fractions, exponents = np.frexp(np.maximum(distances / self.step, 2.0 ** (self.bits - self.most)))
        return (exponents - self.bits - 1 + self.most + 2 * fractions - 1) * 2**self.bits

    @property
    def ends(self) -> Array:
        return self.code_of(np.array([self.nearest, self.farthest]))

    def logarithm(self) -> list[Choice]:
        """A table of the mantissa and a table of the exponent, which add up to it."""
        term, octave, gain = self.term, 2**self.bits, self.term.curve.gain
        exponents, positions = np.divmod(self.code_of(self.distances), octave)

        def of_mantissa(codes: Array) -> Array:
            return gain * np.log1p(codes / octave)

        def of_exponent(codes: Array) -> Array:
            starts = self.distance_at(codes * octave)
            starts = np.where(starts < self.step, 0 if self.nearest == 0 else self.step, starts)
            return np.clip(term.curve(self.pole + self.side * starts), *(term.limits + np.array([-1, 1]) * abs(gain)))

        fine = Target(term.builder, self.mantissa, of_mantissa, -0.5, octave - 0.5, positions, term.importance)
        coarse = Target(term.builder, self.exponent, of_exponent, 0, self.most, exponents, term.importance)
        return [cheapest(table_choices(fine, term.unit, term.prices)), direct_choice(coarse, term.unit, term.prices)]

    def tables(self) -> Iterator[Choice]:
        """Any curve, from tables of the whole code."""
        term, (first, last), positions = self.term, self.ends, self.code_of(self.distances)
        code = term.builder.sum([(self.exponent, 1 << self.bits), (self.mantissa, 1)])
        whole = Target(
            term.builder, code, lambda c: term.limited(self.value_at(c)), first, last, positions, term.importance
        )
        return table_choices(whole, term.unit, term.prices)

    def power(self) -> Iterator[Choice]:
        """A power has the same table in every octave, or in every pair of them, and then a shift."""
        term, builder, (first, last) = self.term, self.term.builder, self.ends
        power, root = _exponent(term, self.pole, self.side * self.farthest)
        if not power or self.most < 2 * root:
            return
        span = root << self.bits
        groups, positions = np.divmod(self.code_of(self.distances), span)
        highest = int(last // span if power > 0 else first // span)
        amount = builder.sum([(builder.slice(self.exponent, root - 1), -power)], power * highest)
        amount = builder.clamp(amount, 0, max(builder.ranges[amount][1], 0), flagged=False)
        shifts = np.maximum(power * (highest - groups), 0)
        code = builder.sum([(builder.slice(self.exponent, 0, 1), root - 1 << self.bits), (self.mantissa, 1)])

        def in_highest(codes: Array) -> Array:
            return term.curve(self.value_at(codes + highest * span))

        inner = Target(builder, code, in_highest, 0, span, positions, term.importance * 0.25**shifts)
        yield _shifted(term, inner, amount, shifts)


def _normalised(builder: IntegerBuilder, size: int, most_zeros: int) -> tuple[int, int, int]:
    """Shift a code left until its top bit is set: the shift, the bits below the top one, and the stages."""
    bits, stages = width(*builder.ranges[size]), most_zeros.bit_length()
    skipped = []
    for shift in (1 << stage for stage in reversed(range(stages))):
        stays = builder.compare(size, 1 << max(bits - shift, 0))
        size = builder.select(stays, size, builder.sum([(builder.slice(size, 0, max(bits - shift, 0)), 1 << shift)]))
        skipped.append((stays, -shift))
    return builder.sum(skipped, (1 << stages) - 1), builder.slice(size, 0, bits - 1), stages
