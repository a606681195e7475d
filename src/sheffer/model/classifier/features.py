"""What a classifier's predicates can test: ports for the columns, and features with their thresholds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from sheffer.cells import Port
from sheffer.cells.cost import compare_luts
from sheffer.cells.kinds import Array
from sheffer.cells.words import Word
from sheffer.data.columns import Column
from sheffer.model.classifier.forest import BINS
from sheffer.model.classifier.thresholds import Feature

_TAIL = 0.002  # the share of rows that a port's span may leave out at each end
_USUAL_BITS = 7
_MOST_BITS = 30
_PAIR_BITS = 6  # of each column, at most


def port_for(column: Column, values: Array, word: Word | None = None) -> Port:
    """A linear code for a column, from its training values alone. A skewed column gets more bits, up to a word."""
    if column.labels is not None:
        return Port.category(column.name, column.labels, gaps=column.gaps)
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    missing_code = 0 if column.gaps else None
    grid = float(f"{np.diff(distinct).min():.6g}")
    steps = (distinct - distinct[0]) / grid
    if steps[-1] + column.gaps < 255.5 and np.abs(steps - np.round(steps)).max() < 1e-3:
        bits = (round(steps[-1]) + column.gaps).bit_length()
        offset = float(distinct[0]) - grid * column.gaps
        return Port(name=column.name, bits=bits, offset=offset, step=grid, missing_code=missing_code)

    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    if np.count_nonzero((distinct >= low) & (distinct <= high)) < 3:
        low, high = distinct[0], distinct[-1]
    inside = distinct[(distinct >= low) & (distinct <= high)]
    narrowest_tenth = np.diff(np.quantile(inside, np.linspace(0, 1, 11))).min()
    bits = min(
        max(math.ceil(math.log2(2 * (high - low) / narrowest_tenth)), _USUAL_BITS), word.bits if word else _MOST_BITS
    )
    # Edges that are short decimals make rules that a person can read.
    wanted = (high - low) / (2**bits - 1 - column.gaps)
    digit = 10.0 ** math.floor(math.log10(wanted) - 1)
    step = float(f"{math.ceil(wanted / digit - 1e-6) * digit:.3g}")
    offset = (math.floor(low / step + 1e-6) - column.gaps + 0.5) * step
    # Data are short decimals too. This puts a value on an edge above it, whatever the float rounding.
    offset -= 32 * math.ulp(abs(offset) + step * 2**bits)
    return Port(name=column.name, bits=bits, offset=offset, step=step, missing_code=missing_code)


@dataclass(frozen=True)
class Candidate:
    """A feature as the search sees it: choice k is ``feature >= thresholds[k]``, and choice 0 is always true."""

    feature: Feature
    thresholds: Array
    predicate_luts: Array
    luts: float

    def values(self, codes: Array) -> Array:
        """For each row, the last choice that holds."""
        feature = self.feature
        parts = zip(feature.ports, feature.drops, feature.signs, strict=True)
        values: Any = sum((codes[:, port] >> drop) * sign for port, drop, sign in parts)
        values = values if feature.label is None else (values == feature.label).astype(np.int8)
        if self.thresholds[-1] - self.thresholds[0] == len(self.thresholds) - 1:
            return values - int(self.thresholds[0])
        return np.searchsorted(self.thresholds, values, side="right") - 1


def single_candidates(ports: Sequence[Port], codes: Array) -> list[Candidate]:
    """One for each number, and one for each label of a category."""
    found = []
    for number, port in enumerate(ports):
        for label in range(len(port.labels or ())):
            found.append(
                Candidate(Feature((number,), label=label), np.arange(2), np.zeros(2), compare_luts(1, port.bits))
            )
        if port.labels is None:
            thresholds = _thresholds(port, codes[:, number])
            luts = np.array([compare_luts(int(threshold), port.bits) for threshold in thresholds], float)
            found.append(Candidate(Feature((number,)), thresholds, luts, 0))
    return found


def _thresholds(port: Port, codes: Array) -> Array:
    """Every code of a narrow port. For a wide one, the cheapest threshold between each two quantiles."""
    low, high = port.code_range
    if high - low < BINS:
        return np.arange(low, high + 1)
    marks = np.unique(np.quantile(codes - low, np.linspace(0, 1, BINS - 17), method="lower"))
    spare_bits = np.frexp(marks[1:] ^ marks[:-1])[1] - 1
    always = [*range(0, high - low, 1 << port.bits - 4), int(port.missing_code is not None)]
    return np.union1d(marks[1:] >> spare_bits << spare_bits, always) + low


class Pairs:
    """Draws the sum or difference of two columns' top bits. Columns that move together are drawn more often."""

    def __init__(self, ports: Sequence[Port], sample: Array, rows: int) -> None:
        self._ports = ports
        self._usable = [
            number
            for number, port in enumerate(ports)
            if port.is_linear and port.missing_code is None and port.bits > 1 and np.ptp(sample[:, number])
        ]
        self._tops = {number: np.empty(rows, np.uint8) for number in self._usable}
        self.exist = len(self._usable) > 1
        if self.exist:
            self._correlation = np.corrcoef(sample[:, self._usable].T)
            self._odds = np.cumsum((np.abs(self._correlation) + 0.1) * (1 - np.eye(len(self._usable))))

    def remember(self, rows: slice, codes: Array) -> None:
        for number, top in self._tops.items():
            port = self._ports[number]
            top[rows] = codes[:, number] - port.code_range[0] << _PAIR_BITS >> port.bits

    def draw(self, random: np.random.Generator) -> Candidate:
        a, b = divmod(int(np.searchsorted(self._odds, random.random() * self._odds[-1], "right")), len(self._usable))
        sign = -1 if (self._correlation[a, b] > 0) != (random.random() < 0.25) else 1
        numbers = (self._usable[a], self._usable[b])
        first, second = (self._ports[number] for number in numbers)
        kept = min(int(random.integers(4, 7)), first.bits)
        other = min(kept - (random.random() < 0.33), second.bits)
        drops = (first.bits - kept, second.bits - other)
        ends = sorted(sign * (end >> drops[1]) for end in second.code_range)
        lowest = (first.code_range[0] >> drops[0]) + ends[0]
        thresholds, luts = _pair_thresholds(lowest, (1 << kept) + (1 << other) - 1, kept + 1)
        return Candidate(Feature(numbers, drops, (1, sign)), thresholds, luts, (kept + 2) // 2 * 2)

    def values(self, candidate: Candidate) -> Array:
        """``candidate.values`` of the remembered rows."""
        feature = candidate.feature
        first, second = (
            (self._tops[number] if sign > 0 else self._tops[number] ^ (1 << _PAIR_BITS) - 1)
            >> _PAIR_BITS - self._ports[number].bits + drop
            for number, drop, sign in zip(feature.ports, feature.drops, feature.signs, strict=True)
        )
        return first + second


@cache
def _pair_thresholds(lowest: int, count: int, bits: int) -> tuple[Array, Array]:
    thresholds = np.arange(lowest, lowest + count)
    return thresholds, np.array([compare_luts(int(threshold), bits) for threshold in thresholds], float)
