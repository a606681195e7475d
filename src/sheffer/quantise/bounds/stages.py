"""How far one stage of a circuit can be from its curve, on each piece of its source's range."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sheffer.cells import kinds
from sheffer.cells.elementary import Interval
from sheffer.cells.kinds import Array
from sheffer.cells.slopes import values_and_slopes
from sheffer.quantise.bounds.blocks import CODE, DOUBT, forms_of
from sheffer.quantise.bounds.tolerance import sizes
from sheffer.quantise.curves import Curve
from sheffer.quantise.ranges import EVERYTHING
from sheffer.quantise.record import Stage
from sheffer.quantise.wires import Wire

_EVEN_PIECES = 192
_FEW_CODES = 1 << 15  # each of which is simply tried
_BATCH = 1 << 15
_MOST_BLOCKS = 1 << 20
_LEVELS = 100  # of the source's error, each √2 times smaller than the last


class RangeMax:
    """The largest of an array's values from a first place to a last, for many such pairs at once."""

    def __init__(self, values: Array) -> None:
        rows = [values]
        while 2 ** len(rows) <= len(values):
            rows.append(np.maximum(rows[-1], np.roll(rows[-1], -(2 ** (len(rows) - 1)))))
        self._rows = np.array(rows)

    def __call__(self, firsts: Array, lasts: Array) -> Array:
        level = np.frexp(lasts - firsts + 1)[1] - 1
        return np.maximum(self._rows[level, firsts], self._rows[level, lasts + 1 - (1 << level)])


class Pieces:
    """A wire's range, cut finely where a curve is steep or small. Beyond the wire's span, a table counts as flat."""

    def __init__(self, curve: Curve, wire: Wire) -> None:
        self.curve, self.span = curve, wire.span if curve.kind not in ("line", "abs", "ramp") else EVERYTHING
        low, high, width = wire.low, wire.high, wire.high - wire.low or 1.0
        count = int(np.clip(16 * abs(curve.rate) * width * (curve.kind == "exp"), _EVEN_PIECES, 2048))
        graded = width * 0.5 ** np.arange(3, 52, 0.5)
        inner = [
            np.linspace(low, high, count + 1),
            *(pole + side * graded for pole in {*curve.poles, 0.0} for side in (-1, 1)),
        ]
        beyond = width * 0.5 ** np.arange(-2, 30, 0.25)
        outer = [low - beyond, high + beyond, wire.span, [-math.inf, math.inf]]
        self.edges = np.unique(np.concatenate([np.concatenate(inner).clip(low, high), *outer]))
        self.starts, self.ends = self.edges[:-1].clip(*self.span), self.edges[1:].clip(*self.span)
        self.values = curve.enclosure(self.starts, self.ends)
        slopes = values_and_slopes(curve.graph, self.starts[:, None], self.ends[:, None])[1][0][0]
        steepest = np.where(self.starts < self.ends, np.nan_to_num(sizes(slopes)[1], nan=np.inf, posinf=np.inf), 0)
        at_ends = steepest[self.starts < self.ends][[0, -1]] if (self.starts < self.ends).any() else np.zeros(2)
        self.overshoot = np.where(np.isfinite(at_ends), at_ends, 0)
        """The slopes at the span's ends. A stage may carry on so beyond them, on the account of its source's error."""
        self._widest = 4 * width
        reaches = np.concatenate([[np.inf], self._widest * 2 ** (-np.arange(_LEVELS) / 2), [0]])[:, None]
        self.neighbours = self.within(np.nan_to_num(self.edges[:-1]) - reaches, np.nan_to_num(self.edges[1:]) + reaches)
        self.steepest = RangeMax(steepest)(*self.neighbours)
        rise = RangeMax(self.values[1])(*self.neighbours) - self.values[0]
        fall = RangeMax(-self.values[0])(*self.neighbours) + self.values[1]
        self.swing = np.nan_to_num(np.maximum(rise, fall), nan=np.inf, posinf=np.inf)

    def within(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The first and last piece that an interval touches."""
        first = np.clip(np.searchsorted(self.edges, low, "left") - 1, 0, len(self.edges) - 2)
        last = np.clip(np.searchsorted(self.edges, high, "right") - 1, 0, len(self.edges) - 2)
        return first, np.maximum(first, last)

    def level(self, errors: Array) -> Array:
        """The row of ``neighbours``, ``steepest`` and ``swing`` that covers an error on the source."""
        halvings = np.floor(2 * np.log2(self._widest / errors)) + 1
        return np.where(errors > 0, np.nan_to_num(halvings).clip(0, _LEVELS), _LEVELS + 1).astype(np.intp)


@dataclass(frozen=True)
class _Codes:
    """A stage's source, whose port has lost ``dropped`` low bits."""

    stage: Stage
    dropped: int

    @property
    def step(self) -> float:
        return self.stage.source.step * 2**self.dropped

    def values(self, codes: Array) -> Array:
        return self.stage.source.offset + self.stage.source.step * (2**self.dropped - 1) / 2 + self.step * codes

    def result(self, codes: Array) -> Array:
        return self.stage.result.offset + self.stage.result.step * codes


class StageErrors:
    """A stage's largest error on each piece, by trying every code if there are few, and else by affine arithmetic."""

    def __init__(self, stage: Stage, pieces: Pieces, dropped: int) -> None:
        self.pieces, self._codes = pieces, _Codes(stage, dropped)
        low, high = (code >> dropped for code in stage.codes)
        # The fabric's exp and ln have no affine form, but their words are short.
        few = high - low < _FEW_CODES or any(isinstance(cell, kinds.Exp2 | kinds.Log2) for cell in stage.graph.cells)
        # For each piece: the largest error, minus the least result, and the largest result.
        worst = np.full((3, len(pieces.starts)), [[0], [-np.inf], [-np.inf]])
        for codes, errors, ends in self._each_code(low, high) if few else self._each_block(low, high):
            places = pieces.within(*[self._codes.values(codes)] * 2)[1]
            results = self._codes.result(ends[0]), self._codes.result(ends[1])
            for row, found in zip(
                worst,
                (np.nan_to_num(errors, nan=np.inf, posinf=np.inf), -np.minimum(*results), np.maximum(*results)),
                strict=True,
            ):
                np.maximum.at(row, places, found)
        passed = np.nan_to_num([pieces.span[0] - pieces.edges[1:], pieces.edges[:-1] - pieces.span[1]]).clip(0)
        self.errors = RangeMax(np.maximum(worst[0] - pieces.overshoot @ passed, 0))(*pieces.neighbours)
        self._below, self._above = RangeMax(worst[1]), RangeMax(worst[2])

    def results(self, source: Interval) -> Interval:
        """What the stage can give, while its source's computed value lies in an interval."""
        slack = abs(self._codes.step) / 2
        ends = self.pieces.within(source[0] - slack, source[1] + slack)
        return -self._below(*ends), self._above(*ends)

    def _each_code(self, low: int, high: int) -> Iterator[tuple[Array, Array, Interval]]:
        for start in range(low, high + 1, _BATCH):
            codes = np.arange(start, min(start + _BATCH, high + 1))
            found = self._codes.stage.graph.evaluate(codes[:, None] << self._codes.dropped)[:, 0]
            exact = self.pieces.curve(self._codes.values(codes).clip(*self.pieces.span))
            yield codes, np.abs(self._codes.result(found) - exact), (found, found)

    def _each_block(self, low: int, high: int) -> Iterator[tuple[Array, Array, Interval]]:
        # The codes next to each piece's edge are blocks of their own, so that no block lies in two pieces.
        cuts = np.round(
            np.clip((self.pieces.edges - self._codes.values(np.zeros(1))) / self._codes.step, low, high)
        ).astype(np.int64)
        firsts = np.unique(np.concatenate([cuts, cuts + 1]).clip(low, high))
        lasts, room = np.append(firsts[1:] - 1, high), _MOST_BLOCKS
        while len(firsts):
            room -= len(firsts)
            batches = (slice(start, start + _BATCH) for start in range(0, len(firsts), _BATCH))
            errors, doubts, least, most = np.hstack([self._bounded(firsts[batch], lasts[batch]) for batch in batches])
            unsure = (firsts < lasts) & ~(doubts < 0.08 * errors + 0.02 * abs(self._codes.stage.result.step))
            unsure &= 2 * unsure.sum() < room
            yield firsts[~unsure], errors[~unsure], (least[~unsure], most[~unsure])
            firsts, lasts = firsts[unsure], lasts[unsure]
            # Cut where the highest bit changes, which is where a table's segment ends.
            bit = np.frexp((firsts ^ lasts).astype(float))[1] - 1
            middles = np.where((firsts < 0) & (lasts >= 0), 0, lasts >> bit << bit)
            firsts, lasts = np.concatenate([firsts, middles]), np.concatenate([middles - 1, lasts])

    def _bounded(self, firsts: Array, lasts: Array) -> Array:
        """Rows of each block's error, of the part of it that is doubt, and of the least and largest result."""
        codes, curve, scale = self._codes, self.pieces.curve, self._codes.stage.result.step
        form = forms_of(codes.stage.graph, firsts << codes.dropped, lasts << codes.dropped)
        start, end = (codes.values(code).clip(*self.pieces.span) for code in (firsts, lasts))
        (values,), ((slopes,),) = values_and_slopes(
            curve.graph, np.minimum(start, end)[:, None], np.maximum(start, end)[:, None]
        )
        half, along = (end - start) / 2, scale * form.radii.get(CODE, 0)
        rise, bend = (np.where(half == 0, 0, half * (slopes[1] + sign * slopes[0]) / 2) for sign in (1, -1))
        errors = np.abs(codes.result(form.centre) - curve(start + half)) + np.abs(along - rise) + np.abs(bend)
        errors += abs(scale) * form.radius - np.abs(along)
        doubts = np.abs(bend) + abs(scale) * form.radii.get(DOUBT, 0)
        apart = np.max(
            [np.abs(codes.result(code) - value) for code in (form.low, form.high) for value in values], axis=0
        )
        return np.array([np.fmin(errors, apart), np.fmin(doubts, apart), form.low, form.high])
