"""Lowering: a bit-exact rewrite of an integer graph into cells that each map to one piece of hardware.

Afterwards there is no Product, Argmax, Clamp, Exp2 or Log2, nor a Mul but for a DSP, and a Sum is either wiring or one
two-input adder. The trees that replace them take early signals first, so that the latest meets the least logic.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sheffer.cells.argmax import argmax
from sheffer.cells.builder import IntegerBuilder
from sheffer.cells.cost import cell_cost, is_wiring
from sheffer.cells.graph import Graph
from sheffer.cells.intervals import integer_ranges, width
from sheffer.cells.kinds import Argmax, Cell, Clamp, Compare, Exp2, Known, Log2, Mul, Product, Row, Shift, Sum, Table
from sheffer.cells.rewrites import CodeRanges, merge_sums, trailing_zeros
from sheffer.cells.words import Word, exp_lines, log_lines

Terms = list[tuple[int, int]]


def lower(graph: Graph, code_ranges: CodeRanges) -> Graph:
    graph = merge_sums(_to_sums(graph, code_ranges), code_ranges)
    return _Adders(graph, code_ranges).lowered()


def signed_digits(number: int) -> list[int]:
    """The fewest signed powers of two that add up to ``number``."""
    digits, rest = [], number
    while rest:
        power = rest & -rest
        digits.append(power if (rest // power) % 4 == 1 else -power)
        rest -= digits[-1]
    plain = [(1 if number > 0 else -1) << k for k in range(number.bit_length()) if abs(number) >> k & 1]
    return digits if len(digits) < len(plain) else plain


def _to_sums(graph: Graph, code_ranges: CodeRanges) -> Graph:
    builder, ranges = IntegerBuilder(code_ranges), integer_ranges(graph, code_ranges)

    def rule(place: int, cell: Cell) -> int | None:
        if isinstance(cell, Product):
            return _within(builder, _rows(builder, cell), *ranges[place])
        if isinstance(cell, Mul) and not cell.dsp:
            return _within(builder, _partial_products(builder, *cell.sources), *ranges[place])
        if isinstance(cell, Argmax):
            return _within(builder, argmax(builder, cell.sources), *ranges[place])
        if isinstance(cell, Clamp):
            return _within(builder, _clamped(builder, cell), *ranges[place])
        if isinstance(cell, Exp2 | Log2):
            half = _exp2 if isinstance(cell, Exp2) else _log2
            return _within(builder, half(builder, cell.sources[0], Word(cell.bits)), *ranges[place])
        return None

    return builder.graph(builder.copy(graph, rule))


def _exp2(builder: IntegerBuilder, power: int, word: Word) -> int:
    fraction = builder.sum([(builder.slice(power, 0, word.fraction_bits), 1 << word.point - word.fraction_bits)])
    shift = builder.sum([(builder.slice(power, word.fraction_bits), -1)], word.top_octave)
    return builder.add(Shift((_on_line(builder, exp_lines(word).tolist(), fraction, word), shift)))


def _log2(builder: IntegerBuilder, value: int, word: Word) -> int:
    terms = []
    for zeros in (1 << bit for bit in reversed(range(word.octave_bits))):
        stays = builder.compare(value, 1 << word.bits - 1 - zeros)
        shifted = builder.sum([(builder.slice(value, 0, word.bits - 1 - zeros), 1 << zeros)])
        value = builder.select(stays, value, shifted)
        terms.append((builder.negate(stays), -zeros << word.fraction_bits))
    line = _on_line(builder, log_lines(word).tolist(), builder.slice(value, 0, word.point), word)
    return builder.sum([*terms, (line, 1)], word.top_octave << word.fraction_bits)


def _on_line(builder: IntegerBuilder, lines: Sequence[Sequence[int]], fraction: int, word: Word) -> int:
    segment = builder.slice(fraction, word.point - word.segment_bits)
    slope, start = builder.table(segment, (s for s, _ in lines)), builder.table(segment, map(sum, lines))
    return builder.sum([(builder.slice(_partial_products(builder, fraction, slope), word.point), 1), (start, 1)])


def _within(builder: IntegerBuilder, place: int, low: int, high: int) -> int:
    """A cell's parts, taken one by one, have a wider range than the cell. This takes it back."""
    loose = builder.ranges[place][0] < low or builder.ranges[place][1] > high
    return builder.add(Known((place,), low, high)) if loose else place


def _clamped(builder: IntegerBuilder, cell: Clamp) -> int:
    source = value = cell.sources[0]
    if cell.low >= 0:
        value = builder.slice(source, 0, width(0, cell.high))
    value = builder.select(builder.compare(source, cell.high + 1), builder.const(cell.high), value)
    return builder.select(builder.compare(source, cell.low), value, builder.const(cell.low))


def _partial_products(builder: IntegerBuilder, a: int, b: int) -> int:
    narrow, wide = sorted((a, b), key=lambda place: width(*builder.ranges[place]))
    bits = width(*builder.ranges[narrow])
    weights = [1 << bit for bit in range(bits)]
    if builder.ranges[narrow][0] < 0:
        weights[-1] *= -1
    rows = [builder.select(builder.slice(narrow, bit, 1), wide, builder.const(0)) for bit in range(bits)]
    return builder.sum(zip(rows, weights, strict=True))


def _rows(builder: IntegerBuilder, cell: Product) -> int:
    factor, digits = cell.sources[0], builder.sum([(cell.sources[1], 1)], cell.excess)
    rows = []
    for digit, shift in enumerate(cell.shifts()):
        moved = builder.sum([(factor, 1 << shift)]) if shift > 0 else builder.slice(factor, -shift)
        rows.append((builder.add(Row((moved, builder.slice(digits, 2 * digit, 2)))), 1))
    return builder.sum(rows)


@dataclass(frozen=True, order=True)
class _Operand:
    arrival: float
    top_bit: int
    place: int
    weight: int


class _Adders:
    """Turns each Sum into counters, where it adds bits, or into a tree of adders."""

    def __init__(self, graph: Graph, code_ranges: CodeRanges) -> None:
        self.graph = graph
        self.builder = IntegerBuilder(code_ranges)
        self.ranges = integer_ranges(graph, code_ranges)
        self.arrivals: list[float] = []
        self.readers = graph.readers()
        self.sole_compares = {
            cell.sources[0]: cell
            for cell in graph.cells
            if isinstance(cell, Compare) and self.readers[cell.sources[0]] == 1
        }
        self.answered: set[int] = set()

    def lowered(self) -> Graph:
        return self.builder.graph(self.builder.copy(self.graph, self._rule))

    def _rule(self, place: int, cell: Cell) -> int | None:
        old_sources = self.graph.cells[place].sources
        if isinstance(cell, Compare) and old_sources[0] in self.answered:
            return cell.sources[0]
        if not isinstance(cell, Sum):
            return None
        terms = [(source, int(weight)) for source, weight in zip(cell.sources, cell.weights, strict=True)]
        wiring = is_wiring(cell, self.builder.ranges)
        if not wiring and all(self.builder.ranges[source] == (0, 1) for source in cell.sources):
            if place not in self.sole_compares:
                return _within(self.builder, self._count(terms, int(cell.bias)), *self.ranges[place])
            self.answered.add(place)
            return self._count_reaches(terms, int(self.sole_compares[place].threshold - cell.bias))
        if wiring:
            return None
        private = [new for old, new in zip(old_sources, cell.sources, strict=True) if self.readers[old] == 1]
        total = self._add(*self._bias_into_table(terms, int(cell.bias), private))
        return _within(self.builder, total, *self.ranges[place])

    def _arrival(self, place: int) -> float:
        builder = self.builder
        for new in range(len(self.arrivals), place + 1):
            cell = builder.cells[new]
            delay = cell_cost(cell, width(*builder.ranges[new]), builder.ranges).delay_ns
            self.arrivals.append(max((self.arrivals[s] for s in cell.sources), default=0) + delay)
        return self.arrivals[place]

    def _bias_into_table(self, terms: Terms, bias: int, private: list[int]) -> tuple[Terms, int]:
        for index, (source, weight) in sorted(enumerate(terms), key=lambda item: -abs(item[1][1])):
            table = self.builder.cells[source]
            if bias and isinstance(table, Table) and source in private and bias % weight == 0:
                moved = replace(table, entries=tuple(entry + bias // weight for entry in table.entries))
                return [*terms[:index], (self.builder.add(moved), weight), *terms[index + 1 :]], 0
        return terms, bias

    def _operand(self, place: int, weight: int) -> _Operand:
        top_bit = width(*self.builder.ranges[place]) + trailing_zeros(weight)
        return _Operand(round(self._arrival(place)), top_bit, place, weight)

    def _add(self, terms: Terms, bias: int) -> int:
        builder = self.builder
        pool = [self._operand(source, digit) for source, weight in terms for digit in signed_digits(weight)]
        if bias:
            pool.append(self._operand(builder.const(bias >> trailing_zeros(bias)), bias & -bias))
        heapq.heapify(pool)
        while len(pool) > 1:
            first, second = heapq.heappop(pool), heapq.heappop(pool)
            common = min(abs(first.weight), abs(second.weight))
            if first.weight < 0 and second.weight < 0:
                common = -common
            heapq.heappush(pool, self._operand(self._adder(first, second, common), common))
        return builder.sum([(pool[0].place, pool[0].weight)])

    def _adder(self, first: _Operand, second: _Operand, common: int) -> int:
        if first.place == second.place:
            # The builder would merge the two terms into one weight, so tell them apart with a shift.
            second = replace(second, place=self.builder.sum([(second.place, abs(second.weight // common))]))
            second = replace(second, weight=abs(common) if second.weight > 0 else -abs(common))
        return self.builder.sum([(operand.place, operand.weight // common) for operand in (first, second)])

    def _bit_columns(self, terms: Terms) -> tuple[dict[int, list[int]], int]:
        """The bits to count in each binary column, and the constant that inverting some of them adds."""
        columns: dict[int, list[int]] = defaultdict(list)
        least = 0
        for source, weight in terms:
            bit = source if weight > 0 else self.builder.negate(source)
            least += min(weight, 0)
            for column in range(weight.bit_length()):
                columns[column] += [bit] * (abs(weight) >> column & 1)
        return columns, least

    def _compress(self, columns: dict[int, list[int]], constant: int, top: int) -> list[int]:
        """Reduce each column below ``top`` to one bit, with ``constant`` added. Carries pile up in ``top``."""
        builder, result = self.builder, []
        for column in range(top):
            bits = [(self._arrival(bit), bit) for bit in columns[column]]
            heapq.heapify(bits)
            extra = constant >> column & 1
            while len(bits) + extra > 1 and bits:
                # A column that needs a half adder gets it first, where its bits are the earliest.
                count = min((3 if (len(bits) + extra) % 2 else 2) - extra, len(bits))
                inputs = [heapq.heappop(bits)[1] for _ in range(count)]
                address = builder.sum((bit, 1 << k) for k, bit in enumerate(dict.fromkeys(inputs)))
                repeats = [inputs.count(bit) for bit in dict.fromkeys(inputs)]
                totals = [
                    extra + sum(times for k, times in enumerate(repeats) if code >> k & 1)
                    for code in range(1 << len(repeats))
                ]
                total = builder.table(address, [total & 1 for total in totals])
                columns[column + 1].append(builder.table(address, [total >> 1 for total in totals]))
                heapq.heappush(bits, (self._arrival(total), total))
                extra = 0
            result.append(bits[0][1] if bits else builder.const(extra))
        return result

    def _count(self, terms: Terms, bias: int) -> int:
        columns, least = self._bit_columns(terms)
        constant = max(bias + least, 0)
        bits = self._compress(columns, constant, width(0, constant + sum(abs(w) for _, w in terms)))
        joined = self._add([(bit, 1 << column) for column, bit in enumerate(bits)], 0)
        return self._add([(joined, 1)], bias + least - constant)

    def _count_reaches(self, terms: Terms, threshold: int) -> int:
        """Add what takes the threshold to a power of two, so that the answer is any carry out of the top."""
        builder = self.builder
        columns, least = self._bit_columns(terms)
        needed = threshold - least
        if needed <= 0:
            return builder.const(1)
        top = (needed - 1).bit_length()
        self._compress(columns, (1 << top) - needed, top)
        answer = builder.const(0)
        for bit in sorted((bit for k in columns if k >= top for bit in columns[k]), key=self._arrival):
            answer = builder.gate("or", answer, bit)
        return answer
