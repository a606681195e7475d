"""Tables for one period of a curve, or for one side of its mirror line."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sheffer.cells.cost import adder_luts
from sheffer.quantise.fixed import Choice, Fixed, doublings, folded, worthwhile_step

if TYPE_CHECKING:
    from sheffer.quantise.terms import Term

_LEAST_SAVING = 0.3  # of the range, for a fold to be worth pricing


def reduced(term: Term) -> Iterator[Choice]:
    period, span = term.curve.period, term.wire.high - term.wire.low
    if period and span > (1 + 1e-9) * period:
        yield _one_period(term, period)
    if not period or span < 1.3 * period:
        yield from _one_side(term)


def _one_period(term: Term, period: float) -> Choice:
    """Count the source in fractions of the period, and drop the whole ones."""
    builder, centre, (source, cost) = term.builder, term.curve.centre, term.in_fractions_of(period)
    bits = max(doublings(source.step, period), 0)
    # Start on a quarter of the period, where the mirror lines are.
    ahead = round((source.offset - centre) / source.step - 0.5) % max(1 << bits >> 2, 1)
    phase = Fixed(
        builder.slice(builder.sum([(source.place, 1)], ahead), 0, bits),
        source.offset - ahead * source.step,
        source.step,
    )
    low = phase.offset - phase.step / 2 - period * (phase.step < 0)
    wire = replace(term.wire, low=low, high=low + period, values=low + (term.wire.values - low) % period)
    inner = replace(term, wire=wire, source=phase, curve=replace(term.curve, poles=())).best()
    return Choice(cost + inner.cost, inner.build)


def _one_side(term: Term) -> Iterator[Choice]:
    curve, low, high = term.curve, term.wire.low, term.wire.high
    middle, quarter = (low + high) / 2, (curve.period or math.inf) / 4
    nearest = curve.centre + quarter * round((middle - curve.centre) / quarter) if curve.period else curve.centre
    for centre in (middle, nearest, 0.0):
        reach = max(high - centre, centre - low)
        if reach > (1 - _LEAST_SAVING) * (high - low):
            continue
        above, below = (curve(centre + side * reach * np.linspace(0.013, 0.987, 12)) for side in (1, -1))
        for odd, mismatch in ((False, above - below), (True, above + below - above[0] - below[0])):
            if np.abs(mismatch).max() < 1e-11 * np.ptp(above):
                yield _mirrored(term, centre, reach, float(above[0] + below[0]) / 2 if odd else None)
                return


def _mirrored(term: Term, centre: float, reach: float, pivot: float | None) -> Choice:
    """An odd curve turns about the value ``pivot``, and an even one has none."""
    builder, source = term.builder, term.resolved
    is_above, size = folded(builder, source, centre, term.resolution / 8)
    distances = np.abs(term.wire.values - centre)
    poles = tuple(dict.fromkeys(centre + abs(pole - centre) for pole in term.curve.poles))
    limits = (
        term.limits
        if pivot is None
        else (min(term.limits[0], 2 * pivot - term.limits[1]), max(term.limits[1], 2 * pivot - term.limits[0]))
    )
    half = replace(
        term,
        curve=replace(term.curve, poles=poles),
        wire=replace(term.wire, low=centre, high=centre + reach, values=centre + distances),
        source=replace(size, offset=size.offset + centre),
        limits=limits,
    )
    inner, bits = half.best(), math.log2(2 + reach / size.step)
    aligned = abs(source.codes(centre) + 0.5 - 2 ** math.ceil(math.log2(1 + builder.ranges[size.place][1]))) < 1e-6
    cost = (
        inner.cost
        + bits
        + term.prices.operand / 2
        + (not aligned and term.wire.kind == "input") * (adder_luts(bits) + term.prices.operand)
    )
    if pivot is None:
        return Choice(cost, inner.build)

    def build() -> Fixed:
        # Inverting the bits mirrors a code about minus a half, so the pivot must lie there.
        step = inner.build().step
        value = (
            replace(half, curve=half.curve.raised(-pivot - step / 2), limits=(limits[0] - pivot, limits[1] - pivot))
            .best()
            .build()
        )
        code = builder.sum([(value.place, 1)], round((value.offset + step / 2) / value.step - 0.5))
        low, high = builder.ranges[code]
        top = 1 << max(high, ~low).bit_length()
        result = builder.select(is_above, builder.sum([(code, 1)], top), builder.sum([(code, -1)], top - 1))
        return Fixed(result, pivot + (0.5 - top) * value.step, value.step)

    rise = np.ptp(half.limited(np.linspace(centre, centre + reach, 9)))
    return Choice(
        cost
        + math.log2(2 + rise / worthwhile_step(term.importance.sum(), term.prices.error, 2))
        + term.prices.operand / 2,
        build,
    )
