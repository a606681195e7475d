"""Any smooth function of a code, from look-up tables: direct, multipartite or with a polynomial.

Each generator prices all of its shapes from the function's slopes, and builds only the one that is chosen.
Outputs count in ``unit`` times a power of two, so that the terms of a sum line up.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.polynomial.polynomial import polyval

from sheffer.cells import IntegerBuilder
from sheffer.cells.cost import adder_luts, multiplier_luts, rom_luts
from sheffer.cells.kinds import Array, Cell, Input, Mul
from sheffer.quantise.curves import Function
from sheffer.quantise.fixed import Choice, Fixed, Prices, doublings, worthwhile_step

MAX_ADDRESS_BITS = 12
_GRID_BITS = 10
_WIDEST_CHUNK = 4
_PROBES = (np.arange(32) + (np.arange(32) * 0.6180339887 + 0.5) % 1) / 32  # in step with no power of two


@dataclass(frozen=True)
class Target:
    """A function of the codes of cell ``place``, which are not negative.

    Only codes from ``first`` to ``last`` matter. Rows fall at ``positions``, each with its ``importance``.
    """

    builder: IntegerBuilder
    place: int
    function: Function
    first: float
    last: float
    positions: Array
    importance: Array

    @cached_property
    def top(self) -> int:
        return self.builder.ranges[self.place][1]

    @cached_property
    def bits(self) -> int:
        return max(self.top.bit_length(), 1)

    def entries(self, address_bits: Array | int) -> Array:
        return np.right_shift(self.top, self.bits - address_bits) + 1

    def at(self, codes: Array) -> Array:
        return self.function(np.clip(codes, self.first, self.last))

    def windows(self, address_bits: int) -> tuple[Array, Array]:
        """The start and length of the part of each segment that matters, or of a sliver at the nearest end."""
        size = 2.0 ** (self.bits - address_bits)
        edges = np.clip(np.arange((1 << address_bits) + 1) * size - 0.5, self.first, self.last)
        lengths = np.maximum(np.diff(edges), max(min(size, self.last - self.first), 1e-6) / 512)
        return np.minimum(edges[:-1], self.last - lengths), lengths

    @cached_property
    def grid_bits(self) -> int:
        return min(self.bits, _GRID_BITS)

    @cached_property
    def weights(self) -> Array:
        """The importance of each cell of the grid. Cells that no row visits keep a little."""
        cells, size = 1 << self.grid_bits, 2.0 ** (self.bits - self.grid_bits)
        visited = np.clip((self.positions + 0.5) / size, 0, cells - 1).astype(np.intp)
        weights = np.bincount(visited, self.importance, cells)
        starts = np.arange(cells) * size - 0.5
        return weights + ((starts + size > self.first) & (starts <= self.last)) * (1e-4 * weights.mean() + 1e-300)

    @cached_property
    def grid(self) -> Array:
        """The function at the start, middle and end of each cell of the grid."""
        starts, length = self.windows(self.grid_bits)
        return self.at(starts + length * np.array([[0], [0.5], [1]]))

    @cached_property
    def slopes(self) -> Array:
        return (self.grid[2] - self.grid[0]) / self.windows(self.grid_bits)[1]

    def mean_slopes(self, address_bits: int) -> Array:
        weights, slopes = (column.reshape(1 << address_bits, -1) for column in (self.weights, self.slopes))
        return (weights * slopes).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-320)

    @cached_property
    def typical_slopes(self) -> Array:
        """For each count of segment bits, eight slopes that stand for those of all the segments."""
        used = [np.abs(self.mean_slopes(bits)[: int(self.entries(bits))]) for bits in range(self.grid_bits + 1)]
        return np.array([np.sort(slopes)[(np.arange(1, 16, 2) * len(slopes)) // 16] for slopes in used])

    def main_table_luts(self, address_bits: Array | int, steps: Array) -> Array:
        runs = np.clip(address_bits - 4, 0, self.grid_bits)
        rises = self.typical_slopes[runs] * np.expand_dims(2.0 ** (self.bits - runs), -1)
        changing = np.minimum(_changing_bits(rises, steps), _bits_for(np.ptp(self.grid), steps))
        return rom_luts(self.entries(address_bits), changing)

    def truncation_error(self, kept_bits: Array) -> Array:
        return float(self.weights @ self.slopes**2) * (4.0 ** (self.bits - kept_bits) - 1) / 12

    def output_steps(self, unit: float, price: float) -> Array:
        finest = doublings(unit, worthwhile_step(self.weights.sum(), price, 1.5))
        return unit * 2.0 ** (min(finest, doublings(unit, 4 * np.ptp(self.grid) + 1e-300)) + np.arange(5))


def _bits_for(span: Array | float, step: Array | float) -> Array:
    return np.ceil(np.log2(np.round(np.abs(span / step)) + 1))


def _changing_bits(rises: Array, steps: Array) -> Array:
    """The mean count of bits that change over each of the rises on the last axis."""
    return np.log2(1 + 2 * rises / np.abs(steps)[:, None]).mean(axis=-1)


def table_choices(target: Target, unit: float, prices: Prices) -> Iterator[Choice]:
    yield _multipartite(target, unit, prices)
    if _bits_for(np.ptp(target.grid), target.output_steps(unit, prices.error)[2]) >= 12:
        for degree in (1, 2, 3):
            for address_bits in range(1, min(target.bits - 1, _GRID_BITS + 1)):
                yield _polynomial(target, unit, prices, degree, address_bits)


def direct_choice(target: Target, unit: float, price: float) -> Choice:
    """One entry for every code, for a function that is not smooth."""
    values = target.at(np.arange(target.top + 1.0))
    importance = target.importance.sum()
    steps = unit * 2.0 ** (doublings(unit, worthwhile_step(importance, price, 1 + target.top / 16)))
    cost = rom_luts(target.top + 1, _bits_for(np.ptp(values), steps)) + price * importance * steps**2 / 12
    return Choice(float(cost), partial(_assemble, target, target.bits, steps, None))


def _multipartite(target: Target, unit: float, prices: Prices) -> Choice:
    """A table on the top bits, plus a slope table for each chunk of the bits below them.

    The best chunks for the bits from each position down come from dynamic programming.
    """
    n, price = target.bits, prices.error
    steps = target.output_steps(unit, price)
    rounding = price * target.weights.sum() * steps**2 / 12
    bends = (2 * (target.grid[0] - 2 * target.grid[1] + target.grid[2]) / target.windows(target.grid_bits)[1]) ** 2
    means = [target.mean_slopes(bits) for bits in range(target.grid_bits + 1)]
    spread = np.array([target.weights @ (target.slopes - np.repeat(m, len(bends) // len(m))) ** 2 for m in means])
    spread += target.weights @ bends / 3
    steepest = np.array([np.abs(m).max() for m in means])

    stopping = price * target.truncation_error(np.arange(n + 1))
    deepest = max(min(n, int(np.argmax(stopping < 1))), 1)
    best = np.repeat(stopping[: deepest + 1, None], len(steps), axis=1)  # [position, step]
    picks = np.zeros((*best.shape, 2), int)  # the chunk's width, or 0 to stop, and its segment bits
    for position in range(deepest - 1, 0, -1):
        chunk = np.arange(1, min(_WIDEST_CHUNK, deepest - position) + 1)[:, None, None]
        segments = np.arange(min(position, target.grid_bits) + 1)[None, :, None]
        reach = 2.0 ** (n - position)
        bits = _bits_for(steepest[segments] * reach * (1 - 0.5**chunk), steps)
        rises = target.typical_slopes[segments] * (reach * (1 - 0.5**chunk))[..., None]
        changing = np.minimum(_changing_bits(rises, steps), bits)
        luts = rom_luts(target.entries(segments) * 2**chunk, changing) + adder_luts(bits + 1) + prices.operand
        error = price * spread[segments] * reach**2 * (1 - 0.25**chunk) / 12
        costs = (luts + error + rounding + best[position + chunk[:, 0]]).reshape(-1, len(steps))
        better = costs.min(axis=0) < best[position]
        best[position, better] = costs.min(axis=0)[better]
        picks[position, better] = (np.column_stack(divmod(costs.argmin(axis=0), segments.size)) + np.array([1, 0]))[
            better
        ]

    address = np.arange(1, min(deepest, MAX_ADDRESS_BITS) + 1)[:, None]
    bits = _bits_for(np.ptp(target.grid), steps)
    costs = target.main_table_luts(address, steps) + adder_luts(bits) + rounding + best[address[:, 0]]
    row, column = np.unravel_index(costs.argmin(), costs.shape)

    def build() -> Fixed:
        rest = IntegerBuilder([(0, target.top)])
        code, tables, position = rest.input(0), [], int(row) + 1
        while picks[position, column, 0]:
            chunk, segments = map(int, picks[position, column])
            low = n - position - chunk
            rises = np.outer(means[segments], np.arange(1 << chunk) * 2.0**low) / steps[column]
            centred = rises - rises.mean(axis=1, keepdims=True)
            # Each segment starts from its own zero where the main table can make up for that.
            entries = np.round(rises - rises.min(axis=1, keepdims=True) if segments <= row + 1 else centred)
            entries -= entries.min()
            address = rest.sum([(rest.slice(code, n - segments), 1 << chunk), (rest.slice(code, low, chunk), 1)])
            tables.append(rest.table(address, map(int, entries.ravel()[: rest.ranges[address][1] + 1])))
            position += chunk
        return _assemble(target, int(row) + 1, float(steps[column]), (rest, rest.sum((table, 1) for table in tables)))

    return Choice(float(costs.min()), build)


def _polynomial(target: Target, unit: float, prices: Prices, degree: int, address_bits: int) -> Choice:
    """Horner's rule on each segment, with coefficients that match the function at Gauss's nodes."""
    low_bits = target.bits - address_bits
    starts, length = target.windows(address_bits)
    used = int(target.entries(address_bits))
    origins = np.arange(used) * 2.0**low_bits - 0.5
    matters = (origins + 2.0**low_bits > target.first) & (origins <= target.last)

    def sampled(fractions: Array) -> tuple[Array, Array]:
        codes = starts[:used, None] + length[:used, None] * fractions
        within = np.where(matters[:, None], (codes - origins[:, None]) / 2.0**low_bits, fractions)
        return within[:, :, None] ** np.arange(degree + 1), target.at(codes) * matters[:, None]

    powers, values = sampled(_GAUSS[degree])
    coefficients = np.linalg.solve(powers, values[:, :, None])
    powers, values = sampled(_PROBES[1::3])
    misfit = (((powers @ coefficients)[:, :, 0] - values) ** 2).mean(axis=1)
    weights = target.weights.reshape(1 << address_bits, -1)[:used]
    error = weights.sum(axis=1) @ misfit
    if weights.shape[1] > 8:
        # A few probes in a long segment can miss a spike, which the grid does not.
        codes = target.windows(target.grid_bits)[0].reshape(1 << address_bits, -1)[:used]
        fitted = polyval((codes - origins[:, None]) / 2.0**low_bits, coefficients.transpose(1, 0, 2), tensor=False)
        error = np.sum(weights * (fitted - target.grid[0].reshape(1 << address_bits, -1)[:used]) ** 2)

    steps = target.output_steps(unit, prices.error)
    largest = np.abs(coefficients[:, :, 0]).max(axis=0)
    bits = _bits_for(np.append(np.ptp(target.grid), largest[1:])[:, None], steps)
    luts = target.main_table_luts(address_bits, steps) + (rom_luts(used, bits[1:]) + adder_luts(bits[:-1])).sum(axis=0)
    luts += multiplier_luts(bits[1:], np.minimum(bits[1:], low_bits)).sum(axis=0) + 8 * prices.operand * degree
    costs = luts + prices.error * (error + target.weights.sum() * steps**2 / 12 * (1 + 1.3 * degree))
    column = int(costs.argmin())

    def build() -> Fixed:
        rest = IntegerBuilder([(0, target.top)])
        code, carried = rest.input(0), rest.const(0)
        for power in range(degree, 0, -1):
            entries = np.round(coefficients[:, power, 0] / steps[column])
            carried = rest.sum([(rest.table(rest.slice(code, low_bits), map(int, entries)), 1), (carried, 1)])
            kept = max(min(int(bits[power, column]), low_bits), 1)
            carried = rest.slice(rest.add(Mul((carried, rest.slice(code, low_bits - kept, kept)))), kept)
        return _assemble(target, address_bits, steps[column], (rest, carried))

    return Choice(float(costs.min()), build)


_GAUSS = {degree: (leggauss(degree + 1)[0] + 1) / 2 for degree in (1, 2, 3)}


def _assemble(target: Target, address_bits: int, step: float, rest: tuple[IntegerBuilder, int] | None) -> Fixed:
    """Fit the main table to what ``rest`` leaves of the function, which also takes out its rounding bias."""
    builder, low_bits = target.builder, target.bits - address_bits
    starts = np.arange(int(target.entries(address_bits))) * 2.0**low_bits
    ends = np.minimum(starts + 2.0**low_bits - 1, target.top)
    firsts, lasts = (np.clip(np.round(code), starts, ends) for code in (target.first, target.last))
    codes = np.floor(firsts[:, None] + (lasts - firsts + 1)[:, None] * _PROBES)
    wanted = target.at(codes) / step
    terms = []
    if rest is not None:
        graph = rest[0].graph([rest[1]])
        wanted -= graph.evaluate(codes.astype(np.int64).reshape(-1, 1)).reshape(codes.shape)

        def wired(_: int, cell: Cell) -> int | None:
            return target.place if isinstance(cell, Input) else None

        terms = builder.copy(graph, wired)
    entries = np.floor(wanted.mean(axis=1) + 0.5)
    least = entries.min()
    terms.append(builder.table(builder.slice(target.place, low_bits), map(int, entries - least)))
    return Fixed(builder.sum((term, 1) for term in terms), float(step * least), float(step))
