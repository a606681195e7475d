"""Compressor trees: adding many bits with counters, each of whose outputs is one LUT."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable

from sheffer.cells.builder import IntegerBuilder
from sheffer.cells.intervals import width

Terms = list[tuple[int, int]]


class BitHeap:
    """``constant + Σ 2**column · bit``. Counters take the earliest bits first, so the latest meet few."""

    def __init__(
        self,
        builder: IntegerBuilder,
        arrival: Callable[[int], float],
        lut_inputs: int,
        terms: Iterable[tuple[int, int]],
    ) -> None:
        self._builder, self._arrival, self._lut_inputs = builder, arrival, lut_inputs
        self.columns: dict[int, list[int]] = defaultdict(list)
        self.constant = 0
        for source, weight in terms:
            low, high = builder.ranges[source]
            bits = width(low, high)
            for place in range(bits):
                is_sign = low < 0 and place == bits - 1
                self._take(builder.slice(source, place, 1), (-weight if is_sign else weight) << place)

    def _take(self, bit: int, weight: int) -> None:
        if (known := self._builder.constant_value(bit)) is not None:
            self.constant += weight * int(known)
            return
        self.constant += min(weight, 0)
        for column in range(weight.bit_length()):
            if abs(weight) >> column & 1:
                self.columns[column].append(bit if weight > 0 else self._builder.negate(bit))

    def rows(self, addend: int, top: int, count: int) -> list[Terms]:
        """At most ``count`` numbers that add up to the bits and ``addend``, modulo ``2**top``.

        Carries out of the last column pile up in the columns from ``top``.
        """
        rows: list[Terms] = [[] for _ in range(count)]
        for column in range(top):
            for row, bit in zip(rows, self._reduced(column, addend >> column & 1, count), strict=False):
                row.append((bit, 1 << column))
        return [row for row in rows if row]

    def _reduced(self, column: int, one: int, height: int) -> list[int]:
        bits = sorted((self._arrival(bit), bit) for bit in self.columns[column])
        while (excess := len(bits) + one - height) > 0:
            if self._lut_inputs >= 6 and excess >= 4:
                count = min(excess + 1 - one, 6)
            else:
                # A column that needs a half adder gets it first, where its bits are the earliest.
                count = min((2 if excess % 2 and height == 1 else 3) - one, len(bits))
            total, *carries = self._counter([heapq.heappop(bits)[1] for _ in range(count)], one)
            for above, carry in enumerate(carries, column + 1):
                self.columns[above].append(carry)
            heapq.heappush(bits, (self._arrival(total), total))
            one = 0
        return [self._builder.const(1)] * one + [bit for _, bit in sorted(bits)]

    def _counter(self, inputs: list[int], one: int) -> list[int]:
        """The bits of how many are true, lowest first."""
        distinct = list(dict.fromkeys(inputs))
        address = self._builder.sum((bit, 1 << k) for k, bit in enumerate(distinct))
        totals = [one + sum(code >> distinct.index(bit) & 1 for bit in inputs) for code in range(1 << len(distinct))]
        return [
            self._builder.table(address, [total >> place & 1 for total in totals])
            for place in range(totals[-1].bit_length())
        ]

    def reaches(self, threshold: int) -> int:
        """Add what takes the threshold to a power of two, so that the answer is any carry out of the top."""
        if (needed := threshold - self.constant) <= 0:
            return self._builder.const(1)
        top = (needed - 1).bit_length()
        self.rows((1 << top) - needed, top, 1)
        answer = self._builder.const(0)
        for bit in sorted((bit for k, bits in self.columns.items() if k >= top for bit in bits), key=self._arrival):
            answer = self._builder.gate("or", answer, bit)
        return answer
