"""The fabric's word format, and the two halves of its EML cell, bit for bit.

Stored designs and programs depend on every entry of these tables, so they must never change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

FEWEST_WORD_BITS, MOST_WORD_BITS = 12, 24
Codes = NDArray[Any]


@dataclass(frozen=True)
class Word:
    """A two's complement word. As a base-2 logarithm it has ``octave_bits`` above ``fraction_bits``.

    ``exp2(u)`` is about ``2 ** (u / 2**fraction_bits + unit_octave)``, and ``log2`` is its inverse.
    """

    bits: int

    def __post_init__(self) -> None:
        if not FEWEST_WORD_BITS <= self.bits <= MOST_WORD_BITS:
            raise ValueError(f"a word has {FEWEST_WORD_BITS} to {MOST_WORD_BITS} bits, not {self.bits}")

    @property
    def largest(self) -> int:
        return (1 << self.bits - 1) - 1

    @property
    def point(self) -> int:
        """The bits that a fixed-point product drops, so that a weight runs from -2 to 2."""
        return self.bits - 2

    @property
    def octave_bits(self) -> int:
        return (self.bits - 1).bit_length()

    @property
    def fraction_bits(self) -> int:
        return self.bits - self.octave_bits

    @property
    def top_octave(self) -> int:
        return (1 << self.octave_bits - 1) - 1

    @property
    def unit_octave(self) -> int:
        return self.point - self.top_octave

    @property
    def segment_bits(self) -> int:
        """Enough that a straight line is within about half a bit of the curve."""
        return max((self.fraction_bits - 1) // 2, 4)

    def holds(self, low: int, high: int) -> bool:
        return -self.largest - 1 <= low and high <= self.largest

    def wrapped(self, value: int) -> int:
        return (value + self.largest + 1) % (1 << self.bits) - self.largest - 1

    def exp2(self, codes: Codes) -> Codes:
        codes = codes.astype(np.int64)
        mantissa = (codes % (1 << self.fraction_bits) << self.point - self.fraction_bits) + (1 << self.point)
        return self._on_line(exp_lines(self), mantissa) >> self.top_octave - (codes >> self.fraction_bits)

    def log2(self, codes: Codes) -> Codes:
        """For positive codes."""
        codes = codes.astype(np.int64)
        zeros = self.point + 1 - np.frexp(codes)[1].astype(np.int64)
        return self._on_line(log_lines(self), codes << zeros) + (self.top_octave - zeros << self.fraction_bits)

    def _on_line(self, lines: Codes, mantissa: Codes) -> Codes:
        segment = (mantissa >> self.point - self.segment_bits) - (1 << self.segment_bits)
        return (mantissa * lines[segment, 0] >> self.point) + lines[segment, 1]


@cache
def exp_lines(word: Word) -> Codes:
    """A slope and an intercept for each segment of one octave."""
    return _lines(word, lambda mantissa: 2 ** (mantissa - 1 + word.point), 1 << word.point, word.largest)


@cache
def log_lines(word: Word) -> Codes:
    scale = 1 << word.fraction_bits
    return _lines(word, lambda mantissa: np.log2(mantissa) * scale, 0, scale - 1)


def _lines(word: Word, curve: Callable[[Codes], Codes], least: int, most: int) -> Codes:
    """Lines on mantissas from 1 to 2 that stay in ``least..most`` and never step down, so that ranges are exact."""
    one, lines = 1 << word.point, []
    for mantissas in np.arange(one, 2 * one).reshape(1 << word.segment_bits, -1):
        exact = curve(mantissas / one)
        chord = round((exact[-1] - exact[0]) / (len(exact) - 1) * one)
        slopes = chord + np.arange(-6, 7)[:, None] * (1 << word.segment_bits - 2)
        rises = mantissas * slopes >> word.point
        intercepts = np.round((exact - rises).mean(axis=1)).astype(np.int64)
        intercepts = np.minimum(np.maximum(intercepts, least - rises[:, 0]), most - rises[:, -1])
        errors = np.abs(rises + intercepts[:, None] - exact).max(axis=1)
        best = int(np.where(rises[:, 0] + intercepts < least, np.inf, errors.round(6)).argmin())
        lines.append((slopes[best, 0], intercepts[best]))
        least = int(rises[best, -1] + intercepts[best])
    return np.array(lines, np.int64)
