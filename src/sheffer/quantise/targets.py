"""What a table must hold: a function of a code, sampled for pricing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sheffer.cells import IntegerBuilder
from sheffer.cells.kinds import Array
from sheffer.quantise.curves import Function
from sheffer.quantise.fixed import Prices, doublings, worthwhile_step

MAX_ADDRESS_BITS = 12
GRID_BITS = 10
PROBES = (np.arange(32) + (np.arange(32) * 0.6180339887 + 0.5) % 1) / 32  # in step with no power of two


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
    has_free_offset: bool = False
    """Whether its result may count from a fraction of a step."""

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
        return min(self.bits, GRID_BITS)

    @cached_property
    def weights(self) -> Array:
        """The importance of each cell of the grid. Cells that no row visits keep a little."""
        cells, size = 1 << self.grid_bits, 2.0 ** (self.bits - self.grid_bits)
        visited = np.clip((np.nan_to_num(self.positions) + 0.5) / size, 0, cells - 1).astype(np.intp)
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

    def main_table_luts(self, address_bits: Array | int, steps: Array, prices: Prices) -> Array:
        runs = np.clip(address_bits - 4, 0, self.grid_bits)
        rises = self.typical_slopes[runs] * np.expand_dims(2.0 ** (self.bits - runs), -1)
        bits = bits_for(np.ptp(self.grid), steps)
        return prices.table_luts(self.entries(address_bits), np.minimum(changing_bits(rises, steps), bits), bits)

    def truncation_error(self, kept_bits: Array) -> Array:
        return float(self.weights @ self.slopes**2) * (4.0 ** (self.bits - kept_bits) - 1) / 12

    def output_steps(self, unit: float, price: float) -> Array:
        finest = doublings(unit, worthwhile_step(self.weights.sum(), price, 1.5))
        return unit * 2.0 ** (min(finest, doublings(unit, 4 * np.ptp(self.grid) + 1e-300)) + np.arange(5))


def bits_for(span: Array | float, step: Array | float) -> Array:
    return np.ceil(np.log2(np.round(np.abs(span / step)) + 1))


def changing_bits(rises: Array, steps: Array) -> Array:
    """The mean count of bits that change over each of the rises on the last axis."""
    return np.log2(1 + 2 * rises / np.abs(steps)[:, None]).mean(axis=-1)
