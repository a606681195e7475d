"""Building graphs. Equal cells are shared and constants are folded as they are added."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sheffer.cells.graph import Graph, renumbering
from sheffer.cells.intervals import integer_bounds
from sheffer.cells.kinds import (
    Cell,
    Clamp,
    Compare,
    Const,
    Gate,
    GateOp,
    Input,
    Mul,
    Number,
    Select,
    Slice,
    Sum,
    Table,
)


class Builder:
    """A graph under construction. Each method returns the place of the cell that holds its result."""

    def __init__(self) -> None:
        self.cells: list[Cell] = []
        self.origin: int | None = None
        """What new cells record as their origin."""
        self._origins: list[int | None] = []
        self._places: dict[Cell, int] = {}

    def add(self, cell: Cell) -> int:
        cell = self._tidy_sum(cell) if isinstance(cell, Sum) else cell
        if isinstance(cell, Sum) and cell.weights == (1,) and cell.bias == 0:
            return cell.sources[0]
        known = [self.constant_value(source) for source in cell.sources]
        if known and None not in known and not isinstance(cell, Clamp):
            with np.errstate(all="ignore"):
                return self.const(cell.apply(*(np.array([value]) for value in known)).item())
        if isinstance(cell, Select) and (known[0] is not None or cell.sources[1] == cell.sources[2]):
            return cell.sources[1 if known[0] else 2]
        if isinstance(cell, Mul) and known != [None, None]:
            factor, other = (known[0], 1) if known[1] is None else (known[1], 0)
            return self.sum([(cell.sources[other], factor or 0)])
        if isinstance(cell, Gate) and known != [None, None]:
            return self._gate_with_constant(cell, known)
        return self._intern(cell)

    def _intern(self, cell: Cell) -> int:
        if cell not in self._places:
            self._places[cell] = len(self.cells)
            self.cells.append(cell)
            self._origins.append(self.origin)
        return self._places[cell]

    def _tidy_sum(self, cell: Sum) -> Sum | Const:
        bias = cell.bias
        weights: dict[int, Number] = {}
        for source, weight in zip(cell.sources, cell.weights, strict=True):
            if (value := self.constant_value(source)) is not None:
                bias += weight * value
            else:
                weights[source] = weights.get(source, 0) + weight
        sources = tuple(sorted(source for source, weight in weights.items() if weight))
        return Sum(sources, tuple(weights[source] for source in sources), bias) if sources else Const((), bias)

    def _gate_with_constant(self, cell: Gate, known: list[Number | None]) -> int:
        at_zero, at_one = cell.apply(*(np.array([0, 1] if value is None else [value] * 2) for value in known))
        return self.sum([(cell.sources[known.index(None)], int(at_one - at_zero))], int(at_zero))

    def constant_value(self, place: int) -> Number | None:
        cell = self.cells[place]
        return cell.value if isinstance(cell, Const) else None

    def input(self, port: int) -> int:
        return self.add(Input((), port))

    def const(self, value: Number) -> int:
        return self.add(Const((), value))

    def sum(self, terms: Iterable[tuple[int, Number]], bias: Number = 0) -> int:
        """``bias + Σ weight · cell`` over pairs of cell and weight."""
        pairs = list(terms)
        return self.add(Sum(tuple(place for place, _ in pairs), tuple(weight for _, weight in pairs), bias))

    def compare(self, source: int, threshold: Number) -> int:
        return self.add(Compare((source,), threshold))

    def gate(self, op: GateOp, a: int, b: int, invert: tuple[bool, bool] = (False, False)) -> int:
        return self.add(Gate((a, b), op, invert))

    def joined(self, op: GateOp, truths: Iterable[int]) -> int:
        """A balanced tree of one gate. An AND of nothing is true."""
        level = list(dict.fromkeys(truths)) or [self.const(int(op == "and"))]
        while len(level) > 1:
            level = [*level[2:], self.gate(op, level[0], level[1])]
        return level[0]

    def negate(self, truth: int) -> int:
        return self.sum([(truth, -1)], 1)

    def select(self, condition: int, if_true: int, if_false: int) -> int:
        return self.add(Select((condition, if_true, if_false)))

    def table(self, address: int, entries: Iterable[Number]) -> int:
        return self.add(Table((address,), tuple(entries)))

    def final_places(self, outputs: Sequence[int]) -> dict[int, int]:
        """Where each cell that those outputs need will be in the finished graph."""
        return renumbering(self.cells, outputs)

    def attribute(self, origins: Mapping[int, int]) -> None:
        """Set those cells' origins. Any other cell takes that of the next one that has one."""
        origin = None
        for place in reversed(range(len(self.cells))):
            self._origins[place] = origin = origins.get(place, origin)

    def graph(self, outputs: Sequence[int]) -> Graph:
        """The finished graph, without the cells that no output needs."""
        origins = tuple(self._origins[old] for old in self.final_places(outputs))
        graph = Graph.pruned(self.cells, outputs)
        return replace(graph, origins=origins) if any(origin is not None for origin in origins) else graph

    def copy(self, graph: Graph, rule: Callable[[int, Cell], int | None]) -> list[int]:
        """Add a graph, cell by cell, and return its outputs' places here.

        ``rule`` gets each cell's old place and the cell, already wired to this builder. It returns the
        place of a replacement, or None to take the cell as it is.
        """
        new: list[int] = []
        for place, cell in enumerate(graph.cells):
            if graph.origins:
                self.origin = graph.origins[place]
            wired = replace(cell, sources=tuple(new[source] for source in cell.sources))
            replacement = rule(place, wired)
            new.append(self.add(wired) if replacement is None else replacement)
        return [new[output] for output in graph.outputs]

    def call(self, function: Graph, argument: int) -> list[int]:
        """Add a graph of one input, with cell ``argument`` for that input, and return its outputs' places here."""
        return self.copy(function, lambda _, cell: argument if isinstance(cell, Input) else None)


class IntegerBuilder(Builder):
    """A builder that knows each cell's range, and leaves out what the ranges make needless."""

    def __init__(self, code_ranges: Sequence[tuple[int, int]]) -> None:
        super().__init__()
        self.code_ranges = list(code_ranges)
        self.ranges: list[tuple[int, int]] = []

    def _intern(self, cell: Cell) -> int:
        if cell in self._places:
            return self._places[cell]
        if isinstance(cell, Slice | Clamp | Compare) and (simpler := self._simpler(cell)) is not None:
            return simpler
        low, high = integer_bounds(cell, self.ranges, self.code_ranges)
        if low == high and not isinstance(cell, Const | Clamp):
            return self.const(low)
        self.ranges.append((low, high))
        return super()._intern(cell)

    def _simpler(self, cell: Slice | Clamp | Compare) -> int | None:
        source = cell.sources[0]
        low, high = self.ranges[source]
        if isinstance(cell, Clamp):
            return source if cell.low <= low and high <= cell.high else None
        if isinstance(cell, Compare):
            return source if (low, high, cell.threshold) == (0, 1, 1) else None
        if cell.width is not None and low >= 0 and high >> (cell.low + cell.width) == 0:
            return self.slice(source, cell.low)
        if cell.width is None and cell.low == 0:
            return source
        inner = self.cells[source]
        if isinstance(inner, Slice) and inner.width is None:
            return self.slice(inner.sources[0], inner.low + cell.low, cell.width)
        return None

    def slice(self, source: int, low: int, width: int | None = None) -> int:
        return self.add(Slice((source,), low, width))

    def clamp(self, source: int, low: int, high: int, *, flagged: bool = True) -> int:
        return self.add(Clamp((source,), low, high, flagged))

    def round(self, source: int, drop: int) -> int:
        """Drop low bits, rounding half up: the one rounding rule, which ports follow too."""
        return self.slice(self.sum([(source, 1)], (1 << drop) >> 1), drop)
