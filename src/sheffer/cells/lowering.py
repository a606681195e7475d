"""Lowering: a bit-exact rewrite of an integer graph into cells that each map to one piece of hardware.

Afterwards there is no Product, Argmax, Clamp, Exp2 or Log2, nor a Mul but for a DSP, and a Sum is either wiring or one
two-input adder. The trees that replace them take early signals first, so that the latest meets the least logic.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sheffer.cells.argmax import argmax
from sheffer.cells.builder import IntegerBuilder
from sheffer.cells.cost import cell_cost, is_wiring
from sheffer.cells.counting import BitHeap, Terms
from sheffer.cells.graph import Graph
from sheffer.cells.intervals import integer_ranges, width
from sheffer.cells.kinds import Argmax, Cell, Clamp, Compare, Exp2, Known, Log2, Mul, Product, Row, Shift, Sum, Table
from sheffer.cells.rewrites import CodeRanges, merge_sums, trailing_zeros
from sheffer.cells.words import Word, exp_lines, log_lines


@dataclass(frozen=True)
class Style:
    """Choices that trade area against delay, and leave every output as it is."""

    lut_inputs: int = 4
    rows: int | None = None
    """Counters bring a sum down to so many operands, before carry chains add those."""


PLAIN = Style()


def lower(graph: Graph, code_ranges: CodeRanges, style: Style = PLAIN) -> Graph:
    graph = merge_sums(unfolded(graph, code_ranges), code_ranges)
    return _Adders(graph, code_ranges, style).lowered()


def signed_digits(number: int) -> list[int]:
    """The fewest signed powers of two that add up to ``number``."""
    digits, rest = [], number
    while rest:
        power = rest & -rest
        digits.append(power if (rest // power) % 4 == 1 else -power)
        rest -= digits[-1]
    plain = [(1 if number > 0 else -1) << k for k in range(number.bit_length()) if abs(number) >> k & 1]
    return digits if len(digits) < len(plain) else plain


def unfolded(graph: Graph, code_ranges: CodeRanges, kept: tuple[type, ...] = ()) -> Graph:
    """With simpler cells in place of the compound ones, except for those of the ``kept`` kinds."""
    compound = {place for place, cell in enumerate(graph.cells) if _is_compound(cell) and not isinstance(cell, kept)}
    if not compound:
        return graph
    builder, ranges = IntegerBuilder(code_ranges), integer_ranges(graph, code_ranges)

    def rule(place: int, cell: Cell) -> int | None:
        return _within(builder, _in_parts(builder, cell), *ranges[place]) if place in compound else None

    return builder.graph(builder.copy(graph, rule))


def _is_compound(cell: Cell) -> bool:
    return not cell.dsp if isinstance(cell, Mul) else isinstance(cell, Product | Argmax | Clamp | Exp2 | Log2)


def _in_parts(builder: IntegerBuilder, cell: Cell) -> int:
    match cell:
        case Product():
            return _rows(builder, cell)
        case Mul():
            return _partial_products(builder, *cell.sources)
        case Argmax():
            return argmax(builder, cell.sources)
        case Clamp():
            return _clamped(builder, cell)
        case Exp2():
            return _exp2(builder, cell.sources[0], Word(cell.bits))
        case Log2():
            return _log2(builder, cell.sources[0], Word(cell.bits))
    raise ValueError(f"a {cell.kind} cell has no parts")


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

    def __init__(self, graph: Graph, code_ranges: CodeRanges, style: Style) -> None:
        self.graph, self.style = graph, style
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
        if is_wiring(cell, self.builder.ranges):
            return None
        bias, (low, high) = int(cell.bias), self.ranges[place]
        votes = all(self.builder.ranges[source] == (0, 1) for source in cell.sources)
        if votes and place in self.sole_compares:
            self.answered.add(place)
            return self._heap(terms).reaches(int(self.sole_compares[place].threshold) - bias)
        private = [new for old, new in zip(old_sources, cell.sources, strict=True) if self.readers[old] == 1]
        terms, bias = self._bias_into_table(terms, bias, private)
        digits = [(source, digit) for source, weight in terms for digit in signed_digits(weight)]
        rows = 1 if votes else self.style.rows
        if rows is None or (not votes and len(digits) + bool(bias) <= rows):
            return _within(self.builder, self._add(digits, bias), low, high)
        return _within(self.builder, self._count(terms if votes else digits, bias, rows, low, high), low, high)

    def _arrival(self, place: int) -> float:
        builder = self.builder
        for new in range(len(self.arrivals), place + 1):
            cell = builder.cells[new]
            delay = cell_cost(cell, width(*builder.ranges[new]), builder.ranges, self.style.lut_inputs).delay_ns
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
        """By carry chains. Each weight is a power of two."""
        builder = self.builder
        pool = [self._operand(*term) for term in terms]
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

    def _heap(self, terms: Terms) -> BitHeap:
        return BitHeap(self.builder, self._arrival, self.style.lut_inputs, terms)

    def _count(self, terms: Terms, bias: int, rows: int, low: int, high: int) -> int:
        """By counters, modulo the sum's own width. A sum that can be negative is lifted, and has its top bit turned."""
        builder, heap, bits = self.builder, self._heap(terms), width(low, high)
        lift = (low < 0) << bits - 1
        operands = []
        for row in heap.rows(heap.constant + bias + lift, bits, rows):
            operands.append((builder.sum((bit, weight // row[0][1]) for bit, weight in row), row[0][1]))
        total = builder.slice(self._add(operands, 0) if operands else builder.const(0), 0, bits)
        return self._add([(total, 1)], -lift)
